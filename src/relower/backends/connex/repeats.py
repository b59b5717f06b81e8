"""Turn `llvm.connex.repeat.x.times` and `llvm.connex.end.repeat` into an ordinary counted loop."""

from relower.ir.builder import Builder
from relower.ir.flow import Flow, reverse_postorder, split_block
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Condition
from relower.ir.terms import Term
from relower.ir.types import I64
from relower.ir.values import constant

BEGIN, END = "llvm.connex.repeat.x.times", "llvm.connex.end.repeat"


def expand_repeats(function: Function) -> None:
    """Innermost first: the last beginning is followed by its own end before any other."""
    while marks := [(block, each) for block in Flow(function).order for each in block.instructions if _is(each, BEGIN)]:
        _expand(function, *marks[-1])
    for instruction in function.instructions():
        if _is(instruction, END):
            raise instruction.refusal("this ends no REPEAT")


def _is(instruction: Instruction, callee: str) -> bool:
    return instruction.attributes.get("callee") == callee


def _expand(function: Function, before: Block, begin: Instruction) -> None:
    if (
        len(begin.operands) != 1
        or begin.results
        or begin.operands[0].type != begin.operands[0].type.as_integer().element
    ):
        raise begin.refusal("a REPEAT takes one integer")
    header = split_block(function, before, before.instructions.index(begin) + 1)
    before.instructions.remove(begin)
    ends = {block: each for block in function.blocks for each in reversed(block.instructions) if _is(each, END)}
    body = reverse_postorder(header, lambda block: [] if block in ends else block.successors)
    latches, flow = [block for block in body if block in ends], Flow(function)
    if len(latches) != 1 or not all(
        flow.dominates(header, block) and (block in ends or block.successors) for block in body
    ):
        raise begin.refusal("every path from a REPEAT must lead to its one end")
    (latch,) = latches
    after = split_block(function, latch, latch.instructions.index(ends[latch]) + 1)

    build = Builder()
    build.line = begin.line
    build.at_end(before)
    before.instructions.pop()
    count = Term(build, build.convert(begin.operands[0], I64, signed=True))
    build.branch(count.compare(Condition.SGT, 0).value, header, after)  # the hardware would take 0 for 65536
    build.before(header.instructions[0], header)
    left = build.phi(I64, {before: count.value})
    build.at_end(latch)
    del latch.instructions[-2:]
    fewer = Term(build, left.result) - 1
    left.blocks.append(latch)
    left.operands.append(fewer.value)
    build.branch(fewer.ne(0).value, header, after).attributes["repeat"] = True

    # What the body computes is zero afterwards if it never ran.
    build.before(after.instructions[0], after)
    outside = [each for block in function.blocks if block not in body for each in block.instructions]
    used = {value for each in outside for value in each.inputs}
    escaping = [value for block in body for each in block.instructions for value in each.results if value in used]
    joined = {
        value: build.phi(value.type, {before: constant(value.type, 0), latch: value}).result for value in escaping
    }
    for instruction in outside:
        instruction.substitute(joined)
