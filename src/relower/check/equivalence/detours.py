"""An access whose address a port computes in scratch, just before it."""

from functools import cache

import numpy as np

from relower.arch.isa import ISA_8X
from relower.check import graph
from relower.check.equivalence.lookups import Lookup, is_set_at_entry
from relower.check.machines import Machine
from relower.check.program import Program
from relower.sass.access import ports
from relower.sass.columns import (
    FORM,
    GUARD,
    GUARD_NEGATED,
    NO_SIGNAL,
    OFFSET,
    PT,
    PU,
    READ_SIGNAL,
    RZ,
    WRITE_SIGNAL,
    A,
    B,
    D,
    Mask,
    U,
)
from relower.sass.forms import FORMS, Form, PerForm, flags, numbers
from relower.sass.syntax import Kind
from relower.sass.text import show

_GENERIC = ("LD", "ST", "ATOM")
_IS_GENERIC = flags(lambda form: form.mnemonic in _GENERIC)
_ALWAYS = -1


def _reach(machine: Machine, form: Form) -> int:
    """The size of the offsets that the target's form takes, if the source's takes more."""
    if form["stage"]:
        return _ALWAYS
    is_atomic = form.isa is ISA_8X and form.mnemonic in ("ATOM", "ATOMG") and U in form.operands
    ported = form.counterpart(machine.isa, spellings={"policy": ""}) if is_atomic else None
    return ported.operands[OFFSET].field.bounds[1] if ported else 0


@cache
def _reaches(machine: Machine) -> PerForm[np.int32]:
    return numbers(lambda form: _reach(machine, form))


@cache
def _has_reach(machine: Machine) -> PerForm[np.bool_]:
    return flags(lambda form: _reach(machine, form))


def need_detours(source: Program, machine: Machine, *, is_unshifted: bool) -> Mask:
    needed = np.zeros(len(source.rows), np.bool_)
    if is_unshifted:
        needed[source.having(_IS_GENERIC)] = True
    if len(at := source.having(_has_reach(machine))):
        offsets, reaches = source.rows[at, OFFSET], _reaches(machine)()[source.forms[at]]
        needed[at] |= (offsets >= reaches) | (offsets < -reaches)
    return needed


def find_detour(old: list[int], ported: Program, start: int, end: int, *, is_unshifted: bool) -> Lookup | None:
    """The next such access, if the rows before it are the known ones. Its stand-in has the address that they read."""
    form = FORMS[old[FORM]]
    at = next((at for at in range(start, end) if FORMS[ported.forms.item(at)].mnemonic == form.mnemonic), None)
    if at is None:
        return None
    row = ported.rows[at].tolist()
    stand_in, scratch = list(row), row[B if form["stage"] else A]
    if form["stage"]:
        lines = [f"IADD3 R{scratch}, PT, PT, {_name(old[B])}, UR{old[U]}, RZ"]
        stand_in[FORM], stand_in[B], stand_in[U] = old[FORM], old[B], old[U]
        if not _is_plain_copy(form, row, ported, at):
            return None
    elif is_unshifted and form.mnemonic in _GENERIC:
        asking = next((each for each in range(at, start - 1, -1) if FORMS[ported.forms[each]].mnemonic == "QSPC"), at)
        answer, offset = ported.rows.item(asking, PU), f"+{old[OFFSET]:#x}" * bool(old[OFFSET])
        lines = [
            f"QSPC.E.S P{answer}, RZ, [R{old[A]}{offset}]",
            f"SEL R{scratch}, RZ, {ported.machine.shared_base:#x}, !P{answer}",
            f"IMAD.WIDE.U32 R{scratch}, R{scratch}, 0x1, R{old[A]}",
        ]
        stand_in[A] = old[A]
        if form["uniform"] or answer == old[GUARD]:
            return None
    else:
        lines = [f"MOV R{scratch}, {old[OFFSET] % 2**32:#x}", f"IMAD.WIDE R{scratch}, R{scratch}, 0x1, {_name(old[A])}"]
        stand_in[A], stand_in[OFFSET] = old[A], old[OFFSET] + row[OFFSET]

    core = [each for each in range(start, at) if FORMS[ported.forms.item(each)].mnemonic != "NOP"][-len(lines) :]
    guard = f"@{'!' * old[GUARD_NEGATED]}P{old[GUARD]} " * (old[GUARD] != PT)
    if [_text(ported, each) for each in core] != [_plain(guard + line) for line in lines]:
        return None
    is_entered = (ported.flow.nodes[core[0] + 1 : at + 1, graph.KIND] & graph.JOIN).any()
    spoilt = {scratch} if form["stage"] else {scratch, scratch + 1}
    is_same = _effects(old) == _effects(stand_in) and all(
        old[side] in (row[side], NO_SIGNAL) for side in (WRITE_SIGNAL, READ_SIGNAL)
    )
    return Lookup(core[0], at, stand_in) if is_same and not is_entered and not spoilt & _registers_read(old) else None


def _is_plain_copy(old: Form, row: list[int], ported: Program, at: int) -> bool:
    """With the default descriptor in place of the source's, which holds only a hint."""
    said = [{name: word for name, word in each.spellings.items() if word} for each in (old, FORMS[row[FORM]])]
    place = ported.machine.target.bank0["global descriptor"]
    load = f"{ported.machine.isa.uniform_load}.64 UR{row[U]}, c[0x0][{place:#x}]"
    has_descriptor = all(is_set_at_entry(ported, at, row[U] + word, load) for word in range(2))
    return has_descriptor and said[0] == said[1] | {"stage": "added"}


def _name(register: int) -> str:
    return "RZ" if register == RZ else f"R{register}"


def _text(program: Program, at: int) -> str:
    return _plain(show(program.rows[at]))


def _plain(text: str) -> str:
    """Without what only some listings show."""
    return text.replace(".reuse", "").replace("PT, PT, ", "")


def _effects(row: list[int]) -> list[int]:
    written = [column for column in (D, PU) if column in FORMS[row[FORM]].operands]
    return [row[column] for column in (GUARD, GUARD_NEGATED, *written)]


def _registers_read(row: list[int]) -> set[int]:
    reads = (port for port in ports(FORMS[row[FORM]]) if port.operand.kind is Kind.REGISTER and not port.operand.writes)
    return {row[port.operand.column] + port.word for port in reads}
