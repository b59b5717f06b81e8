"""Values with operators, so that an expansion reads like the arithmetic that it stands for."""

from dataclasses import dataclass

from relower.ir.builder import Builder
from relower.ir.ops import Condition, Op
from relower.ir.values import Value, constant


@dataclass(frozen=True)
class Term:
    """An integer value. `>>` is the logical shift; a Python number takes the type of the term beside it."""

    builder: Builder
    value: Value

    @property
    def bits(self) -> int:
        return self.value.type.bits

    def like(self, other: "Term | int") -> "Term":
        return other if isinstance(other, Term) else Term(self.builder, constant(self.value.type, other))

    def apply(self, op: Op, *others: "Term | int", **attributes: object) -> "Term":
        operands = [self.value, *(self.like(other).value for other in others)]
        return Term(self.builder, self.builder.produce(op, operands, [self.value.type], attributes)[0])

    def __add__(self, other: "Term | int") -> "Term":
        return self.apply(Op.ADD, other)

    def __sub__(self, other: "Term | int") -> "Term":
        return self.apply(Op.SUB, other)

    def __rsub__(self, other: int) -> "Term":
        return self.like(other) - self

    def __neg__(self) -> "Term":
        return 0 - self

    def __mul__(self, other: "Term | int") -> "Term":
        return self.apply(Op.MUL, other)

    def __and__(self, other: "Term | int") -> "Term":
        return self.apply(Op.AND, other)

    def __or__(self, other: "Term | int") -> "Term":
        return self.apply(Op.OR, other)

    def __xor__(self, other: "Term | int") -> "Term":
        return self.apply(Op.XOR, other)

    def __invert__(self) -> "Term":
        return self ^ -1

    def __lshift__(self, count: "Term | int") -> "Term":
        return self.apply(Op.SHL, count)

    def __rshift__(self, count: "Term | int") -> "Term":
        return self.apply(Op.LSHR, count)

    def ashr(self, count: "Term | int") -> "Term":
        return self.apply(Op.ASHR, count)

    def sign_fill(self) -> "Term":
        """All ones if negative, else zero."""
        return self.ashr(self.bits - 1)

    def negate_where(self, fill: "Term") -> "Term":
        return (self ^ fill) - fill

    def wide_product(self, other: "Term | int", *, signed: bool = False) -> tuple["Term", "Term"]:
        op = Op.SMUL_WIDE if signed else Op.UMUL_WIDE
        low, high = self.builder.produce(op, [self.value, self.like(other).value], [self.value.type] * 2)
        return Term(self.builder, low), Term(self.builder, high)

    def compare(self, condition: Condition, other: "Term | int") -> "Term":
        return Term(self.builder, self.builder.compare(condition, self.value, self.like(other).value))

    def eq(self, other: "Term | int") -> "Term":
        return self.compare(Condition.EQ, other)

    def ne(self, other: "Term | int") -> "Term":
        return self.compare(Condition.NE, other)

    def below(self, other: "Term | int") -> "Term":
        return self.compare(Condition.ULT, other)

    def above(self, other: "Term | int") -> "Term":
        return self.compare(Condition.UGT, other)

    def less(self, other: "Term | int") -> "Term":
        return self.compare(Condition.SLT, other)

    def select(self, if_true: "Term | int", if_false: "Term | int") -> "Term":
        """Of a predicate. At least one choice is a term."""
        typed = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(typed, Term)
        return Term(
            self.builder, self.builder.select(self.value, typed.like(if_true).value, typed.like(if_false).value)
        )

    def cleared_if(self, predicate: "Term") -> "Term":
        return self & predicate.resize(self.bits) - 1

    def resize(self, bits: int, *, signed: bool = False) -> "Term":
        return Term(self.builder, self.builder.convert(self.value, self.value.type.as_integer(bits), signed=signed))

    def halves(self) -> tuple["Term", "Term"]:
        low, high = self.builder.split(self.value)
        return Term(self.builder, low), Term(self.builder, high)

    def merge(self, high: "Term | int") -> "Term":
        return Term(self.builder, self.builder.merge(self.value, self.like(high).value))
