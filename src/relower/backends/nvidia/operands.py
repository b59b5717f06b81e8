"""The registers of IR values, and steps that take those values as operands."""

import math
import re
from collections.abc import Sequence

from relower.backends.nvidia.code import Chunk, Operand, Register, Step, copy, fresh
from relower.backends.nvidia.natives import Access
from relower.ir.function import defined_by
from relower.ir.ops import Op
from relower.ir.types import F16, F32, I1, Kind, Type
from relower.ir.values import Constant, Value, float_of, uniform_bits
from relower.sass import numerals, syntax

_FIELD = re.compile(r"\{(\d+)(?::(\w))?\}")

Source = Value | Operand


def words(type: Type) -> int:
    return (type.bits + 31) // 32


def register_for(type: Type) -> Register:
    return fresh(words(type), is_predicate=type == I1)


def negated(predicate: Operand) -> Operand:
    if isinstance(predicate, Register):
        return predicate._replace(shape="!{}" if predicate.shape == "{}" else "{}")
    return "!PT" if predicate == "PT" else "PT"


class Emitter:
    def __init__(self) -> None:
        self.chunk = self.outside = Chunk(0)  # where steps go, and where the constants of its loop go
        self.line = ""
        self.homes: dict[Value, Operand] = {}
        self._constants: dict[tuple[Chunk, int, int], Register] = {}

    def emit(self, text: str, results: Sequence[Operand], *sources: Source, access: Access | None = None) -> Step:
        """See `natives` for the fields. An instruction has room for one immediate."""
        takes = {int(number): kind for number, kind in _FIELD.findall(text)}
        operands, has_room = list(results), True
        for source in sources:
            kind = takes.get(len(operands), "")
            if not isinstance(source, Value):
                operands.append(source)
            elif kind == "n" and (number := uniform_bits(source)) is not None:
                operands.append(hex(number))
            elif kind == "v":
                operands.append(self.movable(source))
            elif has_room and (immediate := _immediate(source, kind)):
                operands.append(immediate)
                has_room = False
            else:
                operands.append(self._modified(source) if kind in ("m", "f") else self.operand(source))
        self.chunk.steps.append(Step(_FIELD.sub(r"{\1}", text), operands, len(results), access, self.line))
        return self.chunk.steps[-1]

    def define(self, value: Value) -> Register:
        self.homes[value] = register = register_for(value.type)
        return register

    def define_packed(self, values: Sequence[Value]) -> Register:
        """One vector of registers for all."""
        whole, at = fresh(sum(words(value.type) for value in values)), 0
        for value in values:
            self.homes[value] = whole.part(at, words(value.type))
            at += words(value.type)
        return whole

    def movable(self, value: Value) -> Operand:
        """What a move takes."""
        bits = uniform_bits(value)
        return bits if bits is not None and value.type != I1 else self.operand(value)

    def operand(self, value: Value) -> Operand:
        """A register, which for zero and for the constant predicates is the machine's own."""
        bits = uniform_bits(value)
        if bits is None:
            return self.homes[value]
        if value.type == I1:
            return "PT" if bits else "!PT"
        key = (self.outside, bits, words(value.type))
        if bits and key not in self._constants:
            self._constants[key] = register_for(value.type)
            self.outside.steps.append(copy(self._constants[key], bits))
        return self._constants[key] if bits else 0

    def pack(self, values: Sequence[Value]) -> Register:
        whole, at = fresh(sum(words(value.type) for value in values)), 0
        for value in values:
            self.chunk.steps.append(copy(whole.part(at, words(value.type)), self.movable(value)))
            at += words(value.type)
        return whole

    def _modified(self, value: Value) -> Operand:
        is_negated = is_absolute = False
        while value.type.kind is Kind.FLOAT and (made := defined_by(value, Op.FNEG, Op.FABS)):
            is_negated ^= made.op is Op.FNEG and not is_absolute
            is_absolute |= made.op is Op.FABS
            value = made.operands[0]
        register, shape = self.operand(value), "-" * is_negated + ("|{}|" if is_absolute else "{}")
        return register._replace(shape=shape) if isinstance(register, Register) else shape.format("RZ")


def _immediate(value: Value, kind: str) -> Operand | None:
    bits = uniform_bits(value)
    if not bits or value.type == I1:
        return None
    if kind == "i":
        return bits
    if kind not in ("f", "k") or value.type == F16 or not math.isfinite(float_of(bits, value.type.bits)):
        return None
    if value.type == F32:
        return numerals.write(syntax.Kind.FLOAT, bits, 0)
    return None if bits & 0xFFFFFFFF else numerals.write(syntax.Kind.DOUBLE, bits >> 32, 0)


def constant_last(a: Value, b: Value) -> tuple[Value, Value]:
    return (b, a) if isinstance(a, Constant) else (a, b)
