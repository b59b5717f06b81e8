import numpy as np
import pytest
from typer.testing import CliRunner

from relower.arch import SM120
from relower.cli import app
from relower.retarget import retarget
from tools.toolchain import cubin, kernel_source

X = np.arange(100, dtype=np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)

    def invoke(line, image=None):
        (tmp_path / "k.cubin").write_bytes(cubin(kernel_source("basic"), 86) if image is None else image)
        return CliRunner().invoke(app, ["run", "k.cubin", *line.split()])

    return invoke


def test_a_port_runs(run):
    ported = retarget(cubin(kernel_source("basic"), 86), SM120).cubin
    done = run("--kernel saxpy --grid 4 --block 32 --seed 7 -o out.npz -- 100 -2.5 x.npy x.npy", ported)
    assert done.exit_code == 0, done.output
    with np.load("out.npz") as saved:
        assert list(saved) == ["arg2", "arg3"]
        np.testing.assert_array_equal(saved["arg3"], -1.5 * X)
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_an_array_fills_a_structure(run):
    np.save("table.npy", np.arange(64, dtype=np.int32))
    np.save("o.npy", np.zeros(4, np.int32))
    assert "arg0: [30 31 32 33]" in run("--kernel indexed_param --block 4 o.npy table.npy 10 20").stdout


def test_a_lone_or_demangled_kernel_and_what_it_printed_before_a_fault(run):
    source = r"""#include <cstdio>
        __global__ void greet(int n) { printf("%s %03d %5.1f%%\n", "[b]hi", n, 2.25); if (n) __trap(); }"""
    assert run("0", cubin(source, 86)).stdout.startswith("[b]hi 000   2.2%\n")
    done = run("--kernel greet 7", cubin(source, 86))
    assert (done.exit_code, done.stdout) == (1, "[b]hi 007   2.2%\n")
    assert "BPT.TRAP" in done.stderr


def test_a_stray_access_names_its_place(run, tmp_path):
    done = run("--kernel saxpy --grid 4 --block 32 -o out.npz 101 1.0 x.npy x.npy")
    assert done.exit_code == 1 and not (tmp_path / "out.npz").exists()
    for part in ("k.cubin", "saxpy+0x", "LDG.E", "block (3, 0, 0), thread (4, 0, 0)", "stray access to 4 bytes"):
        assert part in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "choose one with --kernel: "),
        ("--kernel absent", "no kernel is named absent"),
        ("--kernel saxpy 1", "takes 4 arguments"),
        ("--kernel saxpy x.npy 1.0 x.npy x.npy", "arg0 is no pointer"),
        ("--kernel geometry --grid 1,2,3,4 x.npy", "--grid takes X"),
        ("--kernel geometry --grid 0 x.npy", "a grid must lie between"),
        ("--kernel geometry --block 64,32 x.npy", "at most 1024 threads"),
        ("--kernel geometry --shared 999999 x.npy", "bytes of shared memory"),
        ("--kernel geometry --lanes 32 x.npy", "mean nothing for a cubin"),
    ],
)
def test_bad_usage(run, line, message):
    done = run(line)
    assert done.exit_code == 2 and message in done.stderr


def test_files_that_cannot_run(run):
    whole = cubin(kernel_source("basic"), 86)
    assert run("", whole[:2000]).exit_code == 2
    assert "not a cubin" in run("", b"\x50\xed\x55\xba" + bytes(60)).stderr
    done = run("", cubin(kernel_source("basic"), 75))
    assert done.exit_code == 1 and "sm_75 is not emulated" in done.stderr
