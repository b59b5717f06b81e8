"""Division and square roots, from the hardware's approximate reciprocals by Newton's method.

Floats end with Markstein's correction by the exact remainder, which rounds correctly while nothing underflows.
"""

import math

from relower.backends.nvidia.branching import Brancher, expand_each
from relower.backends.nvidia.natives import fused, native
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I1, I32, I64
from relower.ir.values import Value, constant

_FRACTION, _BIAS, _SIGN = 52, 1023, 1 << 63
_INFINITE = 0x7FF


def divide_unsigned(a: Term, b: Term) -> tuple[Term, Term]:
    """The reciprocal is never too large, so the quotient is short by at most two."""
    build, bits = a.builder, a.bits
    divisor = native(build, f"I2F.U{bits}.RP {{0}}, {{1}}", F32, b.value)
    estimate = Term(build, native(build, "MUFU.RCP {0}, {1:m}", I32, divisor)) + ((bits << 23) - 2)
    inverse = Term(build, build.convert(build.bitcast(estimate.value, F32), a.value.type))
    for _ in range(bits // 32):
        inverse += inverse.wide_product(-b * inverse)[1]
    quotient = inverse.wide_product(a)[1]
    remainder = a + quotient * -b
    for _ in range(2):
        is_right = remainder.below(b)
        quotient, remainder = is_right.select(quotient, quotient + 1), is_right.select(remainder, remainder - b)
    return quotient, remainder


def lower_float_divisions(function: Function) -> None:
    expand_each(function, lambda each: each.op in (Op.FDIV, Op.FSQRT), _expand)


def _expand(build: Brancher, instruction: Instruction) -> list[Value]:
    type = instruction.result.type
    # A float has over twice the digits of a half, so rounding twice does no harm.
    operands = [build.convert(each, F32) if type == F16 else each for each in instruction.operands]
    if instruction.op is Op.FSQRT:
        result = _root(build, *operands)
    else:
        result = (_divide_doubles if type == F64 else _divide_floats)(build, *operands)
    return [build.convert(result, type)]


def _bits(build: Builder, value: Value) -> Term:
    return Term(build, build.bitcast(value, value.type.as_integer()))


def _top_word(build: Builder, value: Value) -> Term:
    return _bits(build, value).halves()[1] if value.type == F64 else _bits(build, value)


def _is(build: Builder, value: Value, condition: Condition, number: float) -> Term:
    return Term(build, build.compare(condition, value, constant(value.type, number)))


def _times(build: Builder, value: Value, number: float) -> Value:
    return build.op(Op.FMUL, value, constant(value.type, number))


def _estimate(build: Builder, function: str, value: Value) -> Value:
    if value.type == F32:
        return native(build, f"MUFU.{function} {{0}}, {{1:m}}", F32, value)
    high = native(build, f"MUFU.{function}64H {{0}}, {{1}}", I32, _top_word(build, value).value)
    return build.bitcast(build.merge(constant(I32, 1), high), F64)


def _quotient(build: Builder, a: Value, b: Value) -> Value:
    one, minus_b, inverse = constant(a.type, 1), build.negate(b), _estimate(build, "RCP", b)
    if a.type == F64:
        error = fused(build, minus_b, inverse, one)
        inverse = fused(build, inverse, fused(build, error, error, error), inverse)
    inverse = fused(build, inverse, fused(build, minus_b, inverse, one), inverse)
    quotient = build.op(Op.FMUL, inverse, a)
    return fused(build, inverse, fused(build, minus_b, quotient, a), quotient)


def _unless_special(build: Builder, a: Value, b: Value, quotient: Value) -> Value:
    """With a zero, an infinity or a NaN, the quotient of doubles is a product."""
    x, y = (build.op(Op.FABS, each) for each in (a, b))
    is_a_plain, is_b_plain = (_is(build, v, Condition.OGT, 0) & _is(build, v, Condition.OLT, math.inf) for v in (x, y))
    infinity = _INFINITE << _FRACTION
    flipped = _bits(build, b) ^ infinity  # swaps zero and infinity
    factor = is_b_plain.select(_bits(build, b), _is(build, b, Condition.UNO, 0).select(_bits(build, b), flipped))
    product = build.op(Op.FMUL, a, build.bitcast(factor.value, F64))
    return build.select((is_a_plain & is_b_plain).value, quotient, product)


def _divide_floats(build: Brancher, a: Value, b: Value) -> Value:
    def in_doubles() -> Value:
        x, y = build.convert(a, F64), build.convert(b, F64)
        return build.convert(_unless_special(build, x, y, _quotient(build, x, y)), F32)

    return build.rarely(native(build, "FCHK {0}, {1:m}, {2:m}", I1, a, b), in_doubles, _quotient(build, a, b))


def _divide_doubles(build: Brancher, a: Value, b: Value) -> Value:
    # Between 2^-480 and 2^480, neither the quotient nor its remainder leaves the normal range.
    x, y = ((_top_word(build, each) << 1) - (_BIAS - 480 << 21) for each in (a, b))
    is_extreme = x.apply(Op.UMAX, y).above(960 << 21)
    usual = _quotient(build, a, b)
    return build.rarely(is_extreme.value, lambda: _unless_special(build, a, b, _scaled_quotient(build, a, b)), usual)


def _normalised(build: Builder, value: Value) -> tuple[Value, Term]:
    """A double's magnitude as one between 1 and 2, and its biased exponent."""
    is_small = _is(build, build.op(Op.FABS, value), Condition.OLT, 2.0**-1022)
    value = build.select(is_small.value, _times(build, value, 2.0**64), value)
    exponent = _top_word(build, value) >> 20 & _INFINITE
    fraction = _bits(build, value) & (1 << _FRACTION) - 1 | _BIAS << _FRACTION
    return build.bitcast(fraction.value, F64), is_small.select(exponent - 64, exponent)


def _scaled_quotient(build: Builder, a: Value, b: Value) -> Value:
    (x, x_exponent), (y, y_exponent) = _normalised(build, a), _normalised(build, b)
    quotient = _quotient(build, x, y)
    exponent = (_top_word(build, quotient) >> 20) + x_exponent - y_exponent
    fraction = _bits(build, quotient) & (1 << _FRACTION) - 1
    normal = exponent.less(_INFINITE).select(fraction | exponent.resize(64) << _FRACTION, _INFINITE << _FRACTION)

    # A subnormal is rounded again, so two more bits say on which side the exact quotient lies.
    remainder = fused(build, build.negate(y), quotient, x)
    above, below = (_is(build, remainder, way, 0).resize(I64.bits) for way in (Condition.OGT, Condition.OLT))
    digits = ((fraction | 1 << _FRACTION) << 2) + above - below
    dropped = (3 - exponent).apply(Op.UMIN, 60).resize(I64.bits)
    subnormal = digits + (digits.like(1) << dropped - 1) - 1 + (digits >> dropped & 1) >> dropped
    sign = (_bits(build, a) ^ _bits(build, b)) & _SIGN
    return build.bitcast((exponent.less(1).select(subnormal, normal) | sign).value, F64)


def refine_inverse_root(build: Builder, x: Value, inverse: Value) -> Value:
    """Of a double, from the hardware's estimate."""
    error = fused(build, x, build.negate(build.op(Op.FMUL, inverse, inverse)), constant(F64, 1))
    series = fused(build, error, constant(F64, 0.375), constant(F64, 0.5))
    return fused(build, series, build.op(Op.FMUL, inverse, error), inverse)


def _plain_root(build: Builder, x: Value) -> Value:
    inverse = _estimate(build, "RSQ", x)
    if x.type == F64:
        inverse = refine_inverse_root(build, x, inverse)
    root = build.op(Op.FMUL, x, inverse)
    return fused(build, fused(build, build.negate(root), root, x), _times(build, inverse, 0.5), root)


def _root(build: Brancher, x: Value) -> Value:
    # The top words between which the remainder is a normal number
    least, infinity = (0x0350_0000, 0x7FF0_0000) if x.type == F64 else (0x0D00_0000, 0x7F80_0000)

    def scaled() -> Value:
        root = _times(build, _plain_root(build, _times(build, x, 2.0**126)), 2.0**-63)
        root = build.select(_is(build, x, Condition.OLT, 0).value, constant(x.type, math.nan), root)
        return build.select((_is(build, x, Condition.OEQ, 0) | _is(build, x, Condition.OEQ, math.inf)).value, x, root)

    return build.rarely((_top_word(build, x) - least).above(infinity - least - 1).value, scaled, _plain_root(build, x))
