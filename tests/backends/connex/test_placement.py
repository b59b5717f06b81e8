"""Where each loop runs, what is said about it, and how often the host waits for the lanes."""

import shutil
import subprocess

import numpy as np
import pytest

from examples.connex.run import clang_command
from relower import Refused
from relower.backends.connex.kernel import FRAME
from relower.connex import assemble, disassemble
from relower.connex.machine import PIPE_WORDS, Edition
from relower.emulate.connex import Simulator
from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import check, compiled, on_connex
from tests.backends.connex.programs import HOSTED, PRODUCT, PROGRAMS, STRIDED, ir, load, loop, shorts, store
from tests.backends.connex.random_memory import memory_program
from tests.backends.connex.random_programs import Program
from tests.backends.connex.test_examples import CLANG, example_ir

needs_clang = pytest.mark.skipif(not shutil.which(CLANG), reason="needs clang")


def from_c(source):
    *flags, _, _, _ = clang_command("dot", "I16", 32, "-", CLANG)
    return subprocess.run(
        [*flags, "-xc", "-", "-o", "-"], input=source, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("name", HOSTED)
def test_what_the_lanes_cannot_do_runs_on_the_host_and_says_why(name):
    text, _, cause = HOSTED[name]
    kernel = compiled(text)
    (remark,) = kernel.remarks
    assert remark.startswith("loop %loop at ") and " runs on the host: " in remark and cause in remark
    assert kernel.routines == FRAME


@pytest.mark.parametrize("name", STRIDED)
def test_evenly_spaced_lanes_need_no_round_trip(name):
    (remark,) = compiled(STRIDED[name][0]).remarks
    assert remark.endswith("runs on the lanes, as a REPEAT")


@pytest.mark.parametrize("name", ["choice_of_arrays", "lookup_beyond_the_local_store"])
def test_other_gathers_stay_on_the_lanes(name):
    (remark,) = compiled(PROGRAMS[name][0]).remarks
    assert "runs on the lanes: in each pass the host reads its indices" in remark


@needs_clang
def test_each_loop_of_a_function_has_its_own_place():
    text = from_c("""
        void k(short *restrict a, short *restrict b, float *restrict f, long n) {
            for (long i = 0; i < 64; i++) a[i] += (short)n;
            for (long i = 0; i < 64; i++) f[i] *= a[i] + (short)n;
            for (long i = 0; i < 64; i++) b[i * 64 + 5] = a[i] * (short)n;
        }""")
    check(text, [shorts(64), shorts(64, 64), np.ones(64, np.float32), 3], hosted=True)
    places = [remark.partition(" runs on the ")[2][:4] for remark in compiled(text).remarks]
    assert places == ["lane", "host", "lane"]


@needs_clang
def test_globals_and_a_choice_between_them():
    kernel = compiled(from_c("""
        short a[64], b[64] = {1, 2}; extern short c[]; static int calls = 6;
        int k(void) { for (int i = 0; i < 64; i++) a[i] = (a[i] < 0 ? b : c)[i]; return ++calls; }"""))  # fmt: skip
    a, c = shorts(64), shorts(64)
    results = run_kernel(kernel, [], {"a": a, "c": c}).results
    assert (results["@a"] == np.where(a < 0, [1, 2] + [0] * 62, c)).all()
    assert (results["return"], results["@calls"].tolist()) == (7, [7])


def test_an_exit_ends_the_run():
    text = ir("i32 %code", "call void @exit(i32 %code)", after="declare void @exit(i32)")
    with pytest.raises(Refused, match=r"calls exit\(3\)"):
        on_connex(text, [3])


@pytest.mark.parametrize("seed", range(8))
def test_any_vector_code_can_run_on_the_host(seed):
    program = Program(seed, 24, 30, 20)
    assert check(program.text, program.arguments(), hosted=True, on_host_because="asked").cycles == 0
    assert check(*memory_program(seed), hosted=True, on_host_because="asked").cycles == 0


@pytest.mark.parametrize("name", ["predicates_as_bits", "one_array_as_two_types", "branches_and_swapped_phis"])
def test_regrouping_and_phis_on_the_host(name):
    assert check(*PROGRAMS[name], hosted=True, on_host_because="asked").cycles == 0


def test_a_full_pipe_is_a_deadlock():
    sums = assemble("setlc 1023\nsetlc 1023\nreduce r0\nijmpnz 1\nnop") * (PIPE_WORDS // 1024)
    machine = Simulator(32)
    machine.execute(assemble("endwhere\nldix r0") + sums)
    with pytest.raises(Refused, match="deadlock: the reduction pipe is full"):
        machine.execute(assemble("reduce r0"))


@pytest.mark.parametrize("powers", [0, 6], ids=["as a REPEAT", "sent for each pass"])
def test_sums_are_read_before_the_pipe_fills(powers):
    lines = [f"%m{k} = fmul VH %y{k}, %y0 | %y{k + 1} = fadd VH %m{k}, %y0" for k in range(powers)]
    lines += [f"%s{k} = fmul VH %y{powers}, splat (half {k + 2}.0)" for k in range(3)]
    lines += [f"call void @llvm.connex.reduce.v32f16(VH %s{k})" for k in range(3)]
    rows = np.resize(np.float16([0, 1, 0]), (1000, 1)).repeat(32, axis=1)
    kernel = compiled(ir("ptr %a, i64 %n", loop(load("y0", "a", "VH") + "|".join(lines))))
    run = run_kernel(kernel, [rows, rows.size])
    assert (run.results["reductions"].reshape(-1, 3) == rows[:, :3] * [64, 96, 128] * (powers + 1)).all()
    assert any(routine.repeats for routine in kernel.routines) == (powers == 0)


def test_a_loop_that_only_stores_its_sums_does_not_wait_for_each():
    given = [shorts(20, 20), shorts(20, 32), shorts(20, 32), 20]
    assert check(PRODUCT, given).round_trips == 2
    assert check(PRODUCT.replace("noalias", ""), given).round_trips == 401  # the store may change what is read next


def test_a_sum_that_the_lanes_need_is_waited_for():
    body = f"""{load("x", "a")} %s = call i16 @llvm.vector.reduce.add(V16 %x)
        %y = insertelement V16 %x, i16 %s, i32 0 | {store("y", "b")}"""
    assert (
        check(ir("ptr noalias %a, ptr noalias %b, i64 %n", loop(body)), [shorts(96), shorts(96), 96]).round_trips == 4
    )


@needs_clang
def test_the_example_multiplies_128_by_128_in_few_round_trips():
    a, b = shorts(128, 128), shorts(128, 128)
    run = on_connex(example_ir("matmul", "I16", 128), [np.zeros_like(a), a, b, 128, 128, 128])
    assert (run.results["arg0"] == a @ b.T).all()
    assert run.round_trips <= 130


@pytest.mark.parametrize("seed", range(4))
def test_the_published_machine_equals_llvm(seed):
    program = Program(seed, 24, 40, 20)
    run = check(program.text, program.arguments(), edition=Edition.PUBLISHED)
    assert "_u " not in disassemble(run.words)


def test_the_published_machine_is_unsigned_and_lacks_two_opcodes():
    """As seen on OPINCAA's simulator."""
    machine = Simulator(4, edition=Edition.PUBLISHED)
    machine.write_rows(0, np.uint16([[0xFFFF, 1, 2, 3]]))
    machine.execute(assemble("endwhere\niread r1, 0\nreduce r1\nmult r1, r1\nmulthi r2\nreduce r2"))
    assert list(machine.sums) == [65541, 0xFFFE]
    for line in ("reduce_u r1", "mult_u r1, r1"):
        with pytest.raises(Refused, match="not an instruction of this machine"):
            machine.execute(assemble(line))
