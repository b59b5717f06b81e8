"""The stand-in driver, under NVIDIA's Python bindings; and what `--compare` catches."""

import re
import sys
from dataclasses import replace

import pytest

import relower
from relower.arch import SM120
from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from relower.standin import images
from relower.standin.calls import ANSWERS
from relower.standin.libraries import driver_names
from tests.containers.samples import PTX, entry, fatbin
from tests.jobs.commands import save
from tests.standin.support import HERE, RUNTIMES
from tools import toolchain

SOURCE = """
__constant__ int step;
extern "C" __global__ void k(int* p) {
  p[3 * blockIdx.x + threadIdx.x] += step * threadIdx.x + blockIdx.x * blockDim.x;
}
"""
RESULT = "1000 1000 1010 1020 1003 1013 1023 1000\n"


def original():
    return entry(toolchain.cubin(SOURCE, 86), 86)


def script(image):
    return sys.executable, HERE / "driver_script.py", save("image", image)


def test_a_script_fails_before_the_port_and_runs_after_it(emulate):
    before = emulate(*script(fatbin(original())), code=1)
    assert before.err == "CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available for execution on the device\n"
    after = emulate(*script(relower.port_bytes(fatbin(original()), to="sm_120")), options=["--compare"])
    assert (after.out, after.report["kernels"][0]["compared"], after.report["differences"]) == (RESULT, 1, [])


def test_a_port_without_its_source_is_not_called_compared(emulate):
    ran = emulate(*script(relower.port_bytes(toolchain.cubin(SOURCE, 86), to="sm_120")), options=["--compare"])
    assert (ran.out, ran.report["kernels"][0]["compared"]) == (RESULT, 0)
    assert "not compared" in ran.said


def wrongly_lowered(**changes):
    target = replace(SM120, bank0=replace(SM120.bank0, **changes))
    return fatbin(original(), entry(retarget(read_cubin(toolchain.cubin(SOURCE, 86)), target).cubin, 120))


def test_a_wrong_lowering_is_caught_at_its_first_byte(emulate):
    command = script(wrongly_lowered(block_size=SM120.bank0.grid_size, grid_size=SM120.bank0.block_size))
    assert emulate(*command).out == "1000 1000 1010 1020 1002 1012 1022 1000\n"
    ran = emulate(*command, options=["--compare"], code=1)
    (found,) = ran.report["differences"]
    assert (found["kernel"], found["launch"], found["byte"], found["differing_bytes"]) == ("k", 1, 16, 3)
    assert f"of 32 bytes at {found['buffer']:#x} (byte 12 from a pointer in argument 0) is 0xea, not 0xeb" in ran.said


def test_a_port_that_faults_alone_is_a_difference(emulate):
    ran = emulate(*script(wrongly_lowered(block_size=0x10)), options=["--compare"], code=1)
    assert "do not fault alike" in ran.report["differences"][0]["detail"]


@pytest.mark.parametrize("is_bare", [True, False])
def test_ptx_goes_to_ptxas(emulate, is_bare):
    text = toolchain.ptx(SOURCE, 80)
    ran = emulate(*script(text if is_bare else fatbin(original(), entry(text + b"\0", 80, kind=PTX))))
    (kernel,) = ran.report["kernels"]
    assert (ran.out, kernel["image"], kernel["origin"]) == (RESULT, "compute_80", "ptx")
    assert "ptxas does that here" in ran.said


def test_ptx_fails_without_ptxas(emulate, monkeypatch):
    monkeypatch.setattr(images, "_find_ptxas", lambda: None)
    ran = emulate(*script(toolchain.ptx(SOURCE, 80)), code=1)
    assert "JIT_COMPILER_NOT_FOUND" in ran.err and "install nvidia-cuda-nvcc" in ran.said


@pytest.mark.parametrize(
    ("image", "error"),
    [(b"nothing of use", "INVALID_IMAGE"), (b".target sm_80\nnonsense", "INVALID_PTX")],
)
def test_a_bad_image_is_an_error(emulate, image, error):
    assert emulate(*script(image), code=1).err.startswith(f"CUDA_ERROR_{error}")


def test_the_driver_has_every_function_of_the_headers():
    headers = "".join((each.parent.parent / "include/cuda.h").read_text() for each in RUNTIMES.values())
    declared = {re.sub("_pt(sz|ds)$", "", name) for name in re.findall(r"CUDAAPI\s+(cu[A-Z]\w+)\s*\(", headers)}
    assert declared | {name for name in ANSWERS if re.match("cu[A-Z]", name)} <= set(driver_names())
