"""A cubin's functions as one run of rows, with the flow graph over them."""

import struct
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from relower.check import graph
from relower.check.machines import MACHINES, Machine
from relower.containers.cubin import Cubin, Function
from relower.errors import Reason, Refused
from relower.sass.access import Accesses, accesses
from relower.sass.codec import decode_with_forms
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    INSTRUCTION_BYTES,
    OFFSET,
    PP,
    PT,
    B,
    Indices,
    Ints,
    Mask,
    Rows,
)
from relower.sass.forms import FORMS, UNKNOWN, Form, PerForm, flags, numbers
from relower.sass.prologue import without_prologue
from relower.sass.selection_loops import ByForm, by_form, gather
from relower.sass.syntax import Kind, Trait

LITERALS = 2  # the constant bank that holds tables of code offsets


class Flow(NamedTuple):
    nodes: Ints  # see `graph`
    edges: Ints
    joins: Indices


@dataclass(frozen=True)
class Program:
    cubin: Cubin
    machine: Machine
    rows: Rows
    forms: Ints
    starts: Indices  # of each function, and the end of the last

    @staticmethod
    def of(cubin: Cubin) -> "Program":
        if cubin.sm not in MACHINES:
            raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, f"code for sm_{cubin.sm} cannot be checked")
        machine, codes = MACHINES[cubin.sm], [function.code for function in cubin.functions]
        if machine.has_prologue:
            codes = list(map(without_prologue, codes))
        starts = np.cumsum([0, *map(len, codes)], dtype=np.int64) // INSTRUCTION_BYTES
        return Program(cubin, machine, *decode_with_forms(b"".join(codes), machine.isa), starts)

    @cached_property
    def _by_form(self) -> ByForm:
        return by_form(self.forms, len(FORMS))

    def having(self, wanted: PerForm[np.bool_]) -> Indices:
        return gather(self._by_form, wanted())

    def holds(self, wanted: PerForm[np.bool_]) -> Mask:
        """By function: whether it has an instruction of such a form."""
        counts: Indices = np.diff(self.having(wanted).searchsorted(self.starts))
        return counts > 0

    @cached_property
    def is_readable(self) -> Mask:
        """Which functions have no instruction that the table lacks."""
        return ~self.holds(_IS_UNKNOWN)

    @cached_property
    def accesses(self) -> Accesses:
        return accesses(self.rows)

    @cached_property
    def flow(self) -> Flow:
        return _flow(self)

    @cached_property
    def entries(self) -> Indices:
        """Where each function and each subroutine starts, and the end of the last."""
        inside = [
            start + offset // INSTRUCTION_BYTES
            for start, function in zip(self.starts.tolist(), self.cubin.functions, strict=False)
            for offset, _ in function.callees
        ]
        return np.array(sorted({*self.starts.tolist(), *inside}), np.int64)

    @cached_property
    def firsts(self) -> list[int]:
        starts: list[int] = self.starts.tolist()
        return starts

    @cached_property
    def jump_targets(self) -> dict[int, tuple[int, ...]]:
        """As the cubin lists them, by instruction."""
        return {
            first + offset // INSTRUCTION_BYTES: targets
            for first, function in zip(self.firsts, self.cubin.functions, strict=False)
            for offset, targets in function.jump_targets.items()
        }

    @cached_property
    def literal_loads(self) -> tuple[list[int], list[int]]:
        """Their places, and the offsets that they name."""
        places = self.having(_LOADS_CONSTANT)
        places = places[self.rows[places, BANK] == LITERALS]
        return places.tolist(), self.rows[places, OFFSET].tolist()

    def owners(self, places: Indices) -> Indices:
        return self.starts.searchsorted(places, "right") - 1

    def locate(self, place: int) -> tuple[Function, int]:
        """The function that holds an instruction, and its offset there."""
        owner = bisect_right(self.firsts, place) - 1
        return self.cubin.functions[owner], (place - self.firsts[owner]) * INSTRUCTION_BYTES


def pointed_at(function: Function) -> list[int]:
    """The offsets of the subroutines that a table in constant bank 2 lists."""
    pointers = np.frombuffer(function.literals, "<u8", len(function.literals) // 8).tolist()
    return sorted({offset for offset, _ in function.callees}.intersection(pointers))


def _are_all_called(program: Program, number: int, called: Indices) -> bool:
    """Whether its subroutines are there for the sake of direct calls alone."""
    function = program.cubin.functions[number]
    starts = program.starts[number] + np.array([offset for offset, _ in function.callees], int) // INSTRUCTION_BYTES
    return bool(np.isin(starts, called).all()) and not function.stored_callees


def callees_by_pointer(program: Program, number: int) -> list[int]:
    """Those of its table. Without one, those whose offset it moves into a register."""
    function, rows = program.cubin.functions[number], program.rows[program.starts[number] : program.starts[number + 1]]
    moved = rows[_MOVES_NUMBER()[rows[:, FORM]], B].tolist()
    return pointed_at(function) or sorted({offset for offset, _ in function.callees}.intersection(moved))


def switch_targets(program: Program, places: list[int]) -> list[tuple[int, ...]]:
    """Of each. Some toolkits list only how many there are."""
    listed = program.jump_targets
    return [each if any(each := listed.get(at, ())) else _loaded_targets(program, at, len(each)) for at in places]


def _loaded_targets(program: Program, at: int, count: int) -> tuple[int, ...]:
    """The table is where the last load of a literal points."""
    if not count:
        return ()
    function, offset = program.locate(at)
    loads = literal_loads(program, at - offset // INSTRUCTION_BYTES, at)
    targets = table_at(function, loads[-1], count) if loads else ()
    return targets if all(each % INSTRUCTION_BYTES == 0 and each < len(function.code) for each in targets) else ()


def literal_loads(program: Program, first: int, end: int) -> list[int]:
    """Where the loads from constant bank 2 among these instructions may start. ptxas biases some indices."""
    places, offsets = program.literal_loads
    size = len(program.locate(first)[0].literals) or 0x10000  # a device function's are its callers'
    inside = offsets[bisect_left(places, first) : bisect_left(places, end)]
    return [offset + bias for offset in inside for bias in (0x10000, 0x8000, 0) if 0 <= offset + bias < size]


def table_at(function: Function, offset: int, count: int) -> tuple[int, ...]:
    entries = function.literals[offset : offset + 4 * count]
    return struct.unpack(f"<{count}I", entries) if len(entries) == 4 * count else ()


def _is_conditional(form: Form) -> bool:
    return form.has(Trait.MAY_FALL_THROUGH) or bool(form["!p"])


_IS_UNKNOWN = flags(lambda form: form is UNKNOWN)
_TRANSFERS = flags(lambda form: form.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS | Trait.ENDS))
_LOADS_CONSTANT = flags(lambda form: form.mnemonic in ("LDC", "ULDC", "LDCU"))
_MOVES_NUMBER = flags(lambda form: form.mnemonic in ("MOV", "UMOV") and form.kind(B) is Kind.UNSIGNED)
_TRAITS = numbers(lambda form: form.layout.traits.value)
_CONDITIONAL = flags(_is_conditional)


def _flow(program: Program) -> Flow:
    nodes = np.zeros((len(program.rows), graph.FIELDS), np.int32)
    nodes[:, graph.KIND] = graph.FALLS
    sites = program.having(_TRANSFERS)
    rows, owners = program.rows.take(sites, axis=0), program.owners(sites)
    traits = _TRAITS()[rows[:, FORM]]
    jumps, calls, returns, indirect, outside = (
        traits & trait.value != 0 for trait in (Trait.JUMPS, Trait.CALLS, Trait.RETURNS, Trait.INDIRECT, Trait.ABSOLUTE)
    )
    targets = sites + 1 + rows[:, OFFSET] // INSTRUCTION_BYTES
    direct = (jumps | calls) & ~indirect & ~outside
    is_inside = (program.starts[owners] <= targets) & (targets < program.starts[owners + 1])
    wild = direct & ~(is_inside & (rows[:, OFFSET] % INSTRUCTION_BYTES == 0))
    direct &= ~wild
    # ptxas also uses CALL as a plain jump. A subroutine has a symbol.
    is_entry = program.entries[np.searchsorted(program.entries, targets * direct)] == targets
    enters = calls & ~outside & (indirect | direct & is_entry)
    conditional = (rows[:, GUARD] != PT) | (rows[:, GUARD_NEGATED] != 0) | (rows[:, PP] != PT)
    falls = conditional | _CONDITIONAL()[rows[:, FORM]] | calls & outside

    tails, heads = [sites[direct]], [targets[direct]]
    callers, callees = [sites[enters & direct]], [targets[enters & direct]]
    if len(switches := np.flatnonzero(indirect & ~outside & ~returns & ~calls)):
        listed = switch_targets(program, sites[switches].tolist())
        counts, offsets = np.array(list(map(len, listed))), np.fromiter(chain.from_iterable(listed), np.int64)
        wild[switches] = counts == 0
        tails.append(sites[switches].repeat(counts))
        heads.append(program.starts[owners[switches]].repeat(counts) + offsets // INSTRUCTION_BYTES)
    for at in np.flatnonzero(indirect & ~outside & ~returns & calls):
        pointees = callees_by_pointer(program, owners.item(at))
        wild[at] = not pointees
        if not pointees and _are_all_called(program, owners.item(at), targets[enters & direct]):
            wild[at] = enters[at] = False  # a virtual call that has no definition: no working program reaches it
        heads.append(program.starts[owners[at]] + np.array(pointees, np.int64) // INSTRUCTION_BYTES)
        tails.append(np.full(len(pointees), sites[at]))
        callers.append(tails[-1])
        callees.append(heads[-1])
    edges = _link(nodes, np.concatenate(tails), np.concatenate(heads))
    resumptions = _link_returns(program, nodes, sites[returns], np.concatenate(callers), np.concatenate(callees), edges)

    kinds = falls * graph.FALLS | enters * graph.CALLS | returns * graph.RETURNS | outside * graph.LEAVES
    nodes[sites, graph.KIND] = kinds | wild * graph.WILD | (jumps | calls | returns) * graph.BRANCHES
    nodes[sites[jumps & direct & (rows[:, PP] == PT) & ~_CONDITIONAL()[rows[:, FORM]]], graph.KIND] |= graph.DECIDES
    for pointed in callees[1:]:
        nodes[pointed, graph.KIND] |= graph.POINTED_AT
    nodes[program.starts[1:] - 1, graph.KIND] &= ~graph.FALLS
    edges = np.concatenate([edges, resumptions])
    is_join = np.zeros(len(nodes), np.bool_)
    is_join[edges] = True
    joins = is_join.nonzero()[0]
    nodes[joins, graph.KIND] |= graph.JOIN
    nodes[joins, graph.SLOT] = np.arange(len(joins))
    return Flow(nodes, edges.astype(np.int32), joins)


def _link(nodes: Ints, tails: Indices, heads: Indices) -> Indices:
    order = tails.argsort(kind="stable")
    tails = tails[order]
    firsts = np.flatnonzero(np.diff(tails, prepend=-1))
    nodes[tails[firsts], graph.FIRST_EDGE] = firsts
    nodes[tails[firsts], graph.END_EDGE] = np.append(firsts, len(tails))[1:]
    return heads[order]


def _link_returns(
    program: Program, nodes: Ints, returns: Indices, callers: Indices, callees: Indices, earlier: Indices
) -> Indices:
    """A return leads to the instruction after each call of the subroutine that it is in."""
    resumes = callers + 1 < program.starts[program.owners(callers) + 1]
    order = np.argsort(callees[resumes], kind="stable")
    callers, callees = callers[resumes][order], callees[resumes][order]
    homes = program.entries[np.searchsorted(program.entries, returns, side="right") - 1]
    nodes[returns, graph.FIRST_EDGE] = len(earlier) + np.searchsorted(callees, homes, side="left")
    nodes[returns, graph.END_EDGE] = len(earlier) + np.searchsorted(callees, homes, side="right")
    return callers + 1
