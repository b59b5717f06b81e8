"""The requirements on the builder, B1 to B20, each with the edge cases that other builders get wrong."""

import dataclasses

import pytest

from relower import BadInput
from relower.ir import (
    F16,
    F32,
    F64,
    FLAGS,
    I1,
    I16,
    I32,
    I64,
    Array,
    Builder,
    Condition,
    Interpolation,
    Memory,
    Op,
    ShaderBuilder,
    Space,
    constant,
    interpret,
    show,
    verify,
)  # fmt: skip


@pytest.fixture
def build():
    builder = ShaderBuilder()
    builder.begin("f", [I32, I32])
    return builder


def text(build):
    return [line.strip() for line in show(build.function).splitlines()[2:]]


def result_of(build, value, *arguments, **options):
    build.function.returns = value.type
    build.ret(value)
    verify(build.function)
    return interpret(build.function, arguments or (0, 0), **options)


def bank(data, key=(Space.SHARED, 2)):
    memory = Memory()
    return {"memory": memory, "banks": {key: memory.allocate("bank", data)}}


def test_b1_the_cursor(build):
    with pytest.raises(BadInput, match="no position"):
        Builder().move(constant(I32, 1))
    anchor = build.move(constant(I32, 3)).instruction
    for place, numbers in ((build.before, (1, 2)), (build.after, (6, 7)), (build.after, (4, 5))):
        place(anchor)
        for number in numbers:
            build.move(constant(I32, number))
    assert [each.operands[0].bits for each in build.block.instructions] == [1, 2, 3, 4, 5, 6, 7]
    assert build.program.functions == [build.function]


@pytest.mark.parametrize(("a", "b", "expected"), [(5, 3, 2), (3, 5, -3)])
def test_b2_flags_without_a_result_and_a_negated_operand(build, a, b, expected):
    x, y = build.function.parameters
    only_flags = build.instruction(Op.SUB, None, x, y, flags_out=True)
    assert only_flags.types == (FLAGS,)
    value = build.instruction(Op.SUB, I32, y, x, negate=[0, 1], flags_in=only_flags.result).result
    assert result_of(build, value, a, b) == expected % 2**32


def test_b3_b13_loads_and_stores(build):
    data, place = bytearray(range(16)), build.symbol(Space.SHARED, I16, offset=4, bank=2)
    assert place.type.size == 2
    assert build.store(place, build.load(place, build.function.parameters[0])) is None
    assert result_of(build, build.load(place), 2**32 - 2, 0, **bank(data)) == 0x0302
    assert list(data[3:7]) == [3, 2, 3, 6]


def test_b4_moves_through_a_fixed_register(build):
    build.move_to(4, build.move(constant(I64, 1 << 40)))
    assert result_of(build, build.move_from(4, I64)) == 1 << 40


@pytest.mark.parametrize(
    ("source", "number", "to", "signed", "expected"),
    [
        (I16, -2, I64, True, -2),
        (I16, -2, I32, False, 65534),
        (I32, -3, F16, True, -3.0),
        (F64, -2.75, I16, True, -2),
        (F16, 0.5, F32, False, 0.5),
    ],
)
def test_b5_conversions(build, source, number, to, signed, expected):
    assert result_of(build, build.convert(constant(source, number), to, signed=signed)) == constant(to, expected).bits


@pytest.mark.parametrize(("type", "expected"), [(None, 1), (I32, 0xFFFFFFFF), (F32, 0x3F800000)])
def test_b6_comparisons(build, type, expected):
    a, b = build.function.parameters
    assert build.compare(Condition.ULT, a, b, type=FLAGS).type == FLAGS
    value = build.compare(Condition.SGT, a, b, type=type, combine=(Op.XOR, build.compare(Condition.NE, a, b)))
    assert value.type == (type or I1)
    assert result_of(build, value, 1, 2) == expected


@pytest.mark.parametrize(("a", "expected"), [(0, 1 << 50), (1, 3 << 40)])
def test_b7_a_wide_select_is_not_truncated(build, a, expected):
    value = build.select_by_moves(
        build.compare(Condition.EQ, *build.function.parameters), constant(I64, 1 << 50), constant(I64, 3 << 40)
    )
    assert text(build)[1:] == [
        f"%3: i64 = move {1 << 50} if %2",
        f"%4: i64 = move {3 << 40} unless %2",
        "%5: i64 = union %3, %4",
    ]
    assert result_of(build, value, a, 0) == expected


def test_b8_splitting(build):
    assert build.split(constant(I64, 5 << 32 | 7)) == (constant(I32, 7), constant(I32, 5))
    assert build.split(build.symbol(Space.CONSTANT, F64, 16, 3)) == tuple(
        build.symbol(Space.CONSTANT, I32, at, 3) for at in (16, 20)
    )
    assert text(build) == []
    low, high = build.split(build.function.parameters[0])
    assert result_of(build, build.merge(high, low), 0x12345678, 0) == 0x56781234


@pytest.mark.parametrize(("sense", "expected"), [(True, 1), (False, 2)])
def test_b9_a_jump_with_a_predicate(build, sense, expected):
    target = build.function.add_block()
    build.jump(target, build.compare(Condition.EQ, *build.function.parameters), sense=sense)
    build.ret(constant(I32, 2))
    build.at_end(target)
    assert result_of(build, constant(I32, 1)) == expected


def test_b10_clobbers(build):
    build.clobber(0b1011_1111_0000_0110)
    build.clobber(0b1101, I16)
    assert text(build) == [
        "clobber r1:i32, r2:i32",
        "clobber r8:i128",
        "clobber r12:i64, r15:i32",
        "clobber r0:i16, r2:i32",
    ]


def test_b11_b12_immediates(build):
    assert constant(I16, -1) == constant(I16, 0xFFFF) != constant(I32, 0xFFFF)
    assert constant(F32, 0.0) != constant(F32, -0.0)
    assert (constant(F32, 1.0).bits, constant(F64, -2.0).bits) == (0x3F800000, 0xC000000000000000)
    with pytest.raises(dataclasses.FrozenInstanceError):
        constant(I32, 1).bits = 2
    assert [build.move(constant(type, 1)).type.size for type in (I16, F32, F64)] == [2, 4, 8]


def test_b14_b15_system_values(build):
    assert build.system_value("clip_distance", 7).type == build.system_value("position", 3).type == F32
    assert build.thread_state("active").type == I32
    with pytest.raises(BadInput, match="no component 4"):
        build.system_value("thread_index", 4)
    indices = bank(bytearray([1, 0, 0, 0, 9, 0, 0, 0]), (Space.SYSTEM_VALUE, "thread_index"))
    assert result_of(build, build.load(build.system_value("thread_index", 1)), **indices) == 9


def test_b16_to_b19_graphics(build):
    a, b = build.function.parameters
    build.texture(Op.TEXTURE_SAMPLE_LEVEL, "2d", 1, 2, [F32, F32, None, F32], [a, None, b])
    build.fetch_attribute(build.symbol(Space.INPUT, F32, 16), primitive=b)
    build.interpolate(Interpolation.FLAT, 4)
    build.quad(0x99, 1, build.interpolate(Interpolation.PERSPECTIVE, 8, a), constant(F32, 0))
    assert text(build) == [
        "%2: f32, %3: f32 = texture_sample_level %0, target=2d, texture=1, sampler=2",
        "%4: f32 = attribute_fetch input[0][16], %1, indirect=('primitive',)",
        "%5: i32 = interpolate input[0][4], mode=flat",
        "%6: f32 = interpolate_perspective input[0][8], %0, mode=perspective",
        "%7: f32 = quad %6, 0x0, operation=153, lane=1",
    ]


def test_b20_an_array_in_registers(build):
    array, (a, _) = Array(build, I32, 3, 4), build.function.parameters
    assert array.acquire(1, 2) is array.load(1, 2) is not array.load(2, 1)
    count = len(text(build))
    array.store(1, 2, a)
    assert (array.load(1, 2), len(text(build))) == (a, count)
    with pytest.raises(BadInput, match="at run time"):
        array.load(0, 0, a)


def test_b20_an_array_in_memory(build):
    array, data = Array(build, I16, 3, 4, build.symbol(Space.SHARED, I32, 6, bank=2)), bytearray(40)
    with pytest.raises(BadInput, match="outside"):
        array.load(3, 0)
    with pytest.raises(BadInput, match="cannot hold i32"):
        array.store(0, 0, constant(I32, 1))
    assert array.acquire(0, 0) is not array.acquire(0, 0)
    array.store(2, 1, constant(I16, 0x0708))
    assert result_of(build, array.load(1, 1, build.function.parameters[0]), 8, 0, **bank(data)) == 0x0708
    assert data[6 + 9 * 2] == 8
