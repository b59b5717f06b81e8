"""Every code offset that a cubin stores outside the code must have moved with its instruction."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from relower.check.faults import NONE, Fault
from relower.check.program import Program, callees_by_pointer, literal_loads, pointed_at, switch_targets, table_at
from relower.containers.cubin import CodeRelocations, Function, attributes
from relower.containers.cubin.portable import OFFSET_LISTS
from relower.sass.columns import INSTRUCTION_BYTES, Indices, Ints
from relower.sass.forms import flags
from relower.sass.syntax import Trait

_CALLS_BY_POINTER = flags(lambda form: form.layout.traits & ~Trait.NO_READ_SIGNAL == Trait.CALLS | Trait.INDIRECT)
_LISTS = frozenset(OFFSET_LISTS)

_PROBLEMS = (
    (Fault.WRONG_TARGET, "the symbols of its subroutines have not moved with them"),
    (Fault.WRONG_TARGET, "its pointers to subroutines have not all moved with them"),
    (Fault.WRONG_JUMP_TABLE, "constant bank 2 is not the source's with its code offsets moved"),
    (Fault.WRONG_TARGET, "its relocations have not moved with its instructions"),
    (Fault.WRONG_INTERFACE, "an attribute that lists instructions has not moved with them"),
)
_SYMBOLS, _POINTERS, _LITERALS, _RELOCATIONS, _ATTRIBUTES = range(len(_PROBLEMS))


class Twins(NamedTuple):
    """A batch, its port, and the map between them."""

    source: Program
    ported: Program
    counterparts: Ints  # by source instruction
    origins: Ints  # by row


class _Move(NamedTuple):
    """Offsets in one function's code, as 32-bit words."""

    problem: tuple[int, int]  # if they do not land: the function that holds them, and one of _PROBLEMS
    function: int
    old: bytes
    new: bytes


class _Switches(NamedTuple):
    """Those of a function that have the same targets. Unrolled code may have hundreds."""

    targets: dict[int, tuple[int, ...]]  # by the instruction
    tables: list[int]  # the places in the literals that hold just those
    length: int


def compare_offsets(twins: Twins, callees: Mapping[int, list[int]]) -> Iterator[tuple[int, Fault, str]]:
    """`callees` has the functions to compare, each with the device functions whose tables it may hold."""
    old, new = twins.source.cubin, twins.ported.cubin
    calls_by_pointer, moves = twins.source.holds(_CALLS_BY_POINTER).tolist(), list[_Move]()
    found: set[tuple[int, int]] = set()
    for number, reached in callees.items():
        before, after = old.functions[number], new.functions[number]
        has_pointers = calls_by_pointer[number] and bool(before.callees)
        if before.callees or after.callees:
            starts = ([offset for offset, _ in each.callees] for each in (before, after))
            moves.append(_move(number, _SYMBOLS, number, *starts))
        if has_pointers:
            pointers = (callees_by_pointer(each, number) for each in (twins.source, twins.ported))
            moves.append(_move(number, _POINTERS, number, *pointers))
        has_literals = before.literals or after.literals or before.jump_targets
        if has_literals and not _literals_agree(twins, number, reached, has_pointers, moves):
            found.add((number, _LITERALS))
        # The driver reads them. A NOP has no counterpart of its own, so it need only land.
        listed, relisted = _lists(old.parts[number].attributes), _lists(new.parts[number].attributes)
        if listed.keys() != relisted.keys():
            found.add((number, _ATTRIBUTES))
        moves += [_Move((number, _ATTRIBUTES), number, listed[name], relisted.get(name, b"")) for name in listed]
    found.update(_astray(twins, moves), ((number, _RELOCATIONS) for number in _with_other_relocations(twins, callees)))
    return ((number, *_PROBLEMS[problem]) for number, problem in sorted(found))


def _move(holder: int, problem: int, function: int, old: Sequence[int], new: Sequence[int]) -> _Move:
    return _Move((holder, problem), function, array("I", old).tobytes(), array("I", new).tobytes())


def _lists(described: attributes.Attributes) -> dict[int, bytes]:
    lists: dict[int, bytes] = {}
    for name, payload in described.among(_LISTS):
        if OFFSET_LISTS[name] > 1 or len(payload) % 4:
            payload = attributes.word_view(payload)[:: OFFSET_LISTS[name]].tobytes()
        lists[name] = lists.get(name, b"") + payload
    return lists


def _astray(twins: Twins, moves: list[_Move]) -> list[tuple[int, int]]:
    """Each new offset must lead, past insertions, to the counterpart of what was at the old."""
    problems = [move.problem for move in moves if len(move.old) != len(move.new)]
    if not (moves := [move for move in moves if len(move.old) == len(move.new)]):
        return problems
    _, functions, *both = zip(*moves, strict=True)
    move_of = np.arange(len(moves)).repeat([len(each) // 4 for each in both[0]])
    function_of = np.array(functions)[move_of]
    old, new = (np.frombuffer(b"".join(each), np.uint32).astype(np.int64) for each in both)
    origins, rows = _places(twins.source, function_of, old), _places(twins.ported, function_of, new)
    reached = twins.origins[rows]
    is_astray = (origins == NONE) | (rows == NONE) | (reached == NONE)
    is_astray |= twins.counterparts[reached * ~is_astray] != twins.counterparts[origins]
    return problems + [moves[each].problem for each in set(move_of[is_astray].tolist())]


def _places(program: Program, functions: Indices, offsets: Indices) -> Indices:
    """NONE for an offset that is no instruction's."""
    places = program.starts[functions] + offsets // INSTRUCTION_BYTES
    is_inside = (offsets & INSTRUCTION_BYTES - 1 == 0) & (offsets >= 0) & (places < program.starts[functions + 1])
    return np.where(is_inside, places, NONE)


def _counterparts(twins: Twins, functions: Indices, offsets: Indices) -> Indices:
    """From offsets to offsets. -1 for one that is no instruction's."""
    places = _places(twins.source, functions, offsets)
    moved = (twins.counterparts[places] - twins.ported.starts[functions]) * INSTRUCTION_BYTES
    return np.where(places == NONE, -1, moved)


def _with_other_relocations(twins: Twins, chosen: Mapping[int, object]) -> set[int]:
    old, new = ([each.relocations for each in program.cubin.functions] for program in (twins.source, twins.ported))
    counts = {number: len(old[number].offsets) for number in chosen}
    found = {number for number, count in counts.items() if count != len(new[number].offsets)}
    if not (numbers := [number for number, count in counts.items() if count and number not in found]):
        return found
    functions = np.repeat(numbers, [counts[each] for each in numbers])
    before, after = (CodeRelocations.joined([lists[each] for each in numbers]) for lists in (old, new))
    returns = (
        _counterparts(twins, functions, before.addends - INSTRUCTION_BYTES) + INSTRUCTION_BYTES
    )  # each follows its call
    differs = np.where(before.into_own_code & (before.addends != 0), returns, before.addends) != after.addends
    differs |= (_counterparts(twins, functions, before.offsets) != after.offsets) | (before.patches != after.patches)
    symbols = set(zip(functions.tolist(), before.symbol_indices.tolist(), after.symbol_indices.tolist(), strict=True))
    renamed = (number for number, one, other in symbols if old[number].names[one] != new[number].names[other])
    return found.union(functions[differs].tolist(), renamed)


def _literals_agree(twins: Twins, number: int, callees: list[int], has_pointers: bool, moves: list[_Move]) -> bool:
    """Adds to `moves`. The linker puts a device function's tables among the literals of the kernels that call it."""
    functions = twins.source.cubin.functions
    old, new = functions[number], twins.ported.cubin.functions[number]
    tables = {(place, 1): number for place in _function_pointers(old)} if has_pointers else {}
    moved: set[tuple[int, tuple[int, ...], tuple[int, ...]]] = set()
    for owner in (number, *(each for each in callees if not functions[each].literals)):
        is_needed = owner == number and (old.is_kernel or bool(old.literals))
        for switches in _switches(twins.source, owner, old):
            # The flow graph that the values were followed on came from the listed targets, so they must be the tables'.
            held = set(chain.from_iterable(table_at(new, start, switches.length) for start in switches.tables))
            places = twins.counterparts[list(switches.targets)].tolist()
            pairs = set(zip(switches.targets.values(), switch_targets(twins.ported, places), strict=True))
            if (is_needed and not switches.tables) or not all(held.issubset(after) for _, after in pairs):
                return False
            moved.update((owner, *pair) for pair in pairs)
            tables |= {(start, switches.length): owner for start in switches.tables}
    expected = bytearray(old.literals)
    for (start, count), owner in tables.items():
        moved.add((owner, table_at(old, start, count), table_at(new, start, count)))
        expected[start : start + 4 * count] = new.literals[start : start + 4 * count]
    moves += [_move(number, _LITERALS, *each) for each in moved]
    return new.literals.startswith(expected)


def _switches(source: Program, number: int, holder: Function) -> list[_Switches]:
    first, end = source.firsts[number : number + 2]
    places = [first + offset // INSTRUCTION_BYTES for offset in source.cubin.functions[number].jump_targets]
    alike: dict[tuple[int, ...], _Switches] = {}
    for at, targets in zip(places, switch_targets(source, places), strict=True):
        if (key := tuple(sorted(targets))) not in alike:
            alike[key] = _Switches({}, [], len(targets))
        alike[key].targets[at] = targets
    lengths = {len(targets) for targets in alike}
    for start in set(literal_loads(source, first, end)) if alike else ():
        for length in lengths:
            if (table := tuple(sorted(table_at(holder, start, length)))) and table in alike:
                alike[table].tables.append(start)
    return list(alike.values())


def _function_pointers(old: Function) -> list[int]:
    """The places in the source's literals that hold a subroutine's offset."""
    pointers = [(each, 0) for each in pointed_at(old)]
    return [place for place in range(0, len(old.literals), 8) if table_at(old, place, 2) in pointers]
