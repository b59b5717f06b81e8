"""How much the compiler takes on. Each limit lies well above real kernels, and past it the refusal comes at once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from relower.errors import Reason, Refused
from relower.ir.flow import Flow
from relower.ir.function import Function

MOST_FILE_BYTES = 64 << 20
MOST_DATA_BYTES = 256 << 20  # of one constant, or of one variable's first value
DEEPEST_BRACKETS = 64  # of types and constants; LLVM's own parser recurses, and would overflow its stack
MOST_LANES = 1 << 16  # and bits of an integer
MOST_INSTRUCTIONS = 50_000  # of a kernel, with its calls inlined
MOST_INLINED = 4_000_000  # instructions of a whole file
MOST_BLOCKS = 4_000
DEEPEST_LOOPS = 32
MOST_LOWERED = 200_000  # instructions that one pass may make


def within(count: int, limit: int, whose: str, what: str) -> None:
    if count > limit:
        raise Refused(Reason.UNSUPPORTED_IR, f"{whose} is past the compiler's limit of {limit:,} {what}")


def check_size(function: Function) -> None:
    name = function.name
    within(sum(len(block.instructions) for block in function.blocks), MOST_INSTRUCTIONS, name, "instructions")
    within(len(function.blocks), MOST_BLOCKS, name, "blocks")
    depths = Counter(block for loop in Flow(function).loops() for block in loop.blocks)
    within(max(depths.values(), default=0), DEEPEST_LOOPS, name, "nested loops")


@contextmanager
def bounded_depth(whose: str) -> Iterator[None]:
    """Analyses follow types and chains of operations by recursion, as far as Python's stack allows."""
    try:
        yield
    except RecursionError:
        raise Refused(
            Reason.UNSUPPORTED_IR, f"{whose} nests types or chains operations deeper than the compiler can follow"
        ) from None
