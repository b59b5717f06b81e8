"""Colour the virtual registers."""

from relower.backends.nvidia.code import Code, Virtual
from relower.backends.nvidia.liveness import Liveness
from relower.backends.nvidia.scheduling import schedule
from relower.backends.nvidia.spilling import reuse_reloads, spill, worth
from relower.errors import Reason, Refused
from relower.sass.columns import PT, STACK_POINTER

_SPARE = 8  # registers that may be spent to save waits
_MOST_KEPT = 24  # for reloads
_MARGIN = 3
_FREE = 30  # with no more than these, a multiprocessor holds all the warps that it can


def allocate_registers(code: Code, registers: int) -> None:
    """Use only the first `registers`. Where there are spills, some of those are kept for reloads that start early."""
    if _fits(code, registers):
        return
    kept = min(_MOST_KEPT, registers * 2 // 5)
    try:
        _spill_until_it_fits(code, registers - kept)
    except Refused:  # what cannot be spilled needs those too
        _spill_until_it_fits(code, registers)
        return
    plain = [chunk.steps for chunk in code.chunks]
    for margin in range(_MARGIN, kept, _MARGIN):  # the scheduler counts words, but pairs and quads need room too
        reuse_reloads(code, registers - (kept + margin) // 2)
        schedule(code, registers - margin, batch=kept * 2 // 3)
        if _fits(code, registers):
            return
        for chunk, steps in zip(code.chunks, plain, strict=True):
            chunk.steps = steps
    _spill_until_it_fits(code, registers)


def _spill_until_it_fits(code: Code, registers: int) -> None:
    while not _fits(code, registers):
        liveness = Liveness(code)
        worths = worth(code, liveness)
        order = sorted(
            liveness.starts, key=lambda each: (each.can_spill, -worths[each] if each.can_spill else -each.size)
        )
        if not (left := _colour(order, liveness, liveness.conflicts(), registers)):
            return
        if not all(each.can_spill for each in left):
            raise Refused(Reason.NO_FREE_REGISTER, f"{registers} registers are too few")
        spill(code, [each for each in left if each.is_predicate] or left)


def used_registers(code: Code) -> int:
    ends = ((each.number or 0) + each.size for each in code.virtuals() if not each.is_predicate)
    named = (number for is_predicate, number in code.kept if not is_predicate)
    overwritten = (number for step in code.steps() if step.is_call for number in step.overwrites)
    return max([STACK_POINTER + 1, *ends, *(number + 1 for number in (*named, *overwritten))])


def _fits(code: Code, registers: int) -> bool:
    liveness = Liveness(code)
    conflicts, order = liveness.conflicts(), sorted(liveness.starts, key=lambda each: -each.size)
    if _colour(order, liveness, conflicts, registers):
        return False
    spare = min(registers, max(used_registers(code) + _SPARE, _FREE))
    if _colour(order, liveness, liveness.with_late_reads(conflicts), spare):
        _colour(order, liveness, conflicts, registers)
    return True


def _colour(order: list[Virtual], liveness: Liveness, conflicts: list[int], registers: int) -> list[Virtual]:
    """Give each the lowest registers that are free. Return those that got none."""
    held, barred = ([[0] * registers, [0] * PT] for _ in range(2))
    for is_predicate, number in ((False, STACK_POINTER), *liveness.code.kept):
        if number < len(barred[is_predicate]):
            barred[is_predicate][number] = -1
    for number, mask in liveness.overwritten.items():
        if number < registers:
            barred[False][number] |= mask
    barred[True] = [each | liveness.across_calls for each in barred[True]]
    for virtual in order:
        occupants, enemies, start = held[virtual.is_predicate], barred[virtual.is_predicate], liveness.starts[virtual]
        words, virtual.number = list(enumerate(range(start, start + virtual.size))), None
        for base in range(0, len(occupants) - virtual.size + 1, virtual.size):
            if not any(conflicts[word] & occupants[base + n] or enemies[base + n] >> word & 1 for n, word in words):
                virtual.number = base
                for n, word in words:
                    occupants[base + n] |= 1 << word
                    enemies[base + n] |= conflicts[word]
                break
    return [virtual for virtual in order if virtual.number is None]
