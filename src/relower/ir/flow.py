"""The flow graph: order, dominators, loops, and edits that keep phis right."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Op

Node = TypeVar("Node", bound=Hashable)


def reverse_postorder(entry: Node, successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The reachable nodes, each before those that it dominates."""
    order, seen, path = [], {entry}, [(entry, list(successors(entry)))]
    while path:
        node, pending = path[-1]
        if not pending:
            order.append(node)
            path.pop()
        elif (following := pending.pop()) not in seen:
            seen.add(following)
            path.append((following, list(successors(following))))
    return order[::-1]


@dataclass(frozen=True)
class Loop:
    header: Block
    latches: tuple[Block, ...]
    blocks: frozenset[Block]


class Flow:
    """A function's flow graph at the time of asking."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function.blocks[0], lambda block: block.successors)
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self._bit = {block: 1 << index for index, block in enumerate(self.order)}
        self._dominators = self._find_dominators()

    def dominates(self, first: Block, second: Block) -> bool:
        return bool(self._dominators[second] & self._bit[first])

    def loops(self) -> list[Loop]:
        """The natural loops, outer ones first."""
        loops = []
        for header in self.order:
            if latches := tuple(block for block in self.predecessors[header] if self.dominates(header, block)):
                blocks, pending = {header}, list(latches)
                while pending:
                    if (block := pending.pop()) not in blocks:
                        blocks.add(block)
                        pending += self.predecessors[block]
                loops.append(Loop(header, latches, frozenset(blocks)))
        return loops

    def entries(self, loop: Loop) -> list[Block]:
        return [block for block in self.predecessors[loop.header] if block not in loop.blocks]

    def _find_dominators(self) -> dict[Block, int]:
        dominators = dict.fromkeys(self.order, -1) | {self.order[0]: 1}
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                common = -1
                for predecessor in self.predecessors[block]:
                    common &= dominators[predecessor]
                changed |= dominators[block] != common | self._bit[block]
                dominators[block] = common | self._bit[block]
        return dominators


def redirect(instruction: Instruction, old: Block, new: Block) -> None:
    instruction.blocks = [new if block is old else block for block in instruction.blocks]


def split_edges(function: Function, sources: list[Block], target: Block) -> Block:
    """Lead the edges from `sources` through one new block."""
    between = Block()
    function.blocks.insert(function.blocks.index(target), between)
    for source in sources:
        redirect(source.terminator, target, between)
    for phi in target.phis:
        incoming = dict(zip(phi.blocks, phi.operands, strict=True))
        moved = [incoming.pop(source) for source in sources]
        if len(moved) > 1:
            between.instructions.append(Instruction(Op.PHI, moved, phi.types, blocks=sources, line=phi.line))
            moved = [between.instructions[-1].result]
        phi.blocks, phi.operands = [*incoming, between], [*incoming.values(), *moved]
    between.instructions.append(Instruction(Op.JUMP, blocks=[target]))
    return between


def split_block(function: Function, block: Block, index: int) -> Block:
    """Move the instructions from `index` on to a new block, which the old one jumps to."""
    rest = Block(instructions=block.instructions[index:])
    function.blocks.insert(function.blocks.index(block) + 1, rest)
    block.instructions[index:] = [Instruction(Op.JUMP, blocks=[rest])]
    for successor in rest.successors:
        for phi in successor.phis:
            redirect(phi, block, rest)
    return rest


def add_preheaders(function: Function) -> None:
    """Give every loop one entry, from a block that leads nowhere else."""
    flow = Flow(function)
    for loop in flow.loops():
        entries = flow.entries(loop)
        if len(entries) > 1 or len(entries[0].successors) > 1:
            split_edges(function, entries, loop.header)


def tidy(function: Function) -> Flow:
    """Put the blocks in order, and drop those that cannot be reached and the phi operands of lost edges."""
    flow = Flow(function)
    function.blocks = list(flow.order)
    for block in flow.order:
        for phi in block.phis:
            incoming = dict(zip(phi.blocks, phi.operands, strict=True))
            phi.blocks = list(flow.predecessors[block])
            phi.operands = [incoming[predecessor] for predecessor in phi.blocks]
    return flow
