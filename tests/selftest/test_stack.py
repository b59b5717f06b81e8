"""The trials of an environment's own libraries. NumPy plays CuPy, and Numba has its own simulator."""

import os
import sysconfig
from pathlib import Path

import pytest

from tests.jobs.commands import environment, in_empty_folder, run, save  # noqa: F401


@pytest.fixture
def site(monkeypatch):
    save("bin/nvidia-smi", b"#!/bin/sh\necho 12.0\n").chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)
    return environment("env")[1]


def lend(site, *patterns):
    for path in (path for pattern in patterns for path in Path(sysconfig.get_path("purelib")).glob(pattern)):
        (site / path.name).symlink_to(path)


def statuses(result):
    return [(line[8:26].strip(), line[:8].strip()) for line in result.stdout.splitlines() if line[:6] in STATUSES]


STATUSES = ("passed", "failed", "skippe")
NAMES = ["CuPy", "CuPy: cuBLAS", "CuPy: cuFFT"]


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        ("", ""),
        ("tanh = sin", "on the card, and"),
        ("def tanh(x): return x * nan", "nan on the card"),
        ("def tanh(x): raise RuntimeError('no kernel image\\nmore')", "RuntimeError: no kernel image\n"),
        ("def tanh(x): __import__('os').abort()", "status -6"),
    ],
)
def test_a_line_for_each_library_and_a_fault_ends_only_its_own(site, fault, detail):
    lend(site, "numpy", "numpy.libs")
    save(site / "cupy.py", f"from numpy import *\nfrom numpy import fft\n{fault}\n".encode())
    result = run("selftest", "--python", "env", code=int(bool(fault)))
    assert statuses(result) == list(zip(NAMES, ["failed" if fault else "passed", "passed", "passed"], strict=True))
    assert detail in result.stdout


def test_numba(site, monkeypatch):
    lend(site, "numpy", "numpy.libs", "numba", "numba.libs", "llvmlite", "llvmlite.libs")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    assert statuses(run("selftest", "--python", "env")) == [("Numba", "passed")]


def test_fix_ends_with_it_if_the_card_is_there(site):
    lend(site, "numpy", "numpy.libs")
    save(site / "cupy.py", b"from numpy import *\nfrom numpy import fft\n")
    assert statuses(run("fix", "--python", "env", "--yes")) == [(name, "passed") for name in NAMES]
    assert statuses(run("fix", "--python", "env", "--yes", "--to", "h100")) == []


def test_without_libraries_and_without_a_card(site):
    assert "nothing to try" in run("selftest", "--python", "env").stdout
    save("bin/nvidia-smi", b"#!/bin/sh\nexit 9\n")
    assert "no NVIDIA GPU" in run("selftest", "--python", "env", code=3).stderr
