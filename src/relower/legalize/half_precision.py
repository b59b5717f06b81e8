"""IEEE half precision on 16-bit integers, rounded to nearest even, with subnormals and without branches.

An exponent here is the biased field minus one, and zero for a subnormal. Adding the significand with its leading bit
then yields the packed number, and a carry out of rounding lands in the exponent by itself.
"""

from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F64, I64
from relower.ir.values import constant

SIGN, MAGNITUDE, INFINITY, QUIET_BIT = 0x8000, 0x7FFF, 0x7C00, 9
_PLACES = 10  # of the fraction
_BELOW_ALL = -100  # the exponent of a zero


def add(a: Term, b: Term) -> Term:
    swapped = (a & MAGNITUDE).below(b & MAGNITUDE)
    large = swapped.select(b, a)
    x, y = large & MAGNITUDE, (a ^ b ^ large) & MAGNITUDE
    (exponent, x_digits), (y_exponent, y_digits) = _unpack(x), _unpack(y)
    subtracts = (a ^ b).sign_fill()
    total = (x_digits << 3) + _shift_sticky(y_digits << 3, exponent - y_exponent).negate_where(subtracts)
    # Bring the leading bit to 14, as far as the exponent allows. A cancellation that deep has lost no bits.
    exponent += 1
    places = (total.apply(Op.CTLZ) - 1).apply(Op.UMIN, exponent)
    cancelled = total.eq(0)
    size = _round(exponent - places, total << places).cleared_if(cancelled)
    is_nan = x.above(INFINITY) | y.eq(INFINITY) & subtracts.ne(0)
    sign = large.cleared_if(cancelled) | a & b
    return _finish(sign, size, x.above(INFINITY - 1), is_nan)


def multiply(a: Term, b: Term) -> Term:
    x, y = a & MAGNITUDE, b & MAGNITUDE
    (x_exponent, x_digits), (y_exponent, y_digits) = _normalise(x), _normalise(y)
    low, high = x_digits.wide_product(y_digits)
    carry = high >> 15
    digits = high >> carry | high & carry | low.ne(0).resize(16)
    size = _round_any(x_exponent + y_exponent + carry - 24, digits)
    is_zero, largest = x.eq(0) | y.eq(0), x.apply(Op.UMAX, y)
    is_infinite = largest.above(INFINITY - 1)
    return _finish(a ^ b, size.cleared_if(is_zero), is_infinite, largest.above(INFINITY) | is_infinite & is_zero)


def divide(a: Term, b: Term) -> Term:
    x, y = a & MAGNITUDE, b & MAGNITUDE
    (x_exponent, x_digits), (y_exponent, y_digits) = _normalise(x), _normalise(y)
    quotient, remainder = _divide_digits(x_digits, y_digits)
    carry = quotient >> 12
    digits = quotient << 3 >> carry | remainder.ne(0).resize(16)
    size = _round_any(x_exponent - y_exponent + carry + 13, digits)
    size = size.cleared_if(x.eq(0) | y.eq(INFINITY))
    is_infinite = x.eq(INFINITY) | y.eq(0)
    return _finish(a ^ b, size, is_infinite, _unordered(a, b) | is_infinite & x.eq(y))


def _divide_digits(x: Term, y: Term) -> tuple[Term, Term]:
    """4096 x / y and its remainder, for normalised significands. Checked for every pair of them."""
    reciprocal = 47746 - (y >> 1)  # with 14 binary places: the chord 2.9142 - 2y, and then two steps of Newton's
    for _ in range(2):
        reciprocal = reciprocal.wide_product(-(reciprocal.wide_product(y)[1] << 1))[1] << 1
    quotient = x.wide_product(reciprocal)[1] - 4 >> 2  # never too much, and at most two too little
    y >>= 5
    remainder = (x << 7) - quotient * y
    for _ in range(2):
        fits = (~remainder.below(y)).resize(16)
        quotient, remainder = quotient + fits, remainder - fits * y
    return quotient, remainder


def multiply_add(a: Term, b: Term, c: Term) -> Term:
    """Rounded once. The product and the addend meet as 32-bit significands, each with its leading bit at 29."""
    x, y, z = a & MAGNITUDE, b & MAGNITUDE, c & MAGNITUDE
    (x_exponent, x_digits), (y_exponent, y_digits), (z_exponent, z_digits) = map(_normalise, (x, y, z))
    low, high = x_digits.wide_product(y_digits)
    carry, product, addend = high >> 15, low.merge(high) >> 1, z_digits.resize(32) << 14
    product, is_zero = carry.ne(0).select(product >> 1, product), x.eq(0) | y.eq(0)
    product_exponent = is_zero.select(_BELOW_ALL, x_exponent + y_exponent + carry - 24)
    addend_exponent = z.eq(0).select(_BELOW_ALL, z_exponent - 5)

    distance = product_exponent - addend_exponent
    swapped = distance.less(0) | distance.eq(0) & product.below(addend)
    small = _shift_sticky(swapped.select(product, addend), distance.apply(Op.ABS).resize(32))
    subtracts = (a ^ b ^ c).sign_fill()
    total = swapped.select(addend, product) + small.negate_where(subtracts.resize(32, signed=True))
    places, cancelled = total.apply(Op.CTLZ) - 1, total.eq(0)
    low, high = (total << places).halves()
    exponent = swapped.select(addend_exponent, product_exponent) + 1 - places.resize(16)
    size = _round_any(exponent.apply(Op.SMIN, 30), high | low.ne(0).resize(16)).cleared_if(cancelled)

    largest = x.apply(Op.UMAX, y)
    overflows, adds_infinity = largest.above(INFINITY - 1), z.above(INFINITY - 1)
    sign = (adds_infinity | swapped & ~overflows).select(c, a ^ b)
    sign = (cancelled & ~overflows & ~adds_infinity).select((a ^ b) & c, sign)
    is_nan = _unordered(largest, z) | overflows & (is_zero | adds_infinity & subtracts.ne(0))
    return _finish(sign, size, overflows | adds_infinity, is_nan)


def square_root(a: Term) -> Term:
    """Twelve bits, one at a time. No root lies halfway between two halves, so the last bit alone rounds it."""
    x = a & MAGNITUDE
    exponent, digits = _normalise(x)
    radicand, root, remainder = digits >> (exponent & 1), a.like(0), a.like(0)
    for place in range(14, -10, -2):
        remainder = remainder << 2 | (radicand >> place & 3 if place > 2 else 0)
        trial = root << 2 | 1
        too_big = remainder.below(trial)
        root, remainder = root << 1 | (~too_big).resize(16), remainder - trial.cleared_if(too_big)
    size = (exponent + 9 >> 1 << _PLACES) + (root + 1 >> 1)
    return _finish(a, size.cleared_if(x.eq(0)), x.eq(INFINITY), x.above(INFINITY) | a.above(SIGN))


def nearest_whole(a: Term) -> Term:
    """Ties go to the even number."""
    x, one = a & MAGNITUDE, 15 << _PLACES
    places = (25 - (x >> _PLACES)).apply(Op.SMAX, 0) & 15  # of the fraction
    fraction = (a.like(1) << places) - 1
    size = x + (fraction + (x >> places & 1) >> 1) & ~fraction
    size = x.below(one).select(a.like(one).cleared_if(x.below(one - (1 << _PLACES) + 1)), size)
    return size | x.above(INFINITY).resize(16) << QUIET_BIT | a & SIGN


def compare(condition: Condition, a: Term, b: Term) -> Term:
    if condition in (Condition.ORD, Condition.UNO):
        return _unordered(a, b) ^ (condition is Condition.ORD)
    relation = condition.relation
    holds = _rank(a).compare(Condition(relation if relation in ("eq", "ne") else "s" + relation), _rank(b))
    return holds | _unordered(a, b) if condition[0] == "u" else holds & _is_number(a) & _is_number(b)


def extreme(op: Op, a: Term, b: Term) -> Term:
    return (compare(Condition.OLT if op is Op.FMIN else Condition.OGT, b, a) | ~_is_number(a)).select(b, a)


def from_integer(value: Term, signed: bool) -> Term:
    value = value.resize(max(value.bits, 16), signed=signed)
    size = value.apply(Op.ABS) if signed else value
    size = size.apply(Op.UMIN, 0xFFFF).resize(16) if value.bits > 16 else size  # 65520 and more are infinite
    places = (size | 1).apply(Op.CTLZ)
    digits = size << places
    packed = _round(29 - places, digits >> 1 | digits & 1).cleared_if(size.eq(0))
    return packed | (value >> value.bits - 16).resize(16) & SIGN if signed else packed


def to_integer(a: Term, bits: int) -> Term:
    """Toward zero. LLVM leaves the result undefined where it does not fit."""
    exponent, digits = _unpack(a & MAGNITUDE)
    size = (digits << 5 >> (29 - exponent & 15)).cleared_if(exponent.below(14))
    return size.resize(bits).negate_where(a.sign_fill().resize(bits, signed=True))


def to_single(a: Term) -> Term:
    x = a & MAGNITUDE
    exponent, digits = _normalise(x)
    field = x.above(INFINITY - 1).select(0xFE, exponent + 107)
    high = ((field << 7) + (digits >> 8)).cleared_if(x.eq(0)) | x.above(INFINITY).resize(16) << 6
    return (digits << 8).merge(high | a & SIGN)


def from_single(a: Term) -> Term:
    low, high = a.halves()
    field = high >> 7 & 0xFF
    digits = (high << 7 | low >> 9) & 0x3FFF | 0x4000 | (low << 7).ne(0).resize(16)
    size = _round_any((field - 113).apply(Op.SMIN, 30), digits)
    return _finish(high, size, field.eq(0xFF), field.eq(0xFF) & digits.ne(0x4000))


def exact_sum(vector: Term, start: Term) -> Term:
    """The lanes send integer sums; the scalar unit puts them together, exactly, and rounds once."""
    build, x = vector.builder, vector & MAGNITUDE
    exponent, digits = _unpack(x)
    negative = vector.sign_fill()
    digits, places, upper = digits.negate_where(negative), exponent & 15, -(exponent >> 4)
    low, high = digits << places, digits.ashr(1).ashr(places ^ 15)
    is_nan = x.above(INFINITY)
    special = [(is_nan | vector.eq(infinity)).resize(16) for infinity in (INFINITY, SIGN | INFINITY)]
    parts = [(low, False), (high, True), (low & upper, False), (high & upper, True), (negative, True)]
    lows, highs, upper_lows, upper_highs, minus_negatives, positive_infinities, negative_infinities = (
        Term(build, build.op(Op.SUM, part.value, type=I64, signed=signed))
        for part, signed in [*parts, *((each, False) for each in special)]
    )
    units = lows + (highs << 16) + (upper_lows + (upper_highs << 16)) * 0xFFFF  # of 2^-24; upper lanes weigh 2^16

    # A double holds every sum that does not overflow a half. Its own addition deals with infinities and zeros' signs.
    scaled = build.op(Op.FMUL, build.convert(units.value, F64, signed=True), constant(F64, 2.0**-24))
    total = build.select(
        minus_negatives.eq(-vector.value.type.lanes).value, build.op(Op.FNEG, build.op(Op.FABS, scaled)), scaled
    )
    for count, infinity in ((positive_infinities, float("inf")), (negative_infinities, float("-inf"))):
        total = build.op(Op.FADD, total, build.select(count.ne(0).value, constant(F64, infinity), constant(F64, -0.0)))
    total = build.op(Op.FADD, total, build.convert(build.bitcast(start.value, F16), F64))
    return Term(build, build.bitcast(build.convert(total, F16), start.value.type))


def _is_number(a: Term) -> Term:
    return (a & MAGNITUDE).below(INFINITY + 1)


def _unordered(a: Term, b: Term) -> Term:
    return (a & MAGNITUDE).above(INFINITY) | (b & MAGNITUDE).above(INFINITY)


def _rank(a: Term) -> Term:
    """An integer that is ordered as the number is; the same for both zeros."""
    return (a & MAGNITUDE).negate_where(a.sign_fill())


def _unpack(size: Term) -> tuple[Term, Term]:
    field = size >> _PLACES
    exponent = field - field.above(0).resize(16)
    return exponent, size - (exponent << _PLACES)


def _normalise(size: Term) -> tuple[Term, Term]:
    """The exponent plus five, and the significand with its leading bit at 15."""
    exponent, digits = _unpack(size)
    places = digits.apply(Op.CTLZ) & 15
    return exponent - places + 10, digits << places


def _shift_sticky(digits: Term, places: Term) -> Term:
    """Shift right, and set the lowest bit if any set bit was lost."""
    places = places.apply(Op.UMIN, digits.bits - 1)
    kept = digits >> places
    return kept | (kept << places).below(digits).resize(digits.bits)


def _round(exponent: Term, digits: Term) -> Term:
    """`digits` has four bits below those that are kept."""
    return (exponent << _PLACES) + (digits + 7 + (digits >> 4 & 1) >> 4)


def _round_any(exponent: Term, digits: Term) -> Term:
    """The same for an exponent that may be negative, with the leading bit at 14 or no bit at all."""
    shortfall = exponent & exponent.sign_fill()
    return _round(exponent - shortfall, _shift_sticky(digits, -shortfall))


def _finish(sign: Term, size: Term, is_infinite: Term, is_nan: Term) -> Term:
    size = (size.above(INFINITY) | is_infinite | is_nan).select(INFINITY, size)
    return size | is_nan.resize(16) << QUIET_BIT | sign & SIGN
