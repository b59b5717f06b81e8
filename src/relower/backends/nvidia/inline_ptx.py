"""Inline PTX that only computes on registers, in a straight line. libdevice holds such code."""

import re
from collections.abc import Sequence

from relower.ir.function import Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I1, I32, I64, Kind, Type
from relower.ir.values import Constant, Value, constant
from relower.legalize.rewriter import Rewriter

_OPERAND = re.compile(r"\{[^}]*\}|[^,\s]+")
_SPECIAL = re.compile(r"%(n?tid\.[xyz]|n?ctaid\.[xyz]|laneid|lanemask_\w\w)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,19}|0x[0-9a-fA-F]{1,16})")
_APPROXIMATE = ("rcp", "rsqrt", "sqrt", "ex2", "lg2", "sin", "cos", "div")
_HALF_CONVERSIONS = {"cvt.f32.f16": (F16, F32), "cvt.rn.f16.f32": (F32, F16), "cvt.rn.f16.f64": (F64, F16)}


def lower_inline_ptx(build: Rewriter, call: Instruction) -> list[Value]:
    reader = _Reader(build, call)
    for statement in re.sub(r"//.*", "", call.attributes["assembly"]).split(";"):
        if statement := statement.lstrip("{} \t\r\n").rstrip():
            reader.run(statement)
    return [reader.read(f"${number}", type) for number, type in enumerate(call.types)]


class _Reader:
    def __init__(self, build: Rewriter, call: Instruction) -> None:
        self.build, self.call = build, call
        self.registers: dict[str, Value] = {}
        self.declared = {f"${number}" for number in range(len(call.results))}  # and so may be written
        self.carry: tuple[bool, Term] | None = None  # whether it is a borrow, and the bit
        inputs = [each for each in call.attributes["constraints"].split(",") if each and each[0] not in "=~"]
        if len(inputs) != len(call.operands) or not all(re.fullmatch(r"[hrlfdn]|\d+", each) for each in inputs):
            raise call.refusal("inline PTX takes only numbers in registers")
        for number, (constraint, value) in enumerate(zip(inputs, call.operands, strict=True), len(call.results)):
            self.registers[f"${constraint if constraint.isdigit() else number}"] = value

    def read(self, text: str, type: Type) -> Value:
        if special := _SPECIAL.fullmatch(text):
            value = self._intrinsic(f"read.ptx.sreg.{special[1].replace('_', '.')}", [], I32)
        elif _NUMBER.fullmatch(text) and type.kind is Kind.INTEGER:
            value = constant(type, int(text, 0))
        elif re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
            value = Constant(I32.as_integer(4 * len(text[2:])), int(text[2:], 16))
        elif text in self.registers:
            value = self.registers[text]
        else:
            raise self.call.refusal(f"{text} is not supported in inline PTX, or has no value yet")
        if value.type.bits != type.bits:
            raise self.call.refusal(f"{text} does not have {type.bits} bits")
        return self.build.bitcast(value, type)

    def run(self, statement: str) -> None:
        if declaration := re.fullmatch(r"\.reg\s*\.\w+\s+([\w$%,\s]+)", statement):
            if self.declared & (names := set(_OPERAND.findall(declaration[1]))):
                raise self.call.refusal("inline PTX may not declare a name twice")
            self.declared |= names
            return
        name, *operands = _OPERAND.findall(statement) or [""]
        targets = _OPERAND.findall(operands[0].strip("{}")) if operands else []
        is_plain = targets and self.declared >= set(targets)
        value = self._compute(name, operands[1:]) if is_plain else None
        if not value or not (len(targets) == 1 or (len(targets) == 2 and name in ("mov.b32", "mov.b64"))):
            raise self.call.refusal(f"`{' '.join(statement.split())}` is not supported in inline PTX")
        whole, half = Term(self.build, value), value.type.bits // 2
        parts = [each.resize(half).value for each in (whole, whole >> half)] if targets[1:] else [value]
        self.registers.update(zip(targets, parts, strict=True))

    def _compute(self, name: str, sources: list[str]) -> Value | None:
        build, (*words, size) = self.build, name.split(".")
        if not re.fullmatch(r"[bsuf](16|32|64)", size):
            return None
        type = Type(Kind.FLOAT if size[0] == "f" else Kind.INTEGER, int(size[1:]))
        match words, sources:
            case ["mov"], [source] if len(parts := _OPERAND.findall(source.strip("{}"))) == 2 and size[0] == "b":
                half = type.as_integer(type.bits // 2)
                low, high = (Term(build, self.read(each, half)).resize(type.bits) for each in parts)
                return (low | high << half.bits).value
            case ["mov"], [source]:
                return self.read(source, type)
            case _, [source] if name in _HALF_CONVERSIONS:
                return build.convert(self.read(source, _HALF_CONVERSIONS[name][0]), _HALF_CONVERSIONS[name][1])
            case ["selp"], [a, b, predicate]:
                return build.select(self.read(predicate, I1), self.read(a, type), self.read(b, type))
            case ["setp", test], [a, b] if condition := _condition(test, size[0]):
                return build.compare(condition, self.read(a, type), self.read(b, type))
            case [op, "approx", *_], _ if op in _APPROXIMATE and len(sources) == 1 + (op == "div") and type != F16:
                operands = [self.read(each, type) for each in sources]
                return self._intrinsic(".".join([*words, "d" if type == F64 else "f"]), operands, type)
            case _ if size in ("u32", "s32"):
                return self._chained(".".join(words), sources, is_signed=size == "s32")
        return None

    def _chained(self, name: str, sources: list[str], *, is_signed: bool) -> Value | None:
        """Sums and products of words, with their carries."""
        found = re.fullmatch(r"(add|sub|mul(?=\.(?:lo|hi)$)|mad(?=c?\.[lh]))(c?)(?:\.(lo|hi))?(\.cc)?", name)
        if not found or len(sources) != 2 + (found[1] == "mad") or (found[3] and found[1] in ("add", "sub")):
            return None
        op, takes_carry, half, gives_carry = found.groups()
        terms = [Term(self.build, self.read(each, I32)) for each in sources]
        if half:
            terms[:2] = [terms[0].wide_product(terms[1], signed=is_signed)[half == "hi"]]
        if takes_carry:
            if not self.carry or self.carry[0] != (op == "sub"):
                return None
            terms.append(self.carry[1])
        total = terms[0].resize(I64.bits)
        for term in terms[1:]:
            total = total.apply(Op.SUB if op == "sub" else Op.ADD, term.resize(I64.bits))
        low, high = total.halves()
        if gives_carry:
            self.carry = op == "sub", high & 1
        return low.value

    def _intrinsic(self, name: str, operands: Sequence[Value], type: Type) -> Value:
        return self.build.produce(Op.CALL, operands, [type], {"callee": f"llvm.nvvm.{name}"})[0]


def _condition(test: str, kind: str) -> Condition | None:
    if not (found := re.fullmatch(r"(eq|ne|lt|le|gt|ge)(u?)", test)) or (found[2] and kind != "f"):
        return None
    if kind == "f":
        return Condition((found[2] or "o") + found[1])
    return Condition(test) if test in ("eq", "ne") else None if kind == "b" else Condition(kind + test)
