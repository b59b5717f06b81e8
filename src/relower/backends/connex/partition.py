"""Divide a function between the host and the lanes. The function is left with scalar code and launches."""

from collections import Counter
from collections.abc import Callable

from relower.backends.connex.addresses import Overlap, accesses_overlap
from relower.backends.connex.code import Segment
from relower.backends.connex.kernel import Service
from relower.backends.connex.loops import MOST_ACCESSES, CountedLoop, count_ahead, scalar_conflicts
from relower.connex.machine import sum_bits
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import Flow, add_preheaders, split_edges
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I64
from relower.ir.values import Parameter, Value

_JUMP_COST = 2  # the jump and its delay slot


def partition(function: Function, lanes: int) -> dict[Block, list[Segment]]:
    add_preheaders(function)
    for block in list(function.blocks):
        if block in block.successors and len(block.successors) == 2:  # keep copies for the exit out of the loop
            split_edges(function, [block], next(each for each in block.successors if each is not block))
    flow = Flow(function)
    replace_phis_by_copies(function, lambda phi: phi.is_vector)
    loops = flow.loops()
    depths = Counter(block for loop in loops for block in loop.blocks)
    outermost_entry = {block: flow.entries(loop)[0] for loop in reversed(loops) for block in loop.blocks}
    counted = {
        loop.header: count_ahead(function, flow.entries(loop)[0], loop.header)
        for loop in loops
        if len(loop.blocks) == 1
    }
    splitter = _Splitter(lanes)
    for block in flow.order:
        if loop := counted.get(block):
            splitter.split_loop(block, loop, depths[block])
        else:
            splitter.split(block, depths[block])
        for segment in splitter.segments[loop.launch if loop else block] if depths[block] else ():
            segment.constants_go_to = splitter.segments[outermost_entry[block]][-1]
    function.substitute(splitter.sums)
    return splitter.segments


def replace_phis_by_copies(function: Function, wanted: Callable[[Instruction], bool]) -> list[Instruction]:
    """Each phi gets a variable of its own, set on every edge by a copy. Returns those copies."""
    copies = []
    for block in function.blocks:
        for phi in filter(wanted, block.phis):
            variable = Parameter(phi.result.type)
            for source, value in zip(phi.blocks, phi.operands, strict=True):
                copy = Instruction(Op.MOVE, [value], line=phi.line)
                copy.results = (variable,)
                source.instructions.insert(-1, copy)
                copies.append(copy)
            block.instructions.remove(phi)
            phi.op, phi.operands, phi.blocks = Op.MOVE, [variable], []
            block.instructions.insert(len(block.phis), phi)
    return copies


class _Splitter:
    def __init__(self, lanes: int) -> None:
        self.spare_bits = 64 - sum_bits(lanes)
        self.build = Builder()
        self.segments: dict[Block, list[Segment]] = {}
        self.sums: dict[Value, Value] = {}

    def split(self, block: Block, depth: int) -> None:
        """Launches come as late as they can. The last segment is there even if it is empty."""
        old, block.instructions, self.segments[block] = block.instructions, [], []
        self.build.at_end(block)
        pending: list[Instruction] = []
        accesses: list[Instruction] = []
        sums: set[Value] = set()
        for instruction in old:
            if not sums.isdisjoint(instruction.operands) or _must_wait(instruction, accesses):
                self.segments[block].append(Segment(self._launch(), depth, pending))
                for each in pending:
                    self._receive(each)
                pending, accesses, sums = [], [], set()
            if not instruction.is_vector:
                self.build.insert(instruction)
                continue
            pending.append(instruction)
            if instruction.op in ops.LOADS | ops.STORES:
                accesses.append(instruction)
            if instruction.op is Op.SUM:
                sums.add(instruction.result)

    def split_loop(self, block: Block, loop: CountedLoop, depth: int) -> None:
        vector = [each for each in block.instructions if each.is_vector]
        self.build.before(loop.launch.terminator, loop.launch)
        repeats = "repeat" in block.terminator.attributes or depth == 1 or not _looping_costs_much(vector, loop)
        self.segments[loop.launch] = [Segment(self._launch(), depth, vector, loop, repeats)]
        old, block.instructions = block.instructions, []
        self.build.at_end(block)
        for instruction in old:
            if instruction.is_vector:
                self._receive(instruction)
            else:
                self.build.insert(instruction)

    def _launch(self) -> Instruction:
        return self.build.instruction(Op.CALL, None, callee=Service.LAUNCH)

    def _receive(self, instruction: Instruction) -> None:
        if instruction.op is Op.SUM:
            word = Term(self.build, self.build.op(Op.CALL, type=I64, callee=Service.RECEIVE)) << self.spare_bits
            total = word.apply(Op.ASHR if instruction.attributes["signed"] else Op.LSHR, self.spare_bits)
            self.sums[instruction.result] = total.value


def _must_wait(instruction: Instruction, accesses: list[Instruction]) -> bool:
    """Whether the pending vector instructions have to be launched before this one."""
    if not instruction.is_vector:
        return instruction.op in ops.TERMINATORS or any(scalar_conflicts(instruction, access) for access in accesses)
    if instruction.op not in ops.LOADS | ops.STORES:
        return False
    overlaps = {accesses_overlap(store, instruction) for store in accesses if store.op in ops.STORES}
    return len(accesses) == MOST_ACCESSES or not overlaps <= {Overlap.NEVER, Overlap.SAME}


def _looping_costs_much(body: list[Instruction], loop: CountedLoop) -> bool:
    """REPEAT adds a counter for each moving row. Round a short body that outweighs sending the body again."""
    work = sum(each.op is not Op.MOVE for each in body)
    return len(loop.streams) > 1 and work < 2 * (len(loop.streams) + _JUMP_COST)
