"""Where the lanes of a warp may part, and where they join again.

Results never rest on a BSYNC: whatever needs other lanes has a WARPSYNC, unless they cannot have parted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from relower.backends.nvidia.natives import ORDERED, Place
from relower.ir.flow import Flow, add_preheaders, split_edges
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Op
from relower.ir.types import I32
from relower.ir.values import Value

_BARRIERS = 16
_BY_LANE = ("SR_TID", "SR_LANEID", "MASK")


@dataclass(frozen=True)
class Join:
    """A BSSY at the end of `head`, and its BSYNC at the start of `block`."""

    barrier: int
    head: Block
    block: Block


def only_exits(block: Block) -> bool:
    return len(block.instructions) == 1 and not block.successors


def plan_convergence(function: Function) -> list[Join]:
    add_preheaders(function)
    graph = _Graph(function)
    parting = graph.divergent_branches()
    _refuse_exchanges_across_arms(graph, parting)
    _drop_needless_gathering(graph.flow, parting)
    _yield_while_polling(graph.flow)
    regions = {ends: graph.reached(*ends) | {ends[0]} for block in parting if (ends := graph.enclose(block))}
    outermost = [
        (head, end)
        for head, end in regions
        if not any(
            end is other_end and head is not other and head in blocks for (other, other_end), blocks in regions.items()
        )
    ]
    joins: list[tuple[Join, set[Block]]] = []
    for head, end in sorted(outermost, key=lambda ends: len(regions[ends])):
        inside = _reached(head.successors, end) | {head}
        taken = {join.barrier for join, blocks in joins if blocks & inside}
        if (barrier := next((each for each in range(_BARRIERS) if each not in taken), None)) is not None:
            block = split_edges(function, [b for b in function.blocks if b in inside and end in b.successors], end)
            joins.append((Join(barrier, head, block), {each for each in inside if not only_exits(each)} | {block}))
    return [join for join, _ in joins]


def _reached(starts: Iterable[Block], end: Block | None) -> set[Block]:
    blocks, pending = set(), list(starts)
    while pending:
        if (block := pending.pop()) is not end and block not in blocks:
            blocks.add(block)
            pending += block.successors
    return blocks


class _Graph:
    def __init__(self, function: Function) -> None:
        self.flow = flow = Flow(function)
        self.loops = {loop.header: loop for loop in flow.loops()}
        position = {block: number for number, block in enumerate(flow.order)}
        for block in flow.order:
            if any(position[each] <= position[block] and not flow.dominates(each, block) for each in block.successors):
                raise block.terminator.refusal("a loop with several entries is not supported")
        self.later = self._post_dominators()

    def _post_dominators(self) -> dict[Block, set[Block]]:
        """The blocks that every lane comes to after each, unless it exits first. Empty in an endless loop."""
        latches = {latch for loop in self.loops.values() for latch in loop.latches}
        later: dict[Block, set[Block]] = {}
        changed = True
        while changed:
            changed = False
            for block in reversed(self.flow.order):
                onward = [each for each in block.successors if block in latches or not only_exits(each)]
                known = [later[each] | {each} for each in onward if each in later]
                if known or not onward:
                    common = set.intersection(*known) if known else set()
                    changed |= later.get(block) != common
                    later[block] = common
        return {block: later.get(block, set()) - {block} for block in self.flow.order}

    def nearest(self, blocks: set[Block]) -> Block | None:
        return max(blocks, key=lambda block: len(self.later[block]), default=None)

    def reached(self, head: Block, end: Block | None) -> set[Block]:
        return {block for block in _reached(head.successors, end) if not only_exits(block)}

    def enclose(self, branch: Block) -> tuple[Block, Block] | None:
        """The nearest blocks around a branch such that lanes enter only by the first, and stay until the second."""
        for head in reversed([block for block in self.flow.order if self.flow.dominates(block, branch)]):
            end = self.nearest(self.later[head] & self.later[branch])
            if end is None or only_exits(end):
                return None
            inside = self.reached(head, end)
            if head not in inside and all(self.flow.dominates(head, block) for block in inside):
                return head, end
        return None

    def divergent_branches(self) -> list[Block]:
        """Lanes that exit leave the others together, so such a branch does not count."""
        varying: set[Value] = set()
        parting: list[Block] = []
        size = -1
        while size != len(varying):
            size = len(varying)
            for block in self.flow.order:
                for each in block.instructions:
                    if _differs_by_lane(each) or not varying.isdisjoint(each.operands):
                        varying.update(each.results)
                is_varying = not varying.isdisjoint(block.terminator.operands)
                if is_varying and block not in parting and not any(map(only_exits, block.successors)):
                    parting.append(block)
                    varying |= self._path_dependent(block)
        return parting

    def _path_dependent(self, branch: Block) -> set[Value]:
        end = self.nearest(self.later[branch])
        inside = self.reached(branch, end)
        values: set[Value] = set()
        for block in inside | ({end} if end else set()):
            loop = self.loops.get(block)
            if branch in inside and block in inside:  # lanes leave the loop in different rounds
                values.update(result for each in block.instructions for result in each.results)
            elif not loop or len(loop.latches) > 1:
                values.update(phi.result for phi in block.phis)
        return values


def _differs_by_lane(instruction: Instruction) -> bool:
    if instruction.op is Op.NATIVE:
        return any(name in instruction.attributes["text"] for name in _BY_LANE)
    access = instruction.attributes.get("access")
    return bool(access and (access.is_ordered or access.place in (Place.LOCAL, Place.GENERIC)))


def _refuse_exchanges_across_arms(graph: _Graph, parting: list[Block]) -> None:
    """PTX lets the lanes of one shuffle or vote sit at different instructions. The machine does not."""
    for branch in parting:
        end = graph.nearest(graph.later[branch])
        first, second = (_reached([arm], end) for arm in branch.successors)
        sites = (
            [
                each
                for block in graph.flow.order
                if block in arm
                for each in block.instructions
                if "exchange" in each.attributes
            ]
            for arm in (first - second, second - first)
        )
        for a, b in product(*sites):
            masks = [each.attributes["gathers"] or I32.mask for each in (a, b)]
            if a.attributes["exchange"] == b.attributes["exchange"] and masks[0] & masks[1]:
                raise b.refusal("lanes on both sides of a branch may meet in this exchange: do it after the branch")


def _drop_needless_gathering(flow: Flow, parting: list[Block]) -> None:
    apart: set[Block] = set()  # lanes may come to these separately
    pending = [arm for block in parting for arm in block.successors]
    while pending:
        if (block := pending.pop()) not in apart:
            apart.add(block)
            if not any(each.attributes.get("gathers") == I32.mask for each in block.instructions):
                pending += block.successors
    for block in flow.order:
        is_apart = block in apart
        for each in [each for each in block.instructions if "gathers" in each.attributes]:
            if is_apart:
                is_apart = each.attributes["gathers"] != I32.mask
            elif each.attributes.get("orders_memory"):
                each.operands, each.attributes["text"] = [], "NOP"
            else:
                block.instructions.remove(each)


def _yield_while_polling(flow: Flow) -> None:
    """A loop may wait for another lane of its own warp, which must then get its turn."""
    for loop in flow.loops():
        if any(_polls(each) for block in loop.blocks for each in block.instructions):
            pause = Instruction(Op.CALL, attributes={"text": "YIELD", "access": ORDERED})
            loop.header.instructions.insert(len(loop.header.phis), pause)


def _polls(instruction: Instruction) -> bool:
    attributes = instruction.attributes
    is_volatile_load = attributes.get("packed") and instruction.results and attributes["access"].is_ordered
    return bool(attributes.get("polls") or is_volatile_load)
