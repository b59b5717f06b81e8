"""Registers by graph colouring, across the host's control flow: the lanes keep their registers between launches."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from relower.backends.connex.code import Code, Segment, Unit, Virtual
from relower.connex.instructions import Opcode
from relower.connex.machine import REGISTERS, ROWS
from relower.ir.function import Block, Function

Graph = dict[Virtual, set[Virtual]]


@dataclass(eq=False)
class _Stretch:
    units: list[Unit]
    weight: int = 1
    successors: list["_Stretch"] = field(default_factory=list)


def allocate_registers(host: Function, segments: dict[Block, list[Segment]]) -> int:
    """Returns how many rows the spills take, from the top of the local store. Data gets only those below."""
    stretches = _stretches(host, segments)
    _coalesce(stretches, _interference(stretches))
    spill_rows = 0
    while True:
        graph = _interference(stretches)
        if not (spilled := _colour(graph, _spill_costs(stretches))):
            break
        slots: dict[Virtual, int] = {}
        for register in spilled:
            if not register.recipe:
                taken = {slots.get(other) for other in graph[register]}
                slots[register] = next(slot for slot in count(spill_rows) if slot not in taken)
        spill_rows = max(slots.values(), default=spill_rows - 1) + 1
        gone = set(spilled)
        for stretch in stretches:
            stretch.units[:] = [new for unit in stretch.units for new in _spill(unit, gone, slots)]
    for stretch in stretches:
        stretch.units[:] = [unit for unit in stretch.units if not _is_idle_copy(unit.head[0])]
    return spill_rows


def _is_idle_copy(code: Code) -> bool:
    return code.is_copy and code.written is not None and code.written.number == code.read[0].number


def _stretches(host: Function, segments: dict[Block, list[Segment]]) -> list[_Stretch]:
    chains = {block: [_Stretch([])] for block in host.blocks}
    for block, chain in chains.items():
        for segment in segments.get(block, ()):
            setup, body = (
                _Stretch(segment.setup, 8 ** max(segment.depth - 1, 0)),
                _Stretch(segment.body, 8**segment.depth),
            )
            chain[-1].successors.append(setup)
            setup.successors.append(body)
            body.successors += [body, setup] if segment.loop else []  # the next pass, and the next tile
            chain += setup, body
    for block, chain in chains.items():
        chain[-1].successors += [chains[successor][0] for successor in block.successors]
    return [stretch for chain in chains.values() for stretch in chain]


def _live_out(stretches: list[_Stretch]) -> dict[_Stretch, set[Virtual]]:
    live_in: dict[_Stretch, set[Virtual]] = {}
    written: dict[_Stretch, set[Virtual]] = {}
    for stretch in stretches:
        live_in[stretch], written[stretch] = set(), set()
        for code in (code for unit in stretch.units for code in unit):
            live_in[stretch].update(register for register in code.read if register not in written[stretch])
            if code.written:
                written[stretch].add(code.written)
    live_out = {stretch: set[Virtual]() for stretch in stretches}
    changed = True
    while changed:
        changed = False
        for stretch in reversed(stretches):
            live = set[Virtual]().union(*(live_in[successor] for successor in stretch.successors))
            changed |= live != live_out[stretch]
            live_out[stretch] = live
            live_in[stretch] |= live - written[stretch]
    return live_out


def _interference(stretches: list[_Stretch]) -> Graph:
    """The keys are in program order, so that the result does not depend on hashing."""
    graph: Graph = {code.written: set() for each in stretches for unit in each.units for code in unit if code.written}
    for stretch, live in _live_out(stretches).items():
        for code in reversed([code for unit in stretch.units for code in unit]):
            read = code.read
            if written := code.written:
                live.discard(written)
                others = live - set(read) if code.is_copy else live
                graph[written] |= others
                for other in others:
                    graph[other].add(written)
            live.update(read)
    return graph


def _coalesce(stretches: list[_Stretch], graph: Graph) -> None:
    joined: dict[Virtual, Virtual] = {}

    def leader(register: Virtual) -> Virtual:
        while register in joined:
            register = joined[register]
        return register

    for stretch in sorted(stretches, key=lambda each: -each.weight):
        for code in (unit.head[0] for unit in stretch.units):
            if code.is_copy and code.written:
                kept, other = leader(code.written), leader(code.read[0])
                if kept is not other and other not in graph[kept]:
                    joined[other], kept.recipe = kept, None
                    graph[kept] |= graph[other]
                    for neighbour in graph[other]:
                        graph[neighbour].add(kept)
    for stretch in stretches:
        for code in (code for unit in stretch.units for code in unit):
            code.operands = [leader(each) if isinstance(each, Virtual) else each for each in code.operands]
        stretch.units[:] = [u for u in stretch.units if not (u.head[0].is_copy and u.head[0].written in u.head[0].read)]


def _spill_costs(stretches: list[_Stretch]) -> dict[Virtual, float]:
    costs: dict[Virtual, float] = defaultdict(float)
    for stretch in stretches:
        for code in (code for unit in stretch.units for code in unit):
            for register in code.read:
                costs[register] += stretch.weight
            if code.written:
                costs[code.written] += (
                    float("inf") if code.written.is_reload else 0 if code.written.recipe else 2 * stretch.weight
                )
    return costs


def _colour(graph: Graph, costs: dict[Virtual, float]) -> list[Virtual]:
    """Chaitin's method with Briggs's optimism. Returns those that got no register."""
    position = {register: index for index, register in enumerate(graph)}
    degrees = {register: len(neighbours) for register, neighbours in graph.items()}
    easy, stack = [register for register in graph if degrees[register] < REGISTERS], list[Virtual]()
    while degrees:
        register = easy.pop() if easy else min(degrees, key=lambda each: costs[each] / degrees[each])
        del degrees[register]
        stack.append(register)
        register.number = -1
        eased = []
        for neighbour in graph[register]:
            if neighbour in degrees:
                degrees[neighbour] -= 1
                if degrees[neighbour] == REGISTERS - 1:
                    eased.append(neighbour)
        easy += sorted(eased, key=position.__getitem__)
    # Going round the file keeps neighbouring instructions independent, which frees them to fill delay slots.
    for register in reversed(stack):
        taken = {neighbour.number for neighbour in graph[register]}
        numbers = ((position[register] + step) % REGISTERS for step in range(REGISTERS))
        register.number = next((number for number in numbers if number not in taken), -1)
    return [register for register in graph if register.number < 0]


def _spill(unit: Unit, spilled: set[Virtual], slots: dict[Virtual, int]) -> list[Unit]:
    """Reloads go before the whole unit and stores after it, so neither ever runs under a mask."""
    before, after, standins = list[Unit](), dict[Virtual, Unit](), dict[Virtual, Virtual]()
    for code in unit:
        for register in code.read:
            if register in spilled and register not in standins:
                standins[register] = Virtual(is_reload=True)
                opcode, operands = register.recipe or (Opcode.IREAD, (ROWS - 1 - slots[register],))
                before.append(Unit([Code(opcode, [standins[register], *operands])]))
        if (written := code.written) and written in spilled:
            if written.recipe:
                return []
            standin = standins.setdefault(written, Virtual(is_reload=True))
            after[written] = Unit([Code(Opcode.IWRITE, [standin, ROWS - 1 - slots[written]])])
        code.operands = [standins.get(each, each) if isinstance(each, Virtual) else each for each in code.operands]
    return [*before, unit, *after.values()]
