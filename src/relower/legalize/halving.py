"""Turn an integer operation into operations on its halves. The same rules take 64 bits to 32 and 32 to 16."""

from collections.abc import Callable
from dataclasses import dataclass

from relower.ir import ops
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import FLAGS, I64, Kind
from relower.ir.values import Constant, Symbol, uniform_bits
from relower.legalize.expansions import expand
from relower.legalize.rewriter import Replacement, Rewriter, retype_phis, rewrite
from relower.legalize.shifts import Pair, shift_halves
from relower.legalize.target import Target

_LANE_MOVES = (Op.SHUFFLE, Op.ROTATE)


def halve(function: Function, bits: int, target: Target) -> None:
    """Leave no operation on `bits` bits but the splits of parameters and the merges of results."""

    def is_wide(instruction: Instruction) -> bool:
        if not target.runs(instruction) or instruction.op in target.keeps_whole:
            return False
        types = (value.type for value in (*instruction.operands, *instruction.results))
        return any(t.kind is Kind.INTEGER and t.bits == bits and (t.lanes or not target.vectors_only) for t in types)

    def rule(build: Rewriter, instruction: Instruction) -> Replacement:
        if not is_wide(instruction):
            return None
        if any(value.type.kind is Kind.FLAGS for value in (*instruction.operands, *instruction.results)):
            raise instruction.refusal(f"flags are supported only on {target.bits} bits")
        return _Halver(build, instruction, bits // 2, target if bits // 2 == target.bits else Target(bits // 2)).apply()

    retype_phis(function, is_wide, lambda build, value: build.split(value), lambda build, parts, _: build.merge(*parts))
    rewrite(function, rule)


@dataclass
class _Halver:
    build: Rewriter
    instruction: Instruction
    half: int
    target: Target  # what can be done on a half

    def apply(self) -> Replacement:
        op, terms = self.instruction.op, self.build.terms(self.instruction)
        if op in ops.LOADS | ops.STORES:
            return self._access()
        if op is Op.ICMP:
            return self._compare(self.instruction.attributes["condition"], terms[0].halves(), terms[1].halves())
        if op is Op.TRUNC:
            return terms[0].halves()[0].resize(self.instruction.result.type.bits)
        if op is Op.SUM:
            return self._sum(*terms[0].halves())
        if op is Op.UMUL_WIDE:
            return self._wide_product(*terms)
        halves = self._halves(op, terms)
        return halves[0].merge(halves[1]) if halves else expand(self.build, self.instruction)

    def _halves(self, op: Op, terms: list[Term]) -> Pair | None:
        match op, terms:
            case Op.ADD | Op.SUB, [a, b]:
                return self._add(op, a.halves(), b.halves())
            case Op.MUL, [a, b]:
                return self._multiply(a.halves(), b.halves())
            case _, [value, count] if op in ops.SHIFTS:
                return shift_halves(op, value.halves(), count.halves()[0], self.target)
            case Op.ZEXT | Op.SEXT, [value]:
                low = value.resize(self.half, signed=op is Op.SEXT)
                return low, low.sign_fill() if op is Op.SEXT else low.like(0)
            case Op.CTPOP | Op.CTLZ | Op.CTTZ, [value]:
                return self._count(op, *value.halves())
            case Op.SELECT, [predicate, a, b]:
                return _each(predicate.select, a.halves(), b.halves())
            case _, [a, b] if op in ops.BITWISE:
                return _each(lambda x, y: x.apply(op, y), a.halves(), b.halves())
            case Op.SPLAT, [scalar]:
                lanes, parts = self.instruction.result.type.lanes, (scalar, scalar >> self.half)
                return _each(
                    lambda part: Term(self.build, self.build.splat(part.resize(self.half).value, lanes)), parts
                )
            case _ if op in _LANE_MOVES:
                return _each(self._same_on_half, *(term.halves() for term in terms))
        return None

    def _same_on_half(self, *operands: Term) -> Term:
        type, attributes = self.instruction.result.type.as_integer(self.half), self.instruction.attributes
        return Term(
            self.build, self.build.op(self.instruction.op, *(x.value for x in operands), type=type, **attributes)
        )

    def _add(self, op: Op, a: Pair, b: Pair) -> Pair:
        if uniform_bits(b[0].value) == 0 or (op is Op.ADD and uniform_bits(a[0].value) == 0):
            return a[0].apply(op, b[0]), a[1].apply(op, b[1])
        if self.target.carry_flag:
            type = a[0].value.type
            low, flags = self.build.produce(op, [a[0].value, b[0].value], [type, FLAGS.with_lanes(type.lanes)])
            return Term(self.build, low), a[1].apply(op, b[1], Term(self.build, flags))
        total = a[0].apply(op, b[0])
        carry = total.below(a[0]) if op is Op.ADD else a[0].below(b[0])
        return total, a[1].apply(op, b[1]).apply(op, carry.resize(self.half))

    def _multiply(self, a: Pair, b: Pair) -> Pair:
        if _is_sign_extended(a) and _is_sign_extended(b):
            return a[0].wide_product(b[0], signed=True)
        low, high = a[0].wide_product(b[0])
        return low, high + a[0] * b[1] + a[1] * b[0]

    def _wide_product(self, a: Term, b: Term) -> Pair:
        """Schoolbook. No sum overflows, since (2^h - 1)^2 + 2 (2^h - 1) fits in two halves."""

        def product(x: Term, y: Term) -> Term:
            low, high = x.wide_product(y)
            return low.merge(high)

        (a0, a1), (b0, b1) = a.halves(), b.halves()
        first, carried = a0.wide_product(b0)
        inner, inner_carry = (product(a1, b0) + carried.merge(0)).halves()
        second, outer_carry = (product(a0, b1) + inner.merge(0)).halves()
        return first.merge(second), product(a1, b1) + inner_carry.merge(0) + outer_carry.merge(0)

    def _compare(self, condition: Condition, a: Pair, b: Pair) -> Term:
        if self.target.compare_with_flags:
            flags = self.build.compare(Condition.ULT, a[0].value, b[0].value, type=FLAGS)
            type = flags.type.as_integer(1)
            return Term(
                self.build, self.build.op(Op.ICMP, a[1].value, b[1].value, flags, type=type, condition=condition)
            )
        if condition in (Condition.EQ, Condition.NE):
            return (a[0] ^ b[0] | a[1] ^ b[1]).compare(condition, 0)
        # Where the low half of b is the extreme, as in a test of the sign, the high halves decide alone.
        if uniform_bits(b[0].value) == (0 if condition.relation in ("lt", "ge") else b[0].value.type.mask):
            return a[1].compare(condition, b[1])
        strictly, unsigned = Condition(condition[:2] + "t"), Condition("u" + condition.relation)
        return a[1].compare(strictly, b[1]) | a[1].eq(b[1]) & a[0].compare(unsigned, b[0])

    def _count(self, op: Op, low: Term, high: Term) -> Pair:
        first, second = (high, low) if op is Op.CTLZ else (low, high)
        more = second.apply(op) if op is Op.CTPOP else first.eq(0).select(second.apply(op), 0)
        return first.apply(op) + more, low.like(0)

    def _sum(self, low: Term, high: Term) -> Term:
        def total(vector: Term, signed: bool) -> Term:
            return Term(self.build, self.build.op(Op.SUM, vector.value, type=I64, signed=signed))

        if self.instruction.attributes["signed"] and _is_sign_extended((low, high)):
            return total(low, True)
        lows, highs = total(low, False), total(high, self.instruction.attributes["signed"])
        return lows + (highs << self.half)

    def _access(self) -> Replacement:
        instruction, size = self.instruction, self.half // 8
        place, *rest = instruction.operands
        loads = instruction.op in ops.LOADS
        type = instruction.result.type if loads else rest[0].type
        if type.kind is not Kind.INTEGER or type.bits != 2 * self.half:
            return None  # only an offset is wide
        places = self.build.split(place) if isinstance(place, Symbol) else (place, self.build.offset(place, size))
        attributes = {"pitch": 2 * size} | instruction.attributes if type.lanes else {}
        if loads:
            half = [type.as_integer(self.half)]
            return self.build.merge(
                *(self.build.produce(instruction.op, [at, *rest], half, attributes)[0] for at in places)
            )
        for at, part in zip(places, self.build.split(rest[0]), strict=True):
            self.build.produce(instruction.op, [at, part, *rest[1:]], [], attributes)
        return []


def _each(function: Callable[..., Term], *pairs: Pair) -> Pair:
    low, high = map(function, *pairs)
    return low, high


def _is_sign_extended(value: Pair) -> bool:
    low, high = value
    if isinstance(low.value, Constant):
        return low.sign_fill().value == high.value
    fill = defined_by(high.value, Op.ASHR)
    return fill is not None and fill.operands[0] == low.value and uniform_bits(fill.operands[1]) == low.bits - 1
