"""What the equivalence check knows about each form: what it does, and where its operands are."""

from collections.abc import Callable, Hashable
from functools import cache

from relower.check.equivalence import pairs, values
from relower.check.equivalence.lookups import is_lookup
from relower.check.equivalence.pairs import Operand, Operation
from relower.check.faults import NONE
from relower.check.lanes import queue_of
from relower.check.machines import Machine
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
from relower.sass.forms import UNKNOWN, Form, numbers, records
from relower.sass.syntax import ZERO, Kind, Trait, Unit

_RENAMED = {"VIMNMX": "IMNMX", "REDG": "RED", "HFMA2.MMA": "HFMA2", "LDCU": "ULDC", "CREDUX": "REDUX"}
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
_ORDINARY_KINDS = (pairs.NAMED, pairs.SET, pairs.NUMBER)
_ORDINARY_ROLES = (
    *(pairs.PURE, pairs.LOGIC, pairs.MOVE, pairs.MULTIPLY_ADD, pairs.SHIFT_LEFT, pairs.ADD, pairs.ADD_CARRY),
    *(pairs.RELOAD, pairs.SPILL, pairs.OTHER),
)
_ABSENT = Operand()
_operations: dict[Hashable, int] = {}


def _operands(form: Form) -> dict[int, Operand]:
    """By column. Where one architecture's form lacks an operand that the other's has, it is listed all the same."""
    if form is UNKNOWN:
        return {}
    described: dict[int, Operand] = {}
    for column, operand in form.operands.items():
        if operand.kind in FILES:
            file, zero = FILES[operand.kind], ZERO[operand.kind]
            described[column] = Operand(pairs.NAMED, file, zero, words=form.count(operand), writes=operand.writes)
        elif operand.kind in SET_FILES:
            described[column] = Operand(pairs.SET, SET_FILES[operand.kind], words=PT, writes=operand.writes)
        else:
            described[column] = Operand(pairs.TARGET if operand.kind is Kind.TARGET else pairs.NUMBER, words=1)

    if constant := form.layout.constant:
        described[constant.column] = Operand(pairs.CONSTANT, words=form.count(constant))
    elif form.mnemonic in _CONSTANT_LOADS:
        described[OFFSET] = Operand(pairs.PLACE, words=1, wraps_at=0 if form.mnemonic == "LDCU" else values.BANK_SIZE)
        described.setdefault(A, _ABSENT)
    elif form.has(Trait.SHARED_ACCESS):
        described[OFFSET] = Operand(pairs.SHARED_OFFSET, words=1)
    elif form.mnemonic == "WARPSYNC" and form.kind(B) is not Kind.REGISTER:
        described[B] = Operand(pairs.LANES if B in form.operands else pairs.ALL_LANES, words=1)
    elif form.mnemonic == "LEPC" or (form.has(Trait.INDIRECT) and OFFSET in form.operands):
        described[OFFSET] = Operand(pairs.TARGET, words=1)
    return described


def _role(form: Form) -> Operation:
    name, said = form.mnemonic, {word for word in form.spellings.values() if word}
    if form.has(Trait.SHARED_ACCESS):
        first, second = (B, U if form["stage"] else B) if name == "LDGSTS" else (A, U)
        return Operation(pairs.SHARED_ACCESS, shift=_SCALES[form["scale"]], address=first, other_address=second)
    if form.has(Trait.INDIRECT) and not form.has(Trait.ABSOLUTE):
        return Operation(pairs.COMPUTED_JUMP)
    if name in ("MOV", "UMOV", "R2UR") and not said:
        return Operation(pairs.MOVE, copied=A if name == "R2UR" else B)
    if name in ("SEL", "USEL"):
        return Operation(pairs.PURE, is_choice=True)
    if name in ("P2R", "R2P") and not said:
        return Operation(pairs.PACK if name == "P2R" else pairs.UNPACK)
    if name == "IMAD":
        return Operation(pairs.MULTIPLY_ADD, is_plain=said <= {"U32", "S32"})
    if name in _CONSTANT_LOADS:
        return Operation(pairs.LOAD_CONSTANT, is_plain=form["size"] in ("32", "64", "128"))
    if form["register"] == "SR_SWINHI" and name in ("S2R", "S2UR"):
        return Operation(pairs.READ_WINDOW)
    if name == "CS2R" and said == {"32", "SR_CgaSize"}:
        return Operation(pairs.READ_CLUSTER_SIZE)
    if name == "SHF" and said == {"L", "U32"}:
        return Operation(pairs.SHIFT_LEFT)
    if name in ("IADD3", "UIADD3") and form["x"]:
        return Operation(pairs.ADD_CARRY, is_plain=said == {"X", "!"} and not form["!p"])  # it takes one carry
    if name in ("IADD3", "UIADD3"):
        return Operation(pairs.ADD, is_plain=not said)
    if name in ("LDL", "STL") and said <= {"32", "64"} and U not in form.operands:
        return Operation(pairs.RELOAD if name == "LDL" else pairs.SPILL)
    if name == "BRA" and U in form.operands:
        return Operation(pairs.BRANCH_ON_LANES, is_inverted=bool(form["~u"]))
    if form["register"] == "SR_VIRTID":
        return Operation(pairs.READ_WARP)
    if is_lookup(form):
        return Operation(pairs.LOOKUP)
    if name == "QSPC" and form["space"] == "S":
        return Operation(pairs.ASK_IF_SHARED)
    return Operation(_ROLES.get(name, pairs.PURE if form.unit in _PURE_UNITS else pairs.OTHER))


def _columns(form: Form) -> list[int]:
    operands = _operands(form)
    unlisted = (GUARD, GUARD_NEGATED, BANK, OFFSET) if form.layout.constant else (GUARD, GUARD_NEGATED)
    columns = sorted(operands.keys() - unlisted, key=lambda column: (operands[column].writes, column))
    return columns + [NONE] * (pairs.MOST_OPERANDS - len(columns))


@cache
def _operation(form: Form) -> Operation:
    said = frozenset((name, word) for name, word in form.spellings.items() if word and name not in _UNCOMPARED)
    traits = form.layout.traits & (Trait.INDIRECT | Trait.ABSOLUTE)
    key = (_RENAMED.get(form.mnemonic, form.mnemonic), said, tuple(_columns(form)), traits)
    operation, operands = _role(form), _operands(form)
    is_ordinary = operation.role in _ORDINARY_ROLES and all(each.kind in _ORDINARY_KINDS for each in operands.values())
    shape = _operations.setdefault((key, frozenset(operands.items())), len(_operations) + 1) * is_ordinary
    return operation._replace(number=_operations.setdefault(key, len(_operations) + 1), shape=shape)


def _describe_operands(form: Form) -> list[Operand]:
    operands = _operands(form)
    return [operands.get(column, _ABSENT) for column in range(COLUMNS)]


@cache
def operations(machine: Machine) -> Callable[[], pairs.Forms]:
    return records(Operation, lambda form: _operation(form)._replace(may_signal=bool(queue_of(machine, form))))


COLUMN_TABLE = numbers(_columns)
OPERAND_TABLE = records(Operand, _describe_operands)
