"""The driver path through the real cuda-bindings, with a stand-in for the driver below them."""

import subprocess
import sys

import pytest

from relower.driver import find_card
from relower.errors import Unavailable
from tests.driver.support import ROOT, with_standin

PRELUDE = """
import numpy as np, pytest
from relower.driver import *
from relower.jobs.devices import Call
from relower.retarget import retarget
from relower.sass.targets import SM90
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.cases import CASES
from tools.toolchain import cubin, kernel_source, ptx
"""


def python(script, environment=None):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_loading_launching_and_errors(tmp_path):
    script = """
gpu = Gpu()
assert gpu.card == Card("Stand-in", 90, 2, "13.1")
for name in ("saxpy", "indexed_param", "geometry", "grid_sync"):
    source = kernel_source(CASES[name].file)
    for image in (ptx(source), retarget(cubin(source, 86), SM90).cubin):
        CASES[name].check(Bench(gpu, image, name))

module = gpu.load(ptx(kernel_source("shared")))
assert (gpu.virtual_sm(module, "barriers"), gpu.resident_blocks(module, "barriers", 128)) == (86, 2)
large = Call("shared_dynamic", [np.ones(64, np.int32), np.zeros(1, np.int32)], block=64, shared=90_000).run(gpu, module)
assert (large.buffers[1], large.seconds) == (64, 0.002)
assert gpu.download(gpu.upload(b""), 0) == b""

with pytest.raises(DriverError, match="cuModuleLoadData: CUDA_ERROR_NO_BINARY_FOR_GPU"):
    gpu.load(cubin(kernel_source("shared"), 86))
with pytest.raises(DriverError, match="cuModuleGetFunction: CUDA_ERROR_NOT_FOUND"):
    Call("absent", []).run(gpu, module)
with pytest.raises(DriverError, match="cuCtxSynchronize: CUDA_ERROR_ILLEGAL_ADDRESS"):
    Call("barriers", [np.zeros(1, np.int32), np.int32(0)]).run(gpu, module)
"""
    python(script, with_standin(tmp_path, 90))


def test_launching_through_the_old_runtime(tmp_path):
    script = f"""
import relower.driver.runtime
from relower.selftest import child
from relower.selftest.cases import CASES
from relower.selftest.images import Porter
relower.driver.runtime._LIBRARY = {str(tmp_path / "libcuda.so.1")!r}
(case,) = [each for each in CASES if each.name == "cuda-11-runtime-lazy"]
assert [run.status for run in child.runs(Porter(SM90, emulated=False).task(case))] == ["passed"] * 3
relower.driver.runtime._LIBRARY = "absent.so"
assert [run.status for run in child.runs(Porter(SM90, emulated=False).task(case))] == ["skipped"]
"""
    python(script, with_standin(tmp_path, 90, STANDIN_ROUNDS="1"))


def test_the_real_old_runtime_takes_our_calls():
    """As far as it goes without a context: it accepts the registration, and turns the launch down by name."""
    python("""
from types import SimpleNamespace
from relower.containers.fatbin import SIGNATURE
runtime = OldRuntime(SimpleNamespace(upload=None, download=None), "k")
with pytest.raises(DriverError, match="cudaLaunchKernel: cudaError[A-Z]"):
    runtime.launch(runtime.load(SIGNATURE + bytes(8)), "k", (1, 1, 1), (1, 1, 1), [])
""")


def test_without_the_bindings(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(Unavailable, match=r"pip install 'relower\[gpu\]'"):
        find_card()


def test_the_gpu_tests_run_where_there_is_a_card(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/emulate/sass/test_cpm_kernels.py",
        "-k",
        "on_the_gpu and gelu",
    ]
    done = subprocess.run(command, env=with_standin(tmp_path, 90), cwd=ROOT, capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout
