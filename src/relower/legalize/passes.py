"""The order of the passes."""

from relower.ir import ops
from relower.ir.function import Function, Instruction
from relower.legalize.cleanup import hoist_invariants
from relower.legalize.expansions import expand
from relower.legalize.halving import halve
from relower.legalize.promotion import promote
from relower.legalize.ranges import greatest
from relower.legalize.rewriter import Replacement, Rewriter, rewrite
from relower.legalize.softening import soften
from relower.legalize.target import Target

WIDEST = 64


def optimize(function: Function) -> None:
    """Fold constants, share common subexpressions, drop dead code and hoist loop invariants, in place."""
    rewrite(function)
    hoist_invariants(function)


def halve_past_widest(function: Function) -> None:
    """Take scalar arithmetic on up to 128 bits down to 64. Loads, stores and conversions of that width stay."""
    promote(function, Target(bits=8))
    halve(function, 2 * WIDEST, Target(WIDEST))


def legalize(function: Function, target: Target) -> None:
    """Leave only what the target can do, in place."""

    def keep_count_in_range(build: Rewriter, instruction: Instruction) -> Replacement:
        # LLVM makes such a lane poison, which a program may discard; the machine must not even try it.
        if instruction.op not in ops.SHIFTS or not target.runs(instruction):
            return None
        value, count = build.terms(instruction)
        return value.apply(instruction.op, count & value.bits - 1) if greatest(count.value) >= value.bits else None

    def supply_what_it_lacks(build: Rewriter, instruction: Instruction) -> Replacement:
        return expand(build, instruction) if instruction.op in target.lacks and target.runs(instruction) else None

    if not target.has_floats:
        soften(function, target)
    promote(function, target)
    bits = WIDEST
    while bits > target.bits:
        halve(function, bits, target)
        bits //= 2
    if not target.saturating_shift:
        rewrite(function, keep_count_in_range)
    rewrite(function, supply_what_it_lacks)
