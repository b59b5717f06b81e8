"""Shift a pair of halves. Bits move out of the donor, the low half for a left shift, into the receiver."""

from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.values import uniform_bits
from relower.legalize.target import Target

Pair = tuple[Term, Term]  # low, high


def shift_halves(op: Op, value: Pair, count: Term, target: Target) -> Pair:
    known = uniform_bits(count.value)
    if known is None and target.funnel_shift:
        return _by_funnel(op, *value, count)
    donor, receiver = value if op is Op.SHL else value[::-1]
    if known is not None:
        donor, receiver = _by_constant(op, donor, receiver, known)
    else:
        donor, receiver = (_saturating if target.saturating_shift else _masked)(op, donor, receiver, count)
    return (donor, receiver) if op is Op.SHL else (receiver, donor)


def _directions(op: Op) -> tuple[Op, Op]:
    """The logical shift the same way, and the one the opposite way."""
    return (Op.SHL, Op.LSHR) if op is Op.SHL else (Op.LSHR, Op.SHL)


def _emptied(op: Op, donor: Term) -> Term:
    return donor.sign_fill() if op is Op.ASHR else donor.like(0)


def _by_constant(op: Op, donor: Term, receiver: Term, count: int) -> Pair:
    along, against = _directions(op)
    if count >= donor.bits:
        return _emptied(op, donor), donor.apply(op, count - donor.bits)
    return donor.apply(op, count), receiver.apply(along, count) | donor.apply(against, donor.bits - count)


def _by_funnel(op: Op, low: Term, high: Term, count: Term) -> Pair:
    zero = low.like(0)
    inputs = ((low, zero), (low, high)) if op is Op.SHL else ((low, high), (zero, high))
    return (
        inputs[0][0].apply(Op.FUNNEL, inputs[0][1], count, shift=op, high=False),
        inputs[1][0].apply(Op.FUNNEL, inputs[1][1], count, shift=op, high=True),
    )


def _saturating(op: Op, donor: Term, receiver: Term, count: Term) -> Pair:
    """Counts of 0 and of the half's width both rest on the shift by that width giving zero."""
    along, against = _directions(op)
    near = receiver.apply(along, count, saturating=True) | donor.apply(against, donor.bits - count, saturating=True)
    far = donor.apply(op, count - donor.bits, saturating=True)
    return donor.apply(op, count, saturating=True), count.above(donor.bits).select(far, near)


def _masked(op: Op, donor: Term, receiver: Term, count: Term) -> Pair:
    """No count reaches the half's width: the opposite shift takes two steps, and one more bit picks the case."""
    along, against = _directions(op)
    within = count & donor.bits - 1
    moved = donor.apply(op, within)
    near = receiver.apply(along, within) | donor.apply(against, 1).apply(against, within ^ donor.bits - 1)
    is_far, emptied = (count & donor.bits).ne(0), _emptied(op, donor)
    return is_far.select(emptied, moved), is_far.select(moved, near)
