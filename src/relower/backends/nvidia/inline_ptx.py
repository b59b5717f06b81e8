"""Inline PTX that runs in a straight line, as CUDA's headers, CUB and libdevice hold it."""

import re
from collections import ChainMap

from relower.backends.nvidia.ptx_effects import EFFECTS
from relower.backends.nvidia.ptx_floats import FLOATS
from relower.backends.nvidia.ptx_integers import INTEGERS
from relower.backends.nvidia.statements import Registers, Slot, Statement, listed, members, type_of
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.types import I1, I32, Type
from relower.ir.values import Value, constant
from relower.legalize.rewriter import values_of

_BITS = {"b": 1, "c": 8, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}  # by constraint
_PIECE = re.compile(r"\s*([{}]|[^;{}][^;]*|;)")
_DECLARATION = re.compile(r"\.reg\s*\.(pred|[bsuf](?:8|16|32|64)|b?f16x2|bf16)\s+([\w$%,\s]+)")
_STATEMENT = re.compile(r"(?:@(!?[\w$%]+)\s+)?([\w.]+(?:::[\w.]+)*)(.*)", re.DOTALL)


def lower_inline_ptx(build: Builder, call: Instruction) -> list[Value]:
    text = re.sub(r"//[^\n]*|/\*.*?\*/", " ", call.attributes["assembly"], flags=re.DOTALL)
    registers = Registers(ChainMap(_arguments(build, call)))
    for piece in _PIECE.findall(re.sub(r"\$\{(\d+)\}", r"$\1", text).strip()):
        if piece == "{":
            registers.slots = registers.slots.new_child()
        elif piece == "}" and registers.slots.maps[1:]:
            registers.slots = registers.slots.parents
        elif declaration := _DECLARATION.fullmatch(piece):
            registers.slots.update({name: Slot(type_of(declaration[1]).bits) for name in listed(declaration[2])})
        elif piece != ";":
            _run(build, call, registers, " ".join(piece.split()))
    # An output that nothing wrote is undefined.
    outputs = (registers.slots[f"${number}"].value for number in range(len(call.results)))
    return [_resized(build, value or constant(I32, 0), type) for value, type in zip(outputs, call.types, strict=True)]


def _resized(build: Builder, value: Value, to: Type) -> Value:
    if value.type.bits != to.bits:
        value = build.convert(build.bitcast(value, value.type.as_integer()), to.as_integer())
    return build.bitcast(value, to)


def _arguments(build: Builder, call: Instruction) -> dict[str, Slot]:
    constraints = [each.lstrip("=&") for each in call.attributes["constraints"].split(",") if each[:1] not in "~"]
    outputs, inputs = constraints[: len(call.results)], constraints[len(call.results) :]
    allowed = {*_BITS, "n", "i", *map(str, range(len(outputs)))}
    if len(inputs) != len(call.operands) or not (set(outputs) <= _BITS.keys() and set(inputs) <= allowed):
        raise call.refusal("inline PTX takes only numbers in registers")
    slots = {f"${number}": Slot(_BITS[letter]) for number, letter in enumerate(outputs)}
    for number, (letter, value) in enumerate(zip(inputs, call.operands, strict=True), len(outputs)):
        slot = slots[f"${letter}"] if letter.isdigit() else Slot(_BITS.get(letter, 0), is_number=letter not in _BITS)
        is_kept = slot.is_number or slot.bits == value.type.bits
        slot.value = value if is_kept else _resized(build, value, I32.as_integer(slot.bits))
        slots[f"${number}"] = slot
    return slots


def _run(build: Builder, call: Instruction, registers: Registers, text: str) -> None:
    found = _STATEMENT.fullmatch(text)
    guard, name, rest = found.groups("") if found else ("", "", "")
    statement = Statement(build, call, registers, text, listed(rest), is_guarded=bool(guard))
    handler, groups = next((each for kind in (INTEGERS, FLOATS, EFFECTS) for each in kind.matching(name)), (None, ()))
    predicate = statement.read(guard, I1) if guard else None
    if not handler or (results := handler(statement, *groups)) is None:
        raise statement.refusal()
    if not (values := values_of(results)):
        return
    targets = [name for each in statement.operands[0].split("|") for name in members(each)]
    if len(targets) != len(values):
        raise statement.refusal()
    for target, value in zip(targets, values, strict=True):
        if target == "_":
            continue
        if not (slot := registers.slots.get(target)) or slot.bits != value.type.bits:
            raise call.refusal(f"{target} is not a register of {value.type.bits} bits")
        if predicate and slot.value:
            value = build.select(predicate, value, build.bitcast(slot.value, value.type))
        slot.value = value
