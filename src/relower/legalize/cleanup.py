"""Remove what has no effect, and take out of loops what does not change in them."""

from relower.ir import ops
from relower.ir.flow import Flow, add_preheaders, redirect, tidy
from relower.ir.function import Function, Instruction, Result
from relower.ir.ops import Op
from relower.ir.values import Register, Value, uniform_bits


def clean_up(function: Function) -> None:
    _settle_branches(function)
    while _remove_trivial_phi(function):
        pass
    _join_blocks(function)
    remove_dead_code(function)


def remove_dead_code(function: Function) -> None:
    pending = [each for each in function.instructions() if each.op in ops.EFFECTS or not each.results]
    live = set(pending)
    while pending:
        for value in pending.pop().inputs:
            if isinstance(value, Result) and value.instruction not in live:
                live.add(value.instruction)
                pending.append(value.instruction)
    for block in function.blocks:
        block.instructions = [instruction for instruction in block.instructions if instruction in live]


def hoist_invariants(function: Function) -> None:
    add_preheaders(function)
    flow = Flow(function)
    for loop in reversed(flow.loops()):
        (preheader,) = flow.entries(loop)
        changing = {result for block in loop.blocks for each in block.instructions for result in each.results}
        for block in flow.order:
            if block in loop.blocks and all(flow.dominates(block, latch) for latch in loop.latches):
                staying = []
                for instruction in block.instructions:
                    if _can_move(instruction, block is loop.header) and changing.isdisjoint(instruction.inputs):
                        preheader.instructions.insert(-1, instruction)
                        changing.difference_update(instruction.results)
                    else:
                        staying.append(instruction)
                block.instructions = staying


def _can_move(instruction: Instruction, runs_anyway: bool) -> bool:
    if any(isinstance(operand, Register) for operand in instruction.operands):
        return False
    return instruction.op in ops.PURE and (runs_anyway or instruction.op not in ops.DIVISIONS)


def _settle_branches(function: Function) -> None:
    for block in function.blocks:
        end = block.terminator
        if end.op is Op.BRANCH and ((truth := uniform_bits(end.operands[0])) is not None or len(block.successors) == 1):
            block.instructions[-1] = Instruction(Op.JUMP, blocks=[end.blocks[truth == 0]], line=end.line)
    tidy(function)


def _remove_trivial_phi(function: Function) -> bool:
    replacements: dict[Value, Value] = {}
    for block in function.blocks:
        for phi in block.phis:
            sources = {replacements.get(value, value) for value in phi.operands} - {phi.result}
            if len(sources) == 1 and phi.result not in replacements.values():
                replacements[phi.result] = sources.pop()
                block.instructions.remove(phi)
    if replacements:
        function.substitute(replacements)
    return bool(replacements)


def _join_blocks(function: Function) -> None:
    """Append each block to its only predecessor, where that leads nowhere else."""
    flow, joined = Flow(function), set()
    for block in flow.order:
        while (
            block not in joined and block.terminator.op is Op.JUMP and len(flow.predecessors[block.successors[0]]) == 1
        ):
            (following,) = block.successors
            joined.add(following)
            block.instructions[-1:] = following.instructions
            for successor in following.successors:
                for phi in successor.phis:
                    redirect(phi, following, block)
    function.blocks = [block for block in flow.order if block not in joined]
