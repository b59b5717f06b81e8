"""What the equivalence check knows about each form: what it does, and where its operands are."""

from collections.abc import Hashable

from relower.check.equivalence import pairs, values
from relower.check.equivalence.lookups import is_lookup
from relower.check.faults import NONE
from relower.check.lanes import queue_of
from relower.sass.access import FILES, SET_FILES
from relower.sass.columns import (
    BANK,
    COLUMNS,
    GUARD,
    GUARD_NEGATED,
    OFFSET,
    PT,
    A,
    B,
    U,
)
from relower.sass.forms import UNKNOWN, Form, numbers
from relower.sass.syntax import ZERO, Kind, Trait, Unit

_MOST_OPERANDS = 12
_RENAMED = {"VIMNMX": "IMNMX", "REDG": "RED", "HFMA2.MMA": "HFMA2", "LDCU": "ULDC"}
_CONSTANT_LOADS = ("LDC", "ULDC", "LDCU")
# A scale or inversion is compared with its operand, a reuse flag is timing, and the targets always honour a descriptor.
# `lookups` compares a texture's modifiers and the packing of its arguments.
_UNCOMPARED = ("scale", "reuse", "policy", "scr", "nodep", "~u")
_SCALES = {"": 0, "X4": 2, "X8": 3, "X16": 4}
_PURE_UNITS = (
    Unit.ALU,
    Unit.DUAL,
    Unit.FMA,
    Unit.WIDE,
    Unit.HALF,
    Unit.UNIFORM,
    Unit.UNIFORM_MOVE,
    Unit.TRANSCENDENTAL,
)
_ROLES = {
    "NOP": pairs.NOTHING,
    "LOP3": pairs.LOGIC,
    "ULOP3": pairs.LOGIC,
    "LEPC": pairs.READ_COUNTER,
    "LDGDEPBAR": pairs.COMMIT,
}
_Operand = tuple[int, int, int, int, int]
_ABSENT = (pairs.ABSENT, 0, 0, 0, 0)
_operations: dict[Hashable, int] = {}


def _operands(form: Form) -> dict[int, _Operand]:
    """By column. Where one architecture's form lacks an operand that the other's has, it is listed all the same."""
    if form is UNKNOWN:
        return {}
    described: dict[int, _Operand] = {}
    for column, operand in form.operands.items():
        if operand.kind in FILES:
            file = FILES[operand.kind]
            described[column] = (pairs.NAMED, file, ZERO[operand.kind], form.count(operand), operand.writes)
        elif operand.kind in SET_FILES:
            described[column] = (pairs.SET, SET_FILES[operand.kind], 0, PT, operand.writes)
        else:
            described[column] = (pairs.TARGET if operand.kind is Kind.TARGET else pairs.NUMBER, 0, 0, 1, 0)

    if constant := form.layout.constant:
        described[constant.column] = (pairs.CONSTANT, 0, 0, form.count(constant), 0)
    elif form.mnemonic in _CONSTANT_LOADS:
        described[OFFSET] = (pairs.PLACE, 0, 0 if form.mnemonic == "LDCU" else values.BANK_SIZE, 1, 0)
        described.setdefault(A, _ABSENT)
    elif form.has(Trait.SHARED_ACCESS):
        terms = (B, B) if form.mnemonic == "LDGSTS" else (A, U)
        described[OFFSET] = (pairs.SHARED_OFFSET, *terms, 1, 0)
    elif form.mnemonic == "WARPSYNC" and form.kind(B) is not Kind.REGISTER:
        described[B] = (pairs.LANES if B in form.operands else pairs.ALL_LANES, 0, 0, 1, 0)
    elif form.mnemonic == "LEPC" or (form.has(Trait.INDIRECT) and OFFSET in form.operands):
        described[OFFSET] = (pairs.TARGET, 0, 0, 1, 0)
    return described


def _role(form: Form) -> tuple[int, int]:
    name, said = form.mnemonic, {word for word in form.spellings.values() if word}
    if form.has(Trait.SHARED_ACCESS):
        return pairs.SHARED_ACCESS, _SCALES[form["scale"]]
    if form.has(Trait.INDIRECT) and not form.has(Trait.ABSOLUTE):
        return pairs.COMPUTED_JUMP, 0
    if name in ("MOV", "UMOV", "R2UR") and not said:
        return pairs.MOVE, A if name == "R2UR" else B
    if name == "IMAD":
        return pairs.MULTIPLY_ADD, said <= {"U32", "S32"}
    if name in _CONSTANT_LOADS:
        return pairs.LOAD_CONSTANT, form["size"] in ("32", "64", "128")
    if form["register"] == "SR_SWINHI" and name in ("S2R", "S2UR"):
        return pairs.READ_SPECIAL, 1
    if name == "CS2R" and said == {"32", "SR_CgaSize"}:
        return pairs.READ_SPECIAL, 0
    if name == "SHF" and said == {"L", "U32"}:
        return pairs.SHIFT_LEFT, 0
    if name in ("IADD3", "UIADD3"):
        return (pairs.ADD_CARRY, said == {"X", "!"} and not form["!p"]) if form["x"] else (pairs.ADD, not said)
    if name in ("LDL", "STL") and said <= {"32", "64"} and U not in form.operands:
        return pairs.RELOAD if name == "LDL" else pairs.SPILL, 0
    if name == "BRA" and U in form.operands:
        return pairs.BRANCH_ON_LANES, bool(form["~u"])
    if form["register"] == "SR_VIRTID":
        return pairs.READ_WARP, 0
    if is_lookup(form):
        return pairs.LOOKUP, 0
    if name == "QSPC" and form["space"] == "S":
        return pairs.ASK_IF_SHARED, 0
    return _ROLES.get(name, pairs.PURE if form.unit in _PURE_UNITS else pairs.OTHER), 0


def _describe(form: Form) -> list[int]:
    operands = _operands(form)
    unlisted = (GUARD, GUARD_NEGATED, BANK, OFFSET) if form.layout.constant else (GUARD, GUARD_NEGATED)
    columns = sorted(operands.keys() - unlisted, key=lambda column: (operands[column][pairs.WRITES], column))
    said = frozenset((name, word) for name, word in form.spellings.items() if word and name not in _UNCOMPARED)
    traits = form.layout.traits & (Trait.INDIRECT | Trait.ABSOLUTE)
    key = (_RENAMED.get(form.mnemonic, form.mnemonic), said, tuple(columns), traits)
    head = [_operations.setdefault(key, len(_operations)), *_role(form), bool(queue_of(form))]
    return head + columns + [NONE] * (_MOST_OPERANDS - len(columns))


def _describe_operands(form: Form) -> list[_Operand]:
    operands = _operands(form)
    return [operands.get(column, _ABSENT) for column in range(COLUMNS)]


FORM_TABLE = numbers(_describe)
OPERAND_TABLE = numbers(_describe_operands)
