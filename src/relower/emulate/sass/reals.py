"""Floating point, rounded once. Numbers of every narrower format are held as doubles while they are worked on."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from relower.emulate.sass.lanes import Values, some
from relower.sass.columns import Mask

ROUNDINGS = {"": np.rint, "RZ": np.trunc, "RP": np.ceil, "RM": np.floor}
ROUNDINGS |= {"TRUNC": np.trunc, "CEIL": np.ceil, "FLOOR": np.floor}


@dataclass(frozen=True)
class Format:
    width: int
    precision: int  # bits, with the hidden one
    smallest: float  # normal number
    largest: float

    @property
    def nan(self) -> int:
        """The one NaN that arithmetic gives."""
        return (1 << self.width - 1) - 1


F32 = Format(32, 24, 2.0**-126, float(np.finfo(np.float32).max))
F16 = Format(16, 11, 2.0**-14, 65504.0)
BF16 = Format(16, 8, 2.0**-126, 2.0**127 * (2 - 2.0**-7))
E5M2 = Format(8, 3, 2.0**-14, 57344.0)
E4M3 = Format(8, 4, 2.0**-6, 448.0)
FORMATS = {"F32": F32, "F16": F16, "BF16": BF16, "E5M2": E5M2, "E4M3": E4M3}

_CODES = np.arange(128)
_E4M3_VALUES = np.where(_CODES < 8, _CODES * 2.0**-9, (8 + _CODES % 8) * 2.0 ** (_CODES // 8 - 10))
_E4M3_VALUES[-1] = np.nan
_SPLITTER = 2.0**27 + 1
_TAME = 2.0**400  # products of numbers between its reciprocal and it neither overflow nor lose bits


def value_of(bits: Values, number: Format) -> Values:
    """The doubles that the low bits of each element stand for."""
    if number is E4M3:
        return np.asarray(np.concatenate([_E4M3_VALUES, -_E4M3_VALUES])[bits & 0xFF])
    if number is F32 or number is BF16:
        return (bits.astype(np.uint32) << 32 - number.width).view(np.float32).astype(np.float64)
    return (bits.astype(np.uint16) << 16 - number.width).view(np.float16).astype(np.float64)


def bits_of(values: Values, number: Format, rounding: str = "") -> Values:
    if rounding or not (number is F32 or number is F16):
        values = _rounded(values, number, rounding)
    if number is E4M3:
        bits = np.searchsorted(_E4M3_VALUES, np.abs(values)) | np.signbit(values) << 7
    elif number is F32 or number is BF16:
        bits = values.astype(np.float32, copy=False).view(np.uint32)
        bits = bits if number is F32 else bits >> 16
    else:
        bits = values.astype(np.float16).view(np.uint16) >> 16 - number.width
    return np.where(np.isnan(values), number.nan, bits).astype(np.uint32, copy=False)


def _rounded(values: Values, number: Format, rounding: str) -> Values:
    _, exponents = np.frexp(np.maximum(np.abs(values), number.smallest))
    step = np.ldexp(1.0, exponents - number.precision)
    result = ROUNDINGS[rounding](values / step) * step
    high = number.largest if rounding in ("RZ", "RM") else np.inf
    low = -number.largest if rounding in ("RZ", "RP") else -np.inf
    result = np.where(result > number.largest, high, np.where(result < -number.largest, low, result))
    return np.where(np.isinf(values), values, result)


def flushed(values: Values, number: Format) -> Values:
    return np.where(np.abs(values) < number.smallest, values * 0, values)


def _two_sum(a: Values, b: Values) -> tuple[Values, Values]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def sticky_sum(a: Values, b: Values, rounding: str = "") -> Values:
    """a + b rounded to odd, so that rounding it again to a narrower format is the same as rounding once."""
    if rounding == "RM":  # only then is an exact zero negative
        return -sticky_sum(-a, -b)
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0
    if not some(inexact):
        return total
    truncated = total.view(np.int64) - (inexact & (np.signbit(error) != np.signbit(total)))
    return np.asarray(truncated | inexact).view(np.float64)


def fused_doubles(a: Values, b: Values, c: Values, rounding: str, lanes: Mask) -> Values:
    """a * b + c, rounded once to a double. Only `lanes` are sure to be right."""
    finite_factors = np.isfinite(a) & np.isfinite(b)
    result = np.where(finite_factors & ~np.isfinite(c), c, a * b + c)
    hard = lanes & finite_factors & np.isfinite(c)
    if not rounding:
        hard &= (a != 0) & (b != 0)
        tame = hard & _is_tame(a) & _is_tame(b) & (_is_tame(c) | (c == 0))
        result = np.where(tame, _fused_to_nearest(a, b, c), result)
        hard &= ~tame
    for lane in np.flatnonzero(hard).tolist():
        result[lane] = _fused_exactly(float(a[lane]), float(b[lane]), float(c[lane]), rounding)
    return result


def _is_tame(values: Values) -> Mask:
    return (np.abs(values) < _TAME) & (np.abs(values) > 1 / _TAME)


def _fused_to_nearest(a: Values, b: Values, c: Values) -> Values:
    """Boldo and Melquiond's emulation: an exact product, an exact sum, and the two errors added with a sticky bit."""

    def halves(values: Values) -> tuple[Values, Values]:
        scaled = values * _SPLITTER
        high = scaled - (scaled - values)
        return high, values - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, error = _two_sum(c, product)
    return np.asarray(total + sticky_sum(error, lost))


def _fused_exactly(a: float, b: float, c: float, rounding: str) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return -(-a * b - c) if rounding == "RM" else a * b + c
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    downward = rounding == "RM" or (rounding == "RZ" and exact > 0)
    if rounding and (nearest > exact if downward else nearest < exact):
        return math.nextafter(nearest, -math.inf if downward else math.inf)
    return nearest
