import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relower.arch import SM90, SM120, SM121
from relower.containers.cubin import read_cubin
from relower.errors import BadInput, Reason, Refused
from relower.retarget import explain, retarget
from relower.retarget.scratch import most_registers
from relower.sass.occupancy import largest_block
from tests.retarget.case_files import function_of, port_functions
from tools import meaning, native_code, nvdisasm, toolchain

LINKED = """
extern __device__ int helper(int);
extern "C" __global__ void calls(int* o) { *o = helper(*o); }
extern "C" __global__ void alone(int* o) { *o = 1; }
__device__ __noinline__ int helper(int x) { return x * x; }
"""


def kernels(name):
    return toolchain.cubin(toolchain.kernel_source(name), 86)


def test_a_refused_kernel_traps_and_its_neighbours_are_ported():
    ported = retarget(kernels("async"), SM120)
    assert {outcome.name: bool(outcome.refusal) for outcome in ported.outcomes} == {"cp_async": False, "mbarrier": True}
    trap = next(function for function in read_cubin(ported.cubin).functions if function.name == "mbarrier")
    assert nvdisasm.texts(meaning.words_of(trap.code), 120)[:2] == ["BPT.TRAP 0x1", "BRA 0x0"]


def test_callers_of_a_refused_function_are_refused():
    relocatable = toolchain.assemble(toolchain.ptx(LINKED, 86, "-rdc=true"), 86, "--compile-only")
    linked = toolchain.run_on(toolchain.BIN / "nvlink", relocatable, ".cubin", "-arch=sm_86")
    assert not any(outcome.refusal for outcome in retarget(linked, SM120).outcomes)
    outcomes = retarget(linked, SM120, refusing={"_Z6helperi": Refused(Reason.GONE_ON_TARGET, "")}).outcomes
    reasons = {outcome.name: outcome.refusal and outcome.refusal.reason for outcome in outcomes}
    assert reasons == {"_Z6helperi": Reason.GONE_ON_TARGET, "calls": Reason.EXTERNAL_CALL, "alone": None}


def test_a_stray_bit_is_refused_by_name():
    function = function_of(["MOV R2, R3", "IADD3 R2, R3, R4, RZ", "EXIT"])
    code = (int.from_bytes(function.code, "little") | 1 << 128 + 100).to_bytes(48, "little")
    refusal = port_functions([replace(function, code=code)], SM120, safe=False)[0].refusals[0]
    assert refusal.reason is Reason.UNKNOWN_INSTRUCTION
    assert "at 0x10" in refusal.detail
    assert "IADD3" in refusal.detail


def test_the_result_does_not_depend_on_neighbours_or_threads():
    cubins = native_code.kernels(86)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda cubin: retarget(cubin, SM120).cubin, cubins))
    assert together == [retarget(cubin, SM120).cubin for cubin in cubins]
    source = read_cubin(kernels("control"))
    for old, new in zip(source.functions, read_cubin(retarget(kernels("control"), SM120).cubin).functions, strict=True):
        assert new.code.startswith(port_functions([old], SM120, safe=False)[2].tobytes())


def test_sm_121_gets_the_code_of_sm_120():
    first, second = (read_cubin(retarget(kernels("gemm"), target).cubin) for target in (SM120, SM121))
    assert (first.sm, second.sm) == (120, 121)
    assert [each.code for each in first.functions] == [each.code for each in second.functions]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("major", [8, 9, 12])
def test_registers_never_cost_threads(major, tmp_path):
    """NVIDIA's occupancy calculator says which blocks can be launched."""
    source, program = Path(__file__).with_name("largest_blocks.cpp"), tmp_path / "largest_blocks"
    subprocess.run(["g++", f"-I{toolchain.BIN.parent / 'include'}", source, "-o", program], check=True)
    threads = dict(enumerate(map(int, subprocess.check_output([program, str(major)]).split()), start=1))
    assert {registers: largest_block(registers) for registers in range(1, 256)} == threads
    for registers in range(1, 256):
        most = max(count for count in threads if threads[count] >= threads[registers])
        assert most_registers(function_of(["EXIT"], registers=registers)) == most


@settings(max_examples=150)
@given(data=st.data(), target=st.sampled_from([SM90, SM120]), safe=st.booleans())
def test_damaged_code_is_ported_or_refused(data, target, safe):
    name = data.draw(st.sampled_from(["control", "atomics", "syscalls", "shared", "mma", "generic"]))
    functions = read_cubin(kernels(name)).functions
    damaged = []
    for function in functions:
        code = bytearray(function.code)
        for bit in data.draw(st.lists(st.integers(0, min(8 * len(code), 8192) - 1), max_size=3)):
            code[bit // 8] ^= 1 << bit % 8
        damaged.append(replace(function, code=bytes(code)))
    lowering, _, words = port_functions(damaged, target, safe=safe)
    assert len(words) >= len(lowering.program.rows)


def test_explanation_names_the_rules():
    steps = explain(kernels("shared"), "shared_dynamic", SM120).steps
    store = next(step for step in steps if "STS" in step.source)
    assert store.rules == ("shared access",)
    assert "+0x400]" in store.ported[-1]
    assert explain(kernels("async"), "mbarrier", SM120).refusal
    with pytest.raises(BadInput, match="nothing"):
        explain(kernels("shared"), "nothing", SM120)
