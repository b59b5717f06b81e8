"""Where the lanes of a warp may part, and which blocks enclose that."""

from collections.abc import Container, Iterable

from relower.backends.nvidia.natives import Place
from relower.ir.flow import Flow, Loop
from relower.ir.function import Block, Instruction
from relower.ir.ops import Op
from relower.ir.values import Value

_BY_LANE = ("SR_TID", "SR_LANEID", "MASK")


def only_exits(block: Block) -> bool:
    """Or traps, which ends the whole launch, and needs no other lane before that."""
    if block.successors or len(block.instructions) == 1:
        return not block.successors
    return block.instructions[-2].attributes.get("traps", False) and not any(
        "gathers" in each.attributes for each in block.instructions
    )


def reached(starts: Iterable[Block], stops: Container[Block | None]) -> set[Block]:
    blocks, pending = set(), list(starts)
    while pending:
        if (block := pending.pop()) not in stops and block not in blocks:
            blocks.add(block)
            pending += block.successors
    return blocks


class Graph:
    """The paths through a function, or through one round of a loop. Lanes that leave those are not waited for."""

    def __init__(self, flow: Flow, loop: Loop | None = None) -> None:
        self.flow, self.loop = flow, loop
        self.order = [block for block in flow.order if not loop or block in loop.blocks]
        self.outside = set(flow.order) - set(self.order)
        self.latches = {latch for each in flow.loops() for latch in each.latches}
        self.later = self._post_dominators()

    def _onward(self, block: Block) -> list[Block]:
        if self.loop:
            return [each for each in block.successors if each not in self.outside and each is not self.loop.header]
        return [each for each in block.successors if block in self.latches or not only_exits(each)]

    def _post_dominators(self) -> dict[Block, set[Block]]:
        """The blocks that every lane comes to after each, unless it leaves first. Empty in an endless loop."""
        later: dict[Block, set[Block]] = {}
        changed = True
        while changed:
            changed = False
            for block in reversed(self.order):
                onward = self._onward(block)
                known = [later[each] | {each} for each in onward if each in later]
                if known or not onward:
                    common = set.intersection(*known) if known else set()
                    changed |= later.get(block) != common
                    later[block] = common
        return {block: later.get(block, set()) - {block} for block in self.order}

    def nearest(self, blocks: set[Block]) -> Block | None:
        return max(blocks, key=lambda block: len(self.later[block]), default=None)

    def between(self, head: Block, end: Block | None) -> set[Block]:
        return {block for block in reached(head.successors, {end, *self.outside}) if not only_exits(block)}

    def enclose(self, branch: Block) -> tuple[Block, Block] | None:
        """The nearest blocks around a branch such that lanes enter only by the first, and stay until the second."""
        for head in reversed([block for block in self.order if self.flow.dominates(block, branch)]):
            end = self.nearest(self.later[head] & self.later[branch])
            if end is None or only_exits(end):
                return None
            inside = self.between(head, end)
            if head not in inside and all(self.flow.dominates(head, block) for block in inside):
                return head, end
        return None


def divergent_branches(graph: Graph) -> list[Block]:
    """Lanes that exit leave the others together, so such a branch does not count. Each loop must have one latch."""
    headers = {loop.header for loop in graph.flow.loops()}
    varying: set[Value] = set()
    parting: list[Block] = []
    size = -1
    while size != len(varying):
        size = len(varying)
        for block in graph.order:
            for each in block.instructions:
                if _differs_by_lane(each) or not varying.isdisjoint(each.operands):
                    varying.update(each.results)
            is_varying = not varying.isdisjoint(block.terminator.operands)
            if is_varying and block not in parting and not any(map(only_exits, block.successors)):
                parting.append(block)
                varying |= _path_dependent(graph, block, headers)
    return parting


def _path_dependent(graph: Graph, branch: Block, headers: set[Block]) -> set[Value]:
    end = graph.nearest(graph.later[branch])
    inside = graph.between(branch, end)
    values: set[Value] = set()
    for block in inside | ({end} if end else set()):
        if branch in inside and block in inside:  # lanes leave the loop in different rounds
            values.update(result for each in block.instructions for result in each.results)
        elif block not in headers:
            values.update(phi.result for phi in block.phis)
    return values


def _differs_by_lane(instruction: Instruction) -> bool:
    if instruction.op is Op.NATIVE:
        return any(name in instruction.attributes["text"] for name in _BY_LANE)
    access = instruction.attributes.get("access")
    return bool(access and (access.is_ordered or access.place in (Place.LOCAL, Place.GENERIC)))
