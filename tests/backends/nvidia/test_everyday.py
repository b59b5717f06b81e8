"""CUDA source through clang, beside the same IR built by LLVM's NVPTX back end and ptxas."""

import re
import shutil
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.containers.cubin import read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from tests.backends.nvidia.judges import assert_barriers_pair_up, build
from tools import cuda_ir, nvdisasm
from tools.toolchain import NVIDIA

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")

SOURCE = Path(__file__).with_name("everyday.cu").read_text()
KERNELS = [*re.findall(r"(?m)^TEST\((\w+)", SOURCE), "bitonic", "parameters"]
LEVELS = {"-O0": SM120, "-O1": SM90, "-O2 -g": SM120, "-O3": SM90}
LIBDEVICE = f"-Xclang -mlink-builtin-bitcode -Xclang {NVIDIA}/cu13/nvvm/libdevice/libdevice.10.bc"
FUNCTIONS = {"exp": 1, "log": 1, "sin": 1, "tanh": 1, "erf": 1, "rsqrt": 1, "cbrt": 1, "pow": 2, "fmod": 2}


@cache
def both(source, options, machine):
    text = cuda_ir.ir(source, f"{options} -ffp-contract=off")
    return build(text, machine), cuda_ir.peer_cubin(text, machine.sm)


def finished(cubin, kernel):
    random = np.random.default_rng(0)
    integers, reals = random.integers(-(2**31), 2**31, 2048, np.int32), random.normal(0, 40, (2, 2048))
    arguments = (integers, reals[0].astype(np.float32), reals[1], np.int32(13))
    if kernel == "parameters":
        options, corner = struct.pack("Pb3dh?5x", 0, -3, 1.5, 2.5, 3.5, -7, True), struct.pack("4f", 1, 2, 3, 4)
        arguments = (arguments[1], options, b"\0", np.True_, np.int8(-9), np.int16(-300), corner, np.float64(0.25))
    emulator = Emulator(patience=10**6)
    buffers = Call(kernel, arguments, 2, 64, shared=1024).run(emulator, emulator.load(cubin)).buffers
    assert any((buffer != arguments[at]).any() for at, buffer in buffers.items())
    return buffers, emulator.issued


def assert_agree(cubins, kernel):
    (ours, _), (theirs, _) = (finished(cubin, kernel) for cubin in cubins)
    for at in ours:
        np.testing.assert_array_equal(ours[at], theirs[at], f"argument {at}")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("level", LEVELS)
def test_equals_what_ptxas_builds(level, kernel):
    assert_agree(both(SOURCE, level, LEVELS[level]), kernel)


@pytest.mark.parametrize("level", LEVELS)
def test_lanes_that_stay_in_a_loop_join_every_round(level):
    ours, theirs = both(SOURCE, level, LEVELS[level])
    assert_barriers_pair_up(ours)
    assert finished(ours, "switches")[1] < 1.3 * finished(theirs, "switches")[1]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_variables_are_declared_as_ptxas_declares_them(level):
    def declared(blob):
        cubin = read_cubin(blob)
        return {
            symbol.name: (data.name, symbol.size, data.content[symbol.value :][: symbol.size])
            for symbol in cubin.symbols
            if symbol.info == 0x11 and (data := cubin.data.get(symbol.section))  # global objects
        }

    ours, theirs = both(SOURCE, level, LEVELS[level])
    assert declared(ours) == declared(theirs)
    assert {"taps", "arrived", "seeds"} <= declared(ours).keys()
    done = nvdisasm.run(ours)
    assert (done.returncode, "taps:" in done.stdout) == (0, True)


@pytest.mark.parametrize(("level", "machine"), [("-O2", SM120), ("-O0", SM90)], ids=["-O2", "-O0"])
@pytest.mark.parametrize(("type", "suffix"), [("float", "f"), ("double", "")])
def test_libdevice(level, machine, type, suffix):
    """Some arguments are so large that a sine needs its long reduction."""
    source = '#include "device.h"\n'
    for name, count in FUNCTIONS.items():
        arguments = ["*x * (*a & 1 ? 1 : *a & 2 ? 1e-2f : 1e19f)", "x[128] / 9"][:count]
        source += f"""extern "C" __device__ {type} __nv_{name}{suffix}({", ".join([type] * count)});
        KERNEL of_{name}(int* a, float* f, double* d, int) {{
          {type}* x = {type[0]} + global_index();
          a += global_index(), *x = __nv_{name}{suffix}({", ".join(arguments)});
        }}"""
    for name in FUNCTIONS:
        assert_agree(both(source, f"{level} {LIBDEVICE}", machine), f"of_{name}")
    if level == "-O2":  # and linked by relower
        ours = build(cuda_ir.ir(source, f"{level} -ffp-contract=off"), machine)
        for name in FUNCTIONS:
            assert_agree([ours, both(source, f"{level} {LIBDEVICE}", machine)[1]], f"of_{name}")
