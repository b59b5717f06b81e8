"""What the legalizer needs to know about a machine."""

from dataclasses import dataclass

from relower.ir.function import Instruction
from relower.ir.ops import Op


@dataclass(frozen=True)
class Target:
    """The features speak of operations on `bits` bits. Wider halves are handled without them."""

    bits: int
    funnel_shift: bool = False
    saturating_shift: bool = False  # a count of `bits` or more gives zero, or the sign
    carry_flag: bool = False  # a carry can be passed on once; a chain is never built
    compare_with_flags: bool = False
    has_floats: bool = True
    lacks: frozenset[Op] = frozenset()  # of those that `expansions` can do without
    keeps_whole: frozenset[Op] = frozenset()  # not halved, because the back end splits them after allocation
    vectors_only: bool = False  # scalars run elsewhere and are left alone

    def runs(self, instruction: Instruction) -> bool:
        return instruction.is_vector or not self.vectors_only
