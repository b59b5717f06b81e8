"""What must agree outside the instructions: a launch's needs, the module's data, and every stored code offset."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relower.check.equivalence.links import called_by
from relower.check.faults import NONE, Fault
from relower.check.program import Program, callees_by_pointer, literal_loads, pointed_at, switch_targets, table_at
from relower.containers.cubin import Cubin, Function, attributes
from relower.containers.cubin.portable import OFFSET_LISTS
from relower.sass.columns import INSTRUCTION_BYTES, Indices, Ints
from relower.sass.forms import flags
from relower.sass.occupancy import largest_block
from relower.sass.syntax import Trait

_UNBOUNDED_STACK = 0xFFFFFFFF
_WORTH_ARRAYS = 24
_ACCESSES_SHARED = flags(lambda form: form.has(Trait.SHARED_ACCESS))
_CALLS_BY_POINTER = flags(lambda form: form.layout.traits & ~Trait.NO_READ_SIGNAL == Trait.CALLS | Trait.INDIRECT)


class _Switches(NamedTuple):
    """Those of a function that have the same targets. Unrolled code may have hundreds."""

    targets: dict[int, tuple[int, ...]]  # by the offset of each
    tables: list[int]  # the places in the literals that hold just those
    length: int


class Twin:
    """A function, its port, and the map between them."""

    def __init__(self, source: Program, ported: Program, number: int, counterparts: Ints, origins: Ints) -> None:
        self.source, self.ported, self.number = source, ported, number
        self.counterparts = counterparts  # by source instruction, through the whole batch
        self.origins = origins  # by row
        self.old, self.new = source.cubin.functions[number], ported.cubin.functions[number]
        self.old_span = source.firsts[number], source.firsts[number + 1]
        self.new_span = ported.firsts[number], ported.firsts[number + 1]
        self.growth = self.new.frame_size - self.old.frame_size

    def counterpart(self, offset: int) -> int:
        if offset % INSTRUCTION_BYTES or not 0 <= offset < len(self.old.code):
            return -1
        place = self.counterparts.item(self.old_span[0] + offset // INSTRUCTION_BYTES)
        return (place - self.new_span[0]) * INSTRUCTION_BYTES

    def counterparts_of(self, offsets: Indices) -> Indices:
        is_inside = (offsets % INSTRUCTION_BYTES == 0) & (offsets >= 0) & (offsets < len(self.old.code))
        places = self.counterparts[self.old_span[0] + offsets * is_inside // INSTRUCTION_BYTES]
        return np.where(is_inside, (places - self.new_span[0]) * INSTRUCTION_BYTES, -1)

    def all_land(self, old_offsets: Sequence[int], offsets: Sequence[int]) -> bool:
        """Whether each new offset leads, past insertions, to the counterpart of what was at the old."""
        (old_start, old_end), (start, end) = self.old_span, self.new_span
        if len(old_offsets) != len(offsets):
            return False
        if len(offsets) >= _WORTH_ARRAYS:
            old, new = np.array(old_offsets, np.int64), np.array(offsets, np.int64)
            origins, rows = old_start + old // INSTRUCTION_BYTES, start + new // INSTRUCTION_BYTES
            if ((old | new) % INSTRUCTION_BYTES).any() or origins.max() >= old_end or rows.max() >= end:
                return False
            reached = self.origins[rows]
            return bool(((reached != NONE) & (self.counterparts[reached] == self.counterparts[origins])).all())
        origin_of, counterpart_of = self.origins.item, self.counterparts.item
        for old_offset, offset in zip(old_offsets, offsets, strict=True):
            origin, at = old_start + old_offset // INSTRUCTION_BYTES, start + offset // INSTRUCTION_BYTES
            if (old_offset | offset) % INSTRUCTION_BYTES or origin >= old_end or at >= end:
                return False
            if origin_of(at) == NONE or counterpart_of(origin_of(at)) != counterpart_of(origin):
                return False
        return True


def compare_interfaces(source: Program, twins: dict[int, Twin]) -> Iterator[tuple[int, Fault, str]]:
    """Device functions that spill or switch concern the kernels that may call them too."""
    demanding = {k for k, each in twins.items() if not each.old.is_kernel and (each.growth or each.old.jump_targets)}
    uses_shared, calls_by_pointer = (source.holds(each).tolist() for each in (_ACCESSES_SHARED, _CALLS_BY_POINTER))
    for number, twin in twins.items():
        reached = demanding.intersection(called_by(twin.source, number)) if demanding and twin.old.is_kernel else ()
        callees = [twins[each] for each in sorted(reached)]
        for detail in _launch(twin, callees, uses_shared[number]):
            yield number, Fault.WRONG_INTERFACE, detail
        for fault, detail in _code_offsets(twin, callees, calls_by_pointer[number] and bool(twin.old.callees)):
            yield number, fault, detail


def _code_offsets(twin: Twin, callees: list[Twin], has_pointers: bool) -> Iterator[tuple[Fault, str]]:
    old, new = twin.old, twin.new
    if not twin.all_land([offset for offset, _ in old.callees], [offset for offset, _ in new.callees]):
        yield Fault.WRONG_TARGET, "the symbols of its subroutines have not moved with them"
    if has_pointers and not twin.all_land(
        *(callees_by_pointer(each, twin.number) for each in (twin.source, twin.ported))
    ):
        yield Fault.WRONG_TARGET, "its pointers to subroutines have not all moved with them"
    if (old.literals or new.literals or old.jump_targets) and not _literals_agree(twin, callees, has_pointers):
        yield Fault.WRONG_JUMP_TABLE, "constant bank 2 is not the source's with its code offsets moved"
    if (old.relocations or new.relocations) and not _relocations_agree(twin):
        yield Fault.WRONG_TARGET, "its relocations have not moved with its instructions"
    if not _listed_offsets_agree(twin):
        yield Fault.WRONG_INTERFACE, "an attribute that lists instructions has not moved with them"


def compare_modules(source: Cubin, ported: Cubin) -> Iterator[str]:
    if source.virtual_sm != ported.virtual_sm:
        yield f"the virtual architecture is compute_{ported.virtual_sm}, and was compute_{source.virtual_sm}"
    old, new = _data(source), _data(ported)
    yield from (f"the data in {name} differs" for name in sorted(old | new) if old.get(name) != new.get(name))


def _data(cubin: Cubin) -> dict[str, object]:
    """Without the bytes that the loader overwrites."""
    described: dict[str, object] = {}
    for index, data in cubin.data.items():
        content = bytearray(data.content)
        for relocation in data.relocations:
            content[relocation.offset : relocation.offset + 8] = bytes(8)
        pointers = [(each.offset, cubin.symbols[each.symbol_index].name, each.addend) for each in data.relocations]
        objects = {(each.name, each.value, each.size) for each in cubin.symbols if each.section == index and each.size}
        described[data.name] = (data.size, content, pointers, objects)
    return described


def _launch(twin: Twin, callees: list[Twin], uses_shared: bool) -> Iterator[str]:
    old, new, machine = twin.old, twin.new, twin.ported.machine
    for what, before, after in (
        ("kind", old.is_kernel, new.is_kernel),
        ("parameters", (old.parameters, old.parameter_size), (new.parameters, new.parameter_size)),
        ("texture and surface references", *([each[:3] for each in one.handles] for one in (old, new))),
        ("barriers", old.barriers, new.barriers),
        ("launch bounds", old.max_threads, new.max_threads),
    ):
        if before != after:
            yield f"its {what} are {after}, and were {before}"
    if old.parameter_base and new.parameter_base != machine.target.parameters:
        yield f"its parameters start at {new.parameter_base:#x}, which is not where sm_{twin.ported.cubin.sm} has them"
    if new.shared_size != old.shared_size + machine.shared_base and (
        new.shared_size or old.shared_size or (old.is_kernel and uses_shared)
    ):
        yield f"it has {new.shared_size:,} bytes of shared memory, and needs {old.shared_size + machine.shared_base:,}"
    growth, below = twin.growth, max((each.growth for each in callees), default=0)
    stack = min(max(old.stack_size, old.frame_size) + growth + below, _UNBOUNDED_STACK)
    if growth < 0 or growth % 16 or (old.is_kernel and new.stack_size < stack):
        yield f"its frame of {new.frame_size:,} bytes and its stack of {new.stack_size:,} do not hold the source's"
    threads = min(largest_block(old.registers), old.max_threads or largest_block(1))
    if largest_block(new.registers) < threads if old.is_kernel else new.registers > old.registers:
        yield f"its {new.registers} registers are too many for blocks of {threads} threads; it had {old.registers}"


def _literals_agree(twin: Twin, callees: list[Twin], has_pointers: bool) -> bool:
    """The linker puts a device function's tables among the literals of each kernel that can run them."""
    old, new = twin.old, twin.new
    tables = {(place, 1): twin for place in _function_pointers(old)} if has_pointers else {}
    for owner in (twin, *(each for each in callees if not each.old.literals)):
        for switches in _switches(owner, old):
            is_needed = owner is twin and (old.is_kernel or bool(old.literals))
            if not _switches_agree(owner, switches, new) or (is_needed and not switches.tables):
                return False
            tables |= {(start, switches.length): owner for start in switches.tables}
    expected, moves = bytearray(old.literals), set()
    for (start, count), owner in tables.items():
        moves.add((owner, table_at(old, start, count), table_at(new, start, count)))
        expected[start : start + 4 * count] = new.literals[start : start + 4 * count]
    if not all(owner.all_land(before, after) for owner, before, after in moves):
        return False
    return new.literals.startswith(expected)


def _switches(twin: Twin, holder: Function) -> list[_Switches]:
    """The source's."""
    alike: dict[tuple[int, ...], _Switches] = {}
    for offset in twin.old.jump_targets:
        targets = switch_targets(twin.source, twin.old_span[0] + offset // INSTRUCTION_BYTES)
        alike.setdefault(tuple(sorted(targets)), _Switches({}, [], len(targets))).targets[offset] = targets
    lengths = {len(targets) for targets in alike}
    for start in set(literal_loads(twin.source, *twin.old_span)) if alike else ():
        for length in lengths:
            if (table := tuple(sorted(table_at(holder, start, length)))) and table in alike:
                alike[table].tables.append(start)
    return list(alike.values())


def _switches_agree(twin: Twin, old: _Switches, holder: Function) -> bool:
    """The flow graph that the values were followed on came from the listed targets, so they must be the tables'."""
    held = set[int]().union(*(table_at(holder, start, old.length) for start in old.tables))
    moves = {
        (targets, switch_targets(twin.ported, twin.new_span[0] + twin.counterpart(offset) // INSTRUCTION_BYTES))
        for offset, targets in old.targets.items()
    }
    return all(held.issubset(after) and twin.all_land(before, after) for before, after in moves)


def _function_pointers(old: Function) -> list[int]:
    """The places in the source's literals that hold a subroutine's offset."""
    pointers = [(each, 0) for each in pointed_at(old)]
    return [place for place in range(0, len(old.literals), 8) if table_at(old, place, 2) in pointers]


def _relocations_agree(twin: Twin) -> bool:
    old, new = twin.old.relocations, twin.new.relocations
    if len(old) != len(new):
        return False
    returns = twin.counterparts_of(old.addends - INSTRUCTION_BYTES) + INSTRUCTION_BYTES  # each follows its call
    differs = np.where(old.into_own_code & (old.addends != 0), returns, old.addends) != new.addends
    differs |= (twin.counterparts_of(old.offsets) != new.offsets) | (old.patches != new.patches)
    symbols = set(zip(old.symbol_indices.tolist(), new.symbol_indices.tolist(), strict=True))
    return not differs.any() and all(old.names[before] == new.names[after] for before, after in symbols)


def _listed_offsets_agree(twin: Twin) -> bool:
    old = _listed_offsets(twin.source.cubin, twin.number)
    new = _listed_offsets(twin.ported.cubin, twin.number)
    # The driver reads them. A NOP has no counterpart of its own, so it need only land.
    return old.keys() == new.keys() and all(map(twin.all_land, old.values(), map(new.__getitem__, old)))


def _listed_offsets(cubin: Cubin, number: int) -> dict[int, Sequence[int]]:
    return {
        name: attributes.word_view(payload)[:: OFFSET_LISTS[name]]
        for name, _, payload in cubin.parts[number].attributes
        if name in OFFSET_LISTS
    }
