import re

import numpy as np
import pytest

from relower import BadInput, Reason, Refused
from relower.backends.connex.compiler import compile_kernel
from relower.connex import disassemble
from relower.connex.machine import ROWS
from relower.ir import F32, I1, I16, POINTER, Condition, Interpolation, Op, ShaderBuilder, Space, constant
from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import check, compiled, on_connex
from tests.backends.connex.programs import ADD, HOSTED, PROGRAMS, ints, ir, load, lookup, loop, shorts, store
from tests.backends.connex.random_memory import check_memory_program
from tests.backends.connex.random_programs import Program


def mnemonics(name):
    return [
        template.opcode.name.lower()
        for routine in compiled(PROGRAMS[name][0]).routines[2:]
        for template in routine.code
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_equal_llvm(name):
    check(*PROGRAMS[name], lanes=(32, 128), hosted=name in HOSTED)


@pytest.mark.parametrize(
    ("seed", "width", "steps", "live"),
    [
        (1, 32, 60, 60),
        (3, 32, 30, 5),
        (4, 24, 30, 20),
        (5, 128, 30, 20),
        (6, 64, 20, 9),
        (7, 1024, 8, 8),
    ],
)
def test_random_programs_equal_llvm(seed, width, steps, live):
    program = Program(seed, width, steps, live)
    check(program.text, program.arguments(), lanes=(32, 128, 1024) if width < 1024 else [1024])
    if live > 32:
        assert compiled(program.text).rows < ROWS


@pytest.mark.parametrize("lanes", [64, 256, 512, 2048, 4096])
def test_every_lane_count(lanes):
    text = ir(
        "ptr %a",
        "%x = load V32, ptr %a | %y = mul V32 %x, %x | %r = call i32 @llvm.vector.reduce.add(V32 %y) | ret i32 %r",
        "i32",
    )
    a = ints(lanes)
    run = on_connex(text.replace("<32 x", f"<{lanes} x"), [a])
    assert run.results["return"] == (a * a).sum(dtype=np.int32)
    assert run.cycles < 20


@pytest.mark.parametrize("name", ["tiled_add", "tiled_sum", "sum_of_each_row", "backwards", "lookup_of_known_size"])
def test_counted_loops_repeat_without_idle_slots(name):
    code = mnemonics(name)
    body = code[code.index("setlc") + 2 : code.index("ijmpnz")]
    assert body.count("nop") == 2 * (name == "lookup_of_known_size")  # there each step needs the one before
    assert "ishl" not in body  # no copies


def test_a_slot_is_filled_from_across_the_back_edge():
    """The step of the output's row belongs after the write. Only before it is there a slot to fill."""
    text, (table, indices, count) = lookup("dereferenceable(128)", 64)
    text = text.replace("i64 %n)", "i64 %n, ptr %b)").replace(
        "%y.to = getelementptr i16, ptr %a", "%y.to = getelementptr i16, ptr %b"
    )
    code = disassemble(check(text, [table, indices, count, shorts(count)]).words)
    assert "nop" not in code[code.index("setlc") : code.index("ijmpnz")]


def test_a_body_beyond_the_replay_buffer_is_sent_for_each_pass():
    code = mnemonics("too_long_for_the_replay_buffer")
    assert len(code) > 1022
    assert "ijmpnz" not in code


def test_selects_on_one_predicate_share_a_where_block():
    body = f"{load('x', 'a', 'V32', '0')} %c = icmp slt V32 %x, zeroinitializer | %n = xor V32 %x, splat (i32 -1)"
    run = check(ir("ptr %a", f"{body} | %y = select V1 %c, V32 %n, V32 %x | {store('y', 'a', 'V32', '0')}"), [ints(32)])
    code = [line.split()[0] for line in disassemble(run.words).splitlines()]
    assert code[code.index("wherelt") :][:4] == ["wherelt", "not", "not", "endwhere"]


@pytest.mark.parametrize(("by", "opcode", "steps"), [(3, "cellshl", 3), (16, "cellshl", 16), (30, "cellshr", 2)])
def test_slides_take_the_short_way_round(by, opcode, steps):
    picks = ", ".join(f"i32 {lane + by}" for lane in range(32))
    body = f"{load('x', 'a', index='0')}{load('y', 'a', index='32')} %z = shufflevector V16 %x, V16 %y, V32 <{picks}> |"
    run = check(ir("ptr %a", body + store("z", "a", index="0")), [shorts(64)])
    code = [line.split()[0] for line in disassemble(run.words).splitlines()]
    assert code.index("ldsh") - code.index(opcode) == steps + 1


def test_a_shift_too_far_in_a_discarded_lane_is_harmless():
    body = f"""{load("x", "a", index="0")} %y = shl V16 %x, IOTA16 | %c = icmp ult V16 IOTA16, splat (i16 16)
        %z = select V1 %c, V16 %y, V16 %x | {store("z", "a", index="0")}"""
    check(ir("ptr %a", body), [shorts(32)])


REPEAT = """call void @llvm.connex.repeat.x.times(i64 %n) | %x = load V16, ptr %a | %y = add V16 %x, IOTA16
    store V16 %y, ptr %a | call void @llvm.connex.reduce.v32i16(V16 %y) | call void @llvm.connex.end.repeat()"""


@pytest.mark.parametrize("count", [0, 1, 5, 1025])
def test_repeat_by_intrinsic(count):
    a, iota = shorts(32, low=-99, high=99), np.arange(32, dtype=np.int16)
    run = on_connex(ir("ptr %a, i64 %n", REPEAT), [a, count])
    assert (run.results["arg0"] == a + count * iota).all()
    assert run.results["reductions"].tolist() == [(a + (k + 1) * iota).sum() for k in range(count)]
    assert disassemble(run.words).count("ijmpnz") == -(-count // 1024)


def test_repeats_nest_and_their_values_outlive_them():
    body = f"""call void @llvm.connex.repeat.x.times(i64 3) | {REPEAT}
        call void @llvm.connex.end.repeat() | store V16 %y, ptr %b"""
    run = on_connex(ir("ptr %a, ptr %b, i64 %n", body), [np.zeros(32, np.int16), shorts(32), 4])
    assert run.results["arg1"].tolist() == [12 * lane for lane in range(32)]


def test_connex_reductions_of_every_type():
    a, b = ints(32), np.array([60000, 60000, -60000, 2.0**-24] * 8, np.float16) * np.float16([1, 0] * 16)
    body = """%x = load V32, ptr %a | call void @llvm.connex.reduce.v32i32(V32 %x)
        %y = load VH, ptr %b | call void @llvm.connex.reduce.v32f16(VH %y)"""
    run = on_connex(ir("ptr %a, ptr %b", body), [a, b])
    assert run.results["reductions"].tolist() == [a.sum(dtype=np.int32), b.astype(float).sum()]


def test_vectors_as_arguments_and_result():
    a, b = ints(32), shorts(32)
    run = on_connex(ir("V32 %a, V16 %b", "%w = sext V16 %b to V32 | %r = sub V32 %a, %w | ret V32 %r", "V32"), [a, b])
    assert (run.results["return"] == a - b).all()


def test_an_array_that_is_too_short_is_named():
    with pytest.raises(BadInput, match="bytes 128 to 191 of arg1, which has 130"):
        on_connex(ADD, [shorts(96), shorts(65), shorts(96), 96])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%r = atomicrmw add ptr %a, i32 1 monotonic", "atomicrmw"),
        ("%r = call i32 @rand()", "a call of rand"),
        ("%r = load i32, ptr @counter", "thread-local"),
        ("%r = call i32 @sinf(i32 1)", "a call of sinf"),
        ("%r = load i128, ptr %a", "a scalar i128"),
        ("call void @llvm.connex.repeat.x.times(i64 3)", "its one end"),
        ("call void @llvm.connex.end.repeat()", "ends no REPEAT"),
    ],
)
def test_refusals_quote_the_line(line, cause):
    types = re.findall(r"i32|i128", line)
    use = f"store {types[0]} %r, ptr %b" if line.startswith("%r") else ""
    body = f"%x = load V16, ptr %a | %h = load VH, ptr %a | %at = getelementptr i16, ptr %a, V16 %x | {line} | {use}"
    text = ir(
        "ptr %a, ptr %b",
        body,
        after="declare i32 @rand() | declare i32 @sinf(i32) | @counter = thread_local global i32 0",
    )
    with pytest.raises(Refused, match=cause) as refusal:
        compiled(text)
    assert refusal.value.reason is Reason.UNSUPPORTED_IR
    assert f"k.ll:6: {text.splitlines()[5]}" in str(refusal.value)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda build, x: build.texture(Op.TEXTURE_SAMPLE, "2d", 0, 0, [F32], [x]), "texture_sample"),
        (lambda build, x: build.fetch_attribute(build.symbol(Space.INPUT, F32)), "attribute_fetch"),
        (lambda build, x: build.interpolate(Interpolation.PERSPECTIVE, 0), "interpolate_perspective"),
        (lambda build, x: build.quad(0, 0, x, x), "quad"),
        (lambda build, x: build.load(build.system_value("position")), "system_value position"),
        (lambda build, x: build.store(build.symbol(Space.OUTPUT, F32), x, op=Op.EXPORT), "export"),
    ],
)
def test_graphics_operations_are_refused_by_name(make, name):
    build = ShaderBuilder()
    function = build.begin("k", [F32])
    make(build, function.parameters[0])
    build.ret()
    with pytest.raises(Refused, match=f"Connex-S has no {name}"):
        compile_kernel(function)


def test_a_function_from_the_builder():
    """With guarded moves, a negated operand, and a carry that is used away from where it was made."""
    build, vector = ShaderBuilder(), I16.with_lanes(32)
    function = build.begin("k", [POINTER, vector], vector)
    x, y = build.load(function.parameters[0], type=vector), function.parameters[1]
    total, carry = build.instruction(Op.ADD, vector, x, y, flags_out=True).results
    smaller = build.select_by_moves(build.compare(Condition.SLT, x, y, type=I1), x, y)
    build.store(function.parameters[0], total)
    build.ret(build.instruction(Op.ADD, vector, smaller, constant(vector, 5), negate=[0], flags_in=carry).result)
    a, b = shorts(32), shorts(32)
    results = run_kernel(compile_kernel(function), [a, b]).results
    assert (results["arg0"] == a + b).all()
    assert (results["return"] == 5 - np.minimum(a, b) + ((a + b).view("u2") < a.view("u2"))).all()


def test_invariants_leave_the_loop():
    body = f"{load('x', 'a')} %square = mul V16 %v, %v | %y = add V16 %x, %square | {store('y', 'a')}"
    text = ir("ptr %a, i64 %n", loop(body, before=load("v", "a", index="0")))
    short, long = (check(text, [shorts(640), count]).cycles for count in (320, 640))
    assert (long - short) / 10 <= 7


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_accesses_equal_llvm(seed):
    check_memory_program(seed)
