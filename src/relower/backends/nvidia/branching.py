"""Expansions that need blocks of their own."""

from collections.abc import Callable, Sequence

from relower.ir.builder import Builder
from relower.ir.flow import split_block
from relower.ir.function import Block, Function, Instruction, Program
from relower.ir.values import Value


class Brancher(Builder):
    """Builds at the end of a block, and may go on in another."""

    def rarely(self, predicate: Value, make: Callable[[], Value], usual: Value) -> Value:
        """What `make` builds, run only where the predicate holds; elsewhere `usual`."""
        start, aside, after = self.block, self.function.add_block(), self.function.add_block()
        self.branch(predicate, aside, after)
        self.at_end(aside)
        made = make()
        incoming = {start: usual, self.block: made}
        self.jump(after)
        self.at_end(after)
        return self.phi(usual.type, incoming).result

    def until(self, first: Value, step: Callable[[Value], tuple[Value, Value]]) -> Value:
        """Repeat `step`, which gives the next value and whether that is the last."""
        start, body, after = self.block, self.function.add_block(), self.function.add_block()
        self.jump(body)
        self.at_end(body)
        phi = self.phi(first.type, {start: first})
        following, is_last = step(phi.result)
        phi.blocks.append(body)
        phi.operands.append(following)
        self.branch(is_last, after, body)
        self.at_end(after)
        return following


def expand_each(
    function: Function,
    wanted: Callable[[Instruction], bool],
    expand: Callable[[Brancher, Instruction], Sequence[Value]],
) -> None:
    build, replacements = Brancher(Program([function])), dict[Value, Value]()
    sites: list[tuple[Block, Instruction]] = [
        (b, each) for b in function.blocks for each in b.instructions if wanted(each)
    ]
    for block, instruction in reversed(sites):
        rest = split_block(function, block, block.instructions.index(instruction) + 1)
        del block.instructions[-2:]
        build.at_end(block)
        build.line = instruction.line
        replacements.update(zip(instruction.results, expand(build, instruction), strict=True))
        build.jump(rest)
    function.substitute(replacements)
