"""The driver path through the real cuda-bindings, with a stand-in for the driver below them."""

import subprocess
import sys
from pathlib import Path

import pytest

from relower.driver import find_card
from relower.errors import Unavailable
from tests.containers.samples import require
from tests.driver.support import ROOT, with_standin

PRELUDE = """
import numpy as np, pytest
from relower.arch import SM90
from relower.driver import *
from relower.device import Call
from relower.retarget import retarget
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
assert (gpu.attributes(module, "barriers").virtual_sm, gpu.resident_blocks(module, "barriers", 128)) == (86, 2)
large = Call("shared_dynamic", [np.ones(64, np.int32), np.zeros(1, np.int32)], block=64, shared=90_000).run(gpu, module)
assert (large.buffers[1], large.seconds) == (64, 0.002)
assert gpu.download(gpu.upload(b""), 0) == b""

from tests.emulate.sass.test_device import behaves_as_a_device
behaves_as_a_device(gpu)

with pytest.raises(DriverError, match="cuModuleLoadData: CUDA_ERROR_NO_BINARY_FOR_GPU"):
    gpu.load(cubin(kernel_source("shared"), 86))
with pytest.raises(DriverError, match="cuModuleGetFunction: CUDA_ERROR_NOT_FOUND"):
    Call("absent", []).run(gpu, module)
with pytest.raises(DriverError, match="cuCtxSynchronize: CUDA_ERROR_ILLEGAL_ADDRESS"):
    Call("barriers", [np.zeros(1, np.int32), np.int32(0)]).run(gpu, module)
"""
    python(script, with_standin(tmp_path, 90))


def test_launches_are_timed_on_a_driver_before_r570(tmp_path):
    script = """
gpu = Gpu()
call = Call("saxpy", [np.int32(4), np.float32(2), np.ones(4, "f4"), np.ones(4, "f4")])
assert (gpu.card.driver, call.run(gpu, gpu.load(cubin(kernel_source("basic"), 90))).seconds) == ("12.2", 0.002)
"""
    python(script, with_standin(tmp_path, 90, STANDIN_DRIVER="12020"))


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
from relower.containers.fatbin import SIGNATURE
runtime = OldRuntime(None, "k")
with pytest.raises(DriverError, match="cudaLaunchKernel: cudaError[A-Z]"):
    runtime.launch(runtime.load(SIGNATURE + bytes(8)), "k", (1, 1, 1), (1, 1, 1), [])
""")


def test_without_the_bindings(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(Unavailable, match=r"pip install 'relower\[gpu\]'"):
        find_card()


@pytest.mark.parametrize(("sm", "summary"), [(90, "4 passed"), (0, "1 error"), (86, "1 error")])
def test_make_test_gpu_passes_only_if_a_card_ran_the_tests(tmp_path, sm, summary):
    require("make")
    command = ["make", "test-gpu", "--assume-old=.venv/installed", f"BIN={Path(sys.executable).parent}"]
    environment = with_standin(tmp_path, sm, PYTEST_ADDOPTS="-k gelu")
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert summary in done.stdout and bool(done.returncode) == (sm != 90), done.stdout
