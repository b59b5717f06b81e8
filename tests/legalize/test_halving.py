"""z3 proves the rules on what the legalizer really emits; the rest is compared with Python's integers."""

import inspect
import random

import pytest
import z3

from relower.ir import I8, I32, I64, POINTER, Builder, Condition, Memory, Op, Space, constant, interpret, ops
from relower.legalize import shifts
from relower.legalize.passes import legalize
from relower.legalize.target import Target
from tests.legalize.symbolic import BINARY, CONDITIONS, SHIFTS, bit, counterexample, legalized, translate

SPLITS = pytest.mark.parametrize(("type", "half"), [(I64, 32), (I32, 16), (I64, 16)], ids=["64-32", "32-16", "64-16"])


def refuted(type, make, target, meaning, assuming=lambda a, b: True):
    a, b = z3.BitVecs("a b", type.bits)
    return counterexample(assuming(a, b), translate(legalized(type, make, target), [a, b], target) != meaning(a, b))


def refuted_shift(type, op, target, assuming):
    return refuted(type, lambda build, a, b: build.op(op, a, b), target, SHIFTS[op], assuming)


@SPLITS
@pytest.mark.parametrize("op", SHIFTS)
@pytest.mark.parametrize(
    "feature", [{}, {"saturating_shift": True}, {"funnel_shift": True}], ids=["masked", "L1", "L2"]
)
def test_shifts_are_proved(type, half, op, feature):
    saturates = feature and type.bits == 2 * half  # then the rule holds for any count that a half can hold
    limit = 1 << half if saturates else type.bits
    assert refuted_shift(type, op, Target(half, **feature), lambda a, b: z3.ULT(b, limit)) is None


@SPLITS
@pytest.mark.parametrize("op", SHIFTS)
def test_shifts_by_constants_are_proved_and_folded(type, half, op):
    for count in (0, 1, half - 1, half, half + 1, type.bits - 1, type.bits):

        def make(build, a, b, count=count):
            return build.op(op, a, constant(type, count))

        assert refuted(type, make, Target(half), lambda a, b, count=count: SHIFTS[op](a, count)) is None
        assert Op.SELECT not in {each.op for each in legalized(type, make, Target(half)).instructions()}


def test_the_proof_finds_the_receiver_shifted_in_place_of_the_donor(monkeypatch):
    source, namespace = inspect.getsource(shifts._saturating), dict(vars(shifts))
    exec(source.replace("far = donor.apply", "far = receiver.apply"), namespace)
    monkeypatch.setattr(shifts, "_saturating", namespace["_saturating"])
    target = Target(32, saturating_shift=True)
    for op in SHIFTS:
        model = refuted_shift(I64, op, target, lambda a, b: z3.ULT(b, 64))
        assert model[z3.BitVec("b", 64)].as_long() > 32
    assert interpret(legalized(I64, lambda build, a, b: build.op(Op.SHL, a, b), target), [1, 33]) == 0


def test_the_proof_finds_a_count_that_relies_on_saturation():
    function = legalized(I32, lambda build, a, b: build.op(Op.SHL, a, b), Target(16, saturating_shift=True))
    a, b = z3.BitVecs("a b", 32)
    assert counterexample(z3.ULT(b, 32), translate(function, [a, b], Target(16)) != a << b)


def test_a_funnel_shift_takes_two_instructions():
    function = legalized(I64, lambda build, a, b: build.op(Op.ASHR, a, b), Target(32, funnel_shift=True))
    assert [each.op for each in function.instructions() if each.op not in (Op.SPLIT, Op.MERGE, Op.RETURN)] == [
        Op.FUNNEL
    ] * 2


@SPLITS
@pytest.mark.parametrize("op", [Op.ADD, Op.SUB])
@pytest.mark.parametrize("carry_flag", [False, True])
def test_additions_are_proved(type, half, op, carry_flag):
    assert (
        refuted(type, lambda build, a, b: build.op(op, a, b), Target(half, carry_flag=carry_flag), BINARY[op]) is None
    )


@SPLITS
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("flags", [False, True])
def test_comparisons_are_proved(type, half, condition, flags):
    target, holds = Target(half, compare_with_flags=flags), CONDITIONS[condition]
    assert (
        refuted(type, lambda build, a, b: build.compare(condition, a, b), target, lambda a, b: bit(holds(a, b))) is None
    )
    for other in (0, -1):

        def make(build, a, b, other=other):
            return build.compare(condition, a, constant(type, other))

        assert refuted(type, make, target, lambda a, b, other=other: bit(holds(a, other))) is None


def test_multiplication_is_proved_on_eight_bits():
    assert refuted(I8, lambda build, a, b: build.op(Op.MUL, a, b), Target(4), BINARY[Op.MUL]) is None


def _signed(number, bits):
    return number - (1 << bits) * (number >= 1 << bits - 1)


def _quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {
    Op.MUL: lambda a, b, x, y, n: a * b,
    Op.UMUL_WIDE: lambda a, b, x, y, n: a * b >> n,
    Op.SMUL_WIDE: lambda a, b, x, y, n: x * y >> n,
    Op.UDIV: lambda a, b, x, y, n: a // b,
    Op.UREM: lambda a, b, x, y, n: a % b,
    Op.SDIV: lambda a, b, x, y, n: _quotient(x, y),
    Op.SREM: lambda a, b, x, y, n: x - y * _quotient(x, y),
    Op.SMIN: lambda a, b, x, y, n: min(x, y),
    Op.SMAX: lambda a, b, x, y, n: max(x, y),
    Op.UMIN: lambda a, b, x, y, n: min(a, b),
    Op.UMAX: lambda a, b, x, y, n: max(a, b),
    Op.ABS: lambda a, b, x, y, n: abs(x),
    Op.CTPOP: lambda a, b, x, y, n: f"{a:b}".count("1"),
    Op.CTLZ: lambda a, b, x, y, n: n - len(f"{a:0{n}b}".lstrip("0")),
    Op.CTTZ: lambda a, b, x, y, n: n - len(f"{a:0{n}b}".rstrip("0")),
}
LACKS = ops.DIVISIONS | ops.EXTREMES | {Op.ABS, Op.CTLZ, Op.CTTZ, Op.SMUL_WIDE}


def samples(type, count):
    choose, half = random.Random(0), type.bits // 2
    edges = [0, 1, 2, 7, type.mask, type.mask - 1, 1 << half, (1 << half) - 1, 1 << type.bits - 1, type.mask >> 1]
    return [
        choose.choice([choose.choice(edges), choose.getrandbits(choose.randint(1, type.bits))]) for _ in range(count)
    ]


def apply(build, op, a, b):
    operands = [a] if op in ops.INTEGER_UNARY else [a, b]
    return build.produce(op, operands, [a.type] * (1 + (op in ops.WIDE_PRODUCTS)))[-1]


def expected(op, a, b, type):
    return ARITHMETIC[op](a, b, _signed(a, type.bits), _signed(b, type.bits), type.bits) & type.mask


@pytest.mark.parametrize(("type", "half"), [(I64, 32), (I32, 16)], ids=["64-32", "32-16"])
@pytest.mark.parametrize("op", ARITHMETIC)
def test_arithmetic(type, half, op):
    """All samples at once, as the lanes of a vector."""
    numbers = samples(type, 300)
    a, b = tuple(numbers[:150]), tuple(each or 3 for each in numbers[150:])
    function = legalized(
        type.with_lanes(150), lambda build, a, b: apply(build, op, a, b), Target(half, carry_flag=True, lacks=LACKS)
    )
    assert not LACKS & {each.op for each in function.instructions()}
    assert interpret(function, [a, b]) == tuple(expected(op, x, y, type) for x, y in zip(a, b, strict=True))


@pytest.mark.parametrize("op", sorted(ops.DIVISIONS))
def test_division_by_constants(op):
    a, vector = tuple(samples(I32, 100)), I32.with_lanes(100)
    for divisor in (1, 2, 3, 7, 10, 641, 1 << 16, (1 << 31) - 1, 1 << 31, (1 << 32) - 8, (1 << 32) - 1):
        function = legalized(
            vector, lambda build, a, b, by=divisor: build.op(op, a, constant(vector, by)), Target(16, lacks=LACKS)
        )
        assert interpret(function, [a, a]) == tuple(expected(op, x, divisor, I32) for x in a)
        assert len(function.blocks[0].instructions) < 120


@pytest.mark.parametrize("op", ARITHMETIC)
@pytest.mark.parametrize("bits", [5, 8, 24])
def test_odd_widths_are_promoted(op, bits):
    type = I32.as_integer(bits)
    a, b, wide = tuple(samples(type, 60)), tuple(each or 3 for each in samples(type, 61)[1:]), I32.with_lanes(60)

    def make(build, a, b):
        return build.convert(apply(build, op, build.convert(a, type), build.convert(b, type)), I32)

    junk = [tuple(each | 0xA5 << 24 for each in vector) for vector in (a, b)]
    result = interpret(legalized(wide, make, Target(16, lacks=LACKS)), junk)
    assert result == tuple(expected(op, x, y, type) for x, y in zip(a, b, strict=True))


def test_what_the_back_end_splits_itself_stays_whole():
    function = legalized(I64, lambda build, a, b: build.op(Op.ADD, a, b), Target(32, keeps_whole=frozenset({Op.ADD})))
    assert [each.op for each in function.instructions()] == [Op.ADD, Op.RETURN]


def test_wide_memory_and_loops():
    build = Builder()
    function = build.begin("f", [POINTER])
    entry, body = build.block, function.add_block()
    first = build.load(build.symbol(Space.CONSTANT, I64, 8))
    build.jump(body)
    build.at_end(body)
    phi = build.phi(I64, {entry: first})
    doubled = build.op(Op.ADD, phi.result, phi.result)
    phi.blocks.append(body)
    phi.operands.append(doubled)
    build.jump(body, build.compare(Condition.ULT, doubled, constant(I64, 1 << 40)))
    build.store(function.parameters[0], doubled)
    build.ret()
    legalize(function, Target(32, carry_flag=True))
    assert [phi.result.type for phi in body.phis] == [I32, I32]
    memory, data = Memory(), bytearray(8) + (3).to_bytes(8, "little")
    address = memory.allocate("data", data)
    interpret(function, [address], memory, banks={(Space.CONSTANT, 0): address})
    assert int.from_bytes(data[:8], "little") == 3 << 39
