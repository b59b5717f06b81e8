import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from relower import selftest
from relower.arch import SM110, SM120, TARGETS
from relower.containers.cubin import read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.jobs.compiling.nvidia import compile_cubin
from relower.sass.codec import decode
from relower.sass.text import show
from relower.selftest.workloads import IR, workloads
from tests.backends.nvidia.judges import build
from tests.targets import targets_with
from tools import cuda_ir, nvdisasm

SOURCE = Path(selftest.__file__).with_name(IR)
pytestmark = pytest.mark.parametrize("machine", targets_with(SM110), ids=lambda machine: machine.name)
ours = cache(lambda machine: compile_cubin(SOURCE, machine))
theirs = cache(lambda machine: cuda_ir.peer_cubin(SOURCE.read_text(), machine.sm))


def finished(cubin, call, **options):
    emulator = Emulator(patience=10**6, **options)
    return call.run(emulator, emulator.load(cubin))


@pytest.mark.parametrize("workload", workloads(), ids=lambda each: each.call.kernel)
def test_ours_and_ptxas_give_what_numpy_does(machine, workload):
    results = [
        finished(ours(machine), workload.call, restless=machine is SM120),
        finished(theirs(machine), workload.call),
    ]
    assert [workload.difference(each) for each in results] == ["", ""]
    assert all(np.array_equal(results[0].buffers[at], results[1].buffers[at]) for at in workload.expected)


def test_spills_cost_little_more_than_ptxas_s(machine):
    """In the emulator's model, which counts cycles and times nothing."""
    (call,) = [each.call for each in workloads() if each.call.kernel == "spills"]
    emulators = [Emulator(timed=True), Emulator(timed=True)]
    for emulator, cubin in zip(emulators, (ours(machine), theirs(machine)), strict=True):
        call.run(emulator, emulator.load(cubin))
    assert emulators[0].cycles < 1.5 * emulators[1].cycles


def test_texture(machine):
    random = np.random.default_rng(0)
    levels = random.integers(0, 99, (3, 4, 16, 16)).astype(np.float32)
    x, y = random.integers(0, 16, (2, 64))

    def sample(lookup):
        level, row, column = (lookup.arguments[name].view(np.float32).astype(int) for name in ("level", "y", "x"))
        return np.ascontiguousarray(levels[level, :, row, column].T).view(np.uint32)

    for cubin in (ours(machine), theirs(machine)):
        emulator = Emulator()
        places = [(each + 0.5).astype(np.float32) for each in (x, y)]
        call = Call("texture", (np.uint64(emulator.bind(sample)), np.float32(2), *places, np.zeros(64, np.float32)), 2)
        colours = call.run(emulator, emulator.load(cubin)).buffers[4]
        np.testing.assert_array_equal(colours, levels[0, :, y, x] @ [1, 2, 3, 4] - levels[2, 1, y, x])


def test_nvdisasm_reads_the_cubin_as_we_do(machine):
    done = nvdisasm.run(ours(machine), "-c")
    assert done.returncode == 0, done.stderr
    for kernel in read_cubin(ours(machine)).functions:
        assert f"{kernel.name}:" in done.stdout
    code = b"".join(kernel.code for kernel in read_cubin(ours(machine)).functions)
    words = [int.from_bytes(code[at : at + 16], "little") for at in range(0, len(code), 16)]
    assert nvdisasm.texts(words, machine.sm) == [show(row, 16 * at) for at, row in enumerate(decode(code, machine.isa))]


def test_kernels_are_described_as_ptxas_describes_them(machine):
    def described(cubin):
        functions = read_cubin(cubin).functions
        return {
            f.name: (f.parameter_base, f.parameters, f.max_threads, f.barriers, max(f.shared_size, 1024))
            for f in functions
        }

    assert described(ours(machine)) == described(theirs(machine))
    (spills,) = [each for each in read_cubin(ours(machine)).functions if each.name == "spills"]
    assert spills.registers <= 64
    assert spills.frame_size >= 4 * (80 - 64)


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_the_source_as_this_clang_writes_it(machine):
    """Each target gets another level of optimisation."""
    level = ("-O0", "-O1", "-O3")[TARGETS.index(machine) % 3]
    cubin = build(cuda_ir.ir((cuda_ir.EXAMPLES / "kernels.cu").read_text(), level), machine)
    assert [each.call.kernel for each in workloads() if each.difference(finished(cubin, each.call))] == []
