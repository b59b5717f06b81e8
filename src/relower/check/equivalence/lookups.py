"""A texture or surface instruction of the source, and the copies and the loop that a port puts around it."""

from typing import NamedTuple

import numpy as np

from relower.check import graph
from relower.check.program import Program
from relower.sass.columns import (
    FIRST_UNIFORM,
    FORM,
    GUARD,
    GUARD_NEGATED,
    INSTRUCTION_BYTES,
    NO_SIGNAL,
    PT,
    PU,
    READ_SIGNAL,
    RZ,
    WRITE_SIGNAL,
    A,
    B,
    C,
    D,
    E,
    U,
)
from relower.sass.forms import FORMS, Form
from relower.sass.syntax import Kind
from relower.sass.table.texture import HANDLE, SURFACES, TEXTURES, packing
from relower.sass.text import show

_LEFT_TO_VALUES = ("NOP", "LDC", "LDCU", "ULDC", "UMOV", "S2UR", "LDL", "STL", "IADD3")
_UNCOMPARED = ("scr", "b", "nodep")  # where the arguments are, and a hint
_KEPT_BY_CALLEES = range(36, 40)
_BEFORE, _AFTER = 3, 2  # instructions of a loop, on each side of its lookup


class Lookup(NamedTuple):
    first: int
    last: int
    stand_in: list[int]


def is_lookup(form: Form) -> bool:
    return form.mnemonic in TEXTURES + SURFACES


def find_lookup(old: list[int], ported: Program, start: int, end: int) -> Lookup | None:
    """The next lookup, if it asks the same of the same object."""
    at = next((at for at in range(start, end) if is_lookup(_form(ported, at))), None)
    if at is None or not _is_same_operation(old, ported.rows[at].tolist()):
        return None
    is_shared = FORMS[old[FORM]].layout.constant is not None
    core = [at] if is_shared else _loop_around(ported, at, start, end)
    if not core:
        return None
    first = next(
        (each for each in range(start, core[0]) if _form(ported, each).mnemonic not in _LEFT_TO_VALUES), core[0]
    )
    copies = _copies(old, ported, first, core[0])
    joins = [each for each in range(first + 1, core[-1] + 1) if ported.flow.nodes[each, graph.KIND] & graph.JOIN]
    if copies is None or joins != core[1:2] or not _has_clear_high_word(ported, at):
        return None

    row, wanted = ported.rows[at].tolist(), _arguments(old)
    given = _arguments(row)
    if not is_shared:
        given[HANDLE] = ported.rows.item(core[1], A)
        wanted.setdefault(HANDLE, old[E])
    if {name: copies.get(register, register) for name, register in given.items()} != wanted:
        return None
    if not is_shared:
        return Lookup(first, core[-1], old) if _serves_every_thread_once(old, ported, core) else None
    if row[GUARD : GUARD_NEGATED + 1] != old[GUARD : GUARD_NEGATED + 1]:
        return None
    row[A], row[B] = old[A], old[B]  # the value analysis proves that U holds the constant
    return Lookup(first, at, row)


def _form(program: Program, at: int) -> Form:
    return FORMS[program.forms.item(at)]


def _is_same_operation(old: list[int], new: list[int]) -> bool:
    def operation(row: list[int]) -> object:
        form = FORMS[row[FORM]]
        said = {name: word for name, word in form.spellings.items() if word and name not in _UNCOMPARED}
        return form.mnemonic, said, [row[column] for column in (D, C, PU) if column in form.operands]

    keeps_signals = all(old[side] in (new[side], NO_SIGNAL) for side in (WRITE_SIGNAL, READ_SIGNAL))
    return keeps_signals and operation(old) == operation(new)


def _arguments(row: list[int]) -> dict[str, int]:
    form = FORMS[row[FORM]]
    return {
        name: RZ if row[column] == RZ else row[column] + word
        for column, names in packing(form.mnemonic, form.spellings).items()
        for word, name in enumerate(names)
    }


def _copies(old: list[int], ported: Program, first: int, end: int) -> dict[int, int] | None:
    """For each register that these rows write, the one whose value at their start it holds."""
    copies: dict[int, int] = {}
    for row in ported.rows[first:end].tolist():
        form = FORMS[row[FORM]]
        if form.mnemonic in ("NOP", "STL"):
            continue
        is_copy = form.mnemonic == "MOV" and form.kind(B) is Kind.REGISTER and not any(form.spellings.values())
        if not is_copy or row[D] == RZ or row[GUARD : GUARD_NEGATED + 1] != old[GUARD : GUARD_NEGATED + 1]:
            return None
        copies[row[D]] = copies.get(row[B], row[B])
    return copies


def _loop_around(ported: Program, at: int, start: int, end: int) -> list[int] | None:
    def nearest(places: range, count: int) -> list[int]:
        working = (each for each in places if _form(ported, each).mnemonic != "NOP")
        return [each for each, _ in zip(working, range(count), strict=False)]

    core = [*reversed(nearest(range(at - 1, start - 1, -1), _BEFORE)), at, *nearest(range(at + 1, end), _AFTER)]
    return core if len(core) == _BEFORE + 1 + _AFTER else None


def _serves_every_thread_once(old: list[int], ported: Program, core: list[int]) -> bool:
    """Each round takes the waiting threads whose handle is that of the first of them."""
    rows, (head, at) = ported.rows[core].tolist(), (core[1], core[_BEFORE])
    waiting, served, shared = rows[0][PU], rows[1][PU], ported.rows.item(at, U)
    guard = "PT" if old[GUARD] == PT else f"P{old[GUARD]}"
    expected = [
        f"PLOP3.LUT P{waiting}, PT, {guard}, PT, PT, {'0x8' if old[GUARD_NEGATED] else '0x80'}, 0x0",
        f"@P{waiting} R2UR P{served}, UR{shared}, R{rows[1][A]}",
        f"PLOP3.LUT P{served}, PT, P{waiting}, !P{served}, PT, 0x80, 0x0",
        f"@P{served} {show(rows[_BEFORE]).partition(' ')[2]}",
        f"PLOP3.LUT P{waiting}, PT, P{waiting}, !P{served}, PT, 0x80, 0x0",
        f"@P{waiting} BRA.U.ANY {head * INSTRUCTION_BYTES:#x}",
    ]
    if [show(row, place * INSTRUCTION_BYTES) for place, row in zip(core, rows, strict=True)] != expected:
        return False
    resident = old[PU] if PU in FORMS[old[FORM]].operands else PT
    is_entered_once = np.count_nonzero(ported.flow.edges == head) == 1
    # Other paths of the warp see the register change, so nothing but such loops may use it.
    users = (_form(ported, each) for each in _users(ported, at, shared))
    is_private = all(is_lookup(form) or form.mnemonic == "R2UR" for form in users)
    return len({waiting, served, resident}) == 3 and is_entered_once and is_private


def _has_clear_high_word(ported: Program, at: int) -> bool:
    form, high = _form(ported, at), ported.rows.item(at, U) + 1
    return form.count(form.operands[U]) == 1 or is_set_at_entry(ported, at, high, f"UMOV UR{high}, URZ")


def is_set_at_entry(ported: Program, at: int, uniform: int, setting: str) -> bool:
    """It is set before the function's first branch, never written again, and survives any call out."""
    first, end = _function_around(ported, at)
    forms = {each: _form(ported, each) for each in _users(ported, at, uniform)}
    others = [each for each, form in forms.items() if not is_lookup(form) and form.mnemonic != "LDGSTS"]
    if len(others) != 1 or others[0] > at or show(ported.rows[others[0]]) != setting:
        return False
    kinds = ported.flow.nodes[first:end, graph.KIND]
    is_at_entry = not ((kinds[: others[0] - first + 1] & graph.BRANCHES).any())
    return is_at_entry and (uniform in _KEPT_BY_CALLEES or not (kinds & graph.LEAVES).any())


def _function_around(program: Program, at: int) -> list[int]:
    owner = program.owners(np.array([at])).item()
    bounds: list[int] = program.starts[owner : owner + 2].tolist()
    return bounds


def _users(program: Program, at: int, uniform: int) -> list[int]:
    """The instructions of the function that read or write a uniform register."""
    listed = program.accesses
    first, end = listed.starts[_function_around(program, at)]
    accesses = first + np.flatnonzero(listed.registers[first:end] == FIRST_UNIFORM + uniform)
    users: list[int] = (np.searchsorted(listed.starts, accesses, side="right") - 1).tolist()
    return users
