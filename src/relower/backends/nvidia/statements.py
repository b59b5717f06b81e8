"""One statement of inline PTX, as the function that lowers it sees it, and the registers that it names."""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

from relower.errors import Refused
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F32, F64, I1, I32, POINTER, Kind, Type
from relower.ir.values import Constant, Value, constant, float_of

_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|[^,]+")
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0b[01]{1,64}))U?")
_DECIMAL = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")
_FLOAT_BITS = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")


def listed(text: str) -> list[str]:
    """What commas part, outside brackets."""
    return [each.strip() for each in _OPERAND.findall(re.sub(r"\s+", "", text))]


def members(operand: str) -> list[str]:
    """Of a vector in braces. Anything else is its own one member."""
    return listed(operand[1:-1]) if operand.startswith("{") else [operand]


def type_of(name: str) -> Type:
    """Halves and bfloats, alone or in pairs, are held as integers."""
    if name in ("pred", "f32", "f64"):
        return {"pred": I1, "f32": F32, "f64": F64}[name]
    return I32 if name.endswith("x2") else I32.as_integer(int(name.lstrip("bsuf")))


@dataclass
class Slot:
    bits: int
    value: Value | None = None
    is_number: bool = False  # an immediate, which takes any width


@dataclass
class Registers:
    """Those of one piece of inline PTX."""

    slots: ChainMap[str, Slot]
    carry: tuple[bool, Term] | None = None  # whether it is a borrow, and the bit


@dataclass
class Statement:
    build: Builder
    call: Instruction
    registers: Registers
    text: str
    operands: list[str]
    is_guarded: bool

    def refusal(self) -> Refused:
        return self.call.refusal(f"`{self.text}` is not supported in inline PTX")

    def need(self, count: int) -> None:
        if len(self.operands) != count:
            raise self.refusal()

    def has_effect(self) -> None:
        """A guard is a choice between results, so it cannot hold back anything else."""
        if self.is_guarded:
            raise self.refusal()

    def sources(self, *types: Type) -> list[Value]:
        """All operands but the first."""
        self.need(1 + len(types))
        return [self.read(text, type) for text, type in zip(self.operands[1:], types, strict=True)]

    def terms(self, *types: Type) -> list[Term]:
        return [Term(self.build, each) for each in self.sources(*types)]

    def read(self, text: str, type: Type, *, may_be_wider: bool = False) -> Value:
        build = self.build
        if text.startswith("!") and type == I1:
            return (~Term(build, self.read(text[1:], type))).value
        if slot := self.registers.slots.get(text):
            if slot.value is None:
                raise self.call.refusal(f"{text} has no value yet")
            value = slot.value
            if slot.is_number and value.type.kind is Kind.INTEGER:
                value = build.convert(value, type.as_integer(), signed=True)
        elif text.startswith("%"):
            name = text[1:].replace("lanemask_", "lanemask.")
            (value,) = self.intrinsic(
                f"read.ptx.sreg.{name}", [], I32.as_integer(64 if name in ("clock64", "globaltimer") else 32)
            )
        else:
            value = self._literal(text, type)
        if may_be_wider and value.type.bits > type.bits:
            value = build.convert(build.bitcast(value, value.type.as_integer()), type.as_integer())
        if value.type.bits != type.bits:
            raise self.call.refusal(f"{text} does not have {type.bits} bits")
        return build.bitcast(value, type)

    def _literal(self, text: str, type: Type) -> Value:
        if (integer := _INTEGER.fullmatch(text)) and type.kind is not Kind.FLOAT:
            return constant(type, int(integer[1], 0))
        if _DECIMAL.fullmatch(text) and type.kind is Kind.FLOAT:
            return constant(type, float(text))
        if not _FLOAT_BITS.fullmatch(text):
            raise self.call.refusal(f"{text} is not supported in inline PTX")
        bits, width = int(text[2:], 16), 4 * len(text[2:])
        if type.kind is Kind.FLOAT and type.bits != width:
            return constant(type, float_of(bits, width))
        return Constant(I32.as_integer(width), bits)

    def bracketed(self, at: int) -> list[str]:
        if not self.operands[at].startswith("["):
            raise self.refusal()
        return listed(self.operands[at][1:-1])

    def address(self, at: int, type: Type = POINTER) -> tuple[Value, int]:
        """A register, and the number that is added to it."""
        base, _, offset = ",".join(self.bracketed(at)).partition("+")
        if not (number := _INTEGER.fullmatch(offset or "0")):
            raise self.refusal()
        return self.read(base, type, may_be_wider=True), int(number[1], 0)

    def widened(self, value: Value, target: str, *, signed: bool) -> Value:
        """A load or a conversion may fill a register that is wider than its type."""
        slot = self.registers.slots.get(target)
        if not slot or slot.bits <= value.type.bits or value.type.kind is not Kind.INTEGER:
            return value
        return self.build.convert(value, I32.as_integer(slot.bits), signed=signed)

    def intrinsic(self, name: str, operands: Sequence[Value], *types: Type) -> tuple[Value, ...]:
        return self.build.produce(Op.CALL, operands, types, {"callee": f"llvm.nvvm.{name}"})
