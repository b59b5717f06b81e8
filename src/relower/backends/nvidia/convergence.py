"""Where the lanes of a warp join again.

Results never rest on a BSYNC: whatever needs other lanes has a WARPSYNC, unless they cannot have parted.
"""

from dataclasses import dataclass
from typing import NamedTuple

from relower.arch import Target
from relower.arch.isa import Feature
from relower.backends.nvidia.divergence import Graph, divergent_branches, only_exits, reached
from relower.backends.nvidia.driver_calls import FIRST_KEPT_BARRIER
from relower.backends.nvidia.gathering import drop_needless_gathering, yield_while_polling
from relower.backends.nvidia.meetings import mark_meetings
from relower.backends.nvidia.natives import ORDERED
from relower.ir.flow import Flow, add_preheaders, split_edges
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Op

_BARRIERS = 16


@dataclass(frozen=True)
class Join:
    """A BSSY at the end of `head`, and its BSYNC at the start of `block`."""

    barrier: str  # what follows either mnemonic
    head: Block
    block: Block


class _Region(NamedTuple):
    head: Block
    end: Block
    blocks: set[Block]
    outside: set[Block]  # where lanes go that leave its loop, and so never come to `end`


def plan_convergence(function: Function, machine: Target) -> list[Join]:
    _prepare_loops(function)
    graph = Graph(Flow(function))
    parting = divergent_branches(graph)
    mark_meetings(graph, parting)
    drop_needless_gathering(graph.flow, parting)
    yield_while_polling(graph.flow)
    calls = any("driver_function" in each.attributes for each in function.instructions())
    joins: list[Join] = []
    held: list[tuple[int, set[Block]]] = []
    for region in sorted(_regions(graph, parting), key=lambda each: len(each.blocks)):
        inside = reached(region.head.successors, {region.end, *region.outside}) | {region.head}
        inside = {block for block in inside if not only_exits(block)}
        taken = {barrier for barrier, blocks in held if blocks & inside}
        if (
            barrier := next((each for each in range(FIRST_KEPT_BARRIER * calls, _BARRIERS) if each not in taken), None)
        ) is not None:
            joins.append(_join(function, region, inside, barrier, machine))
            held.append((barrier, inside | {joins[-1].block}))
    return joins


def _prepare_loops(function: Function) -> None:
    """Leave each with one way in and one way back."""
    flow = Flow(function)
    position = {block: number for number, block in enumerate(flow.order)}
    for block in flow.order:
        if any(position[each] <= position[block] and not flow.dominates(each, block) for each in block.successors):
            raise block.terminator.refusal("a loop with several entries is not supported")
    for loop in flow.loops():
        if len(loop.latches) > 1:
            split_edges(function, list(loop.latches), loop.header)
    add_preheaders(function)


def _regions(whole: Graph, parting: list[Block]) -> list[_Region]:
    """Of those with one end, only the outermost."""
    rounds = [(loop, Graph(whole.flow, loop)) for loop in whole.flow.loops()]
    found: dict[tuple[Block, Block], _Region] = {}
    for branch in parting:
        # Where some lanes leave a loop early, the others still join within each round.
        around = [graph for loop, graph in rounds if loop.blocks >= {branch, *branch.successors}]
        for graph in (whole, *around[-1:]):
            if ends := graph.enclose(branch):
                found.setdefault(ends, _Region(*ends, graph.between(*ends) | {ends[0]}, graph.outside))
    return [
        region
        for region in found.values()
        if not any(
            each is not region and each.end is region.end and region.head in each.blocks for each in found.values()
        )
    ]


def _join(function: Function, region: _Region, inside: set[Block], barrier: int, machine: Target) -> Join:
    def sources(target: Block) -> list[Block]:
        return [block for block in function.blocks if block in inside and target in block.successors]

    ways_out = [each for each in function.blocks if each in region.outside and not only_exits(each) and sources(each)]
    # ptxas marks all three instructions of a barrier that lanes may leave.
    name = f"{'.RELIABLE' * (bool(ways_out) and machine.isa.has(Feature.RELIABLE_BARRIERS))} B{barrier}"
    for target in ways_out:
        leaving = Instruction(Op.CALL, attributes={"text": f"BREAK{name}", "access": ORDERED})
        split_edges(function, sources(target), target).instructions.insert(-1, leaving)
    return Join(name, region.head, split_edges(function, sources(region.end), region.end))
