"""Arithmetic on singles, doubles, and pairs of halves or bfloats."""

from collections.abc import Callable

import numpy as np

from relower.emulate.sass.instruction import Instruction, means
from relower.emulate.sass.lanes import Values, fields, joined
from relower.emulate.sass.meanings.integer import JOINS, ORDERS, set_predicates
from relower.emulate.sass.reals import BF16, F16, F32, Format, bits_of, flushed, fused_doubles, sticky_sum, value_of
from relower.sass.columns import PU, PV, A, B, C, Mask

_NAMES = {A: ("|a", "-a", ".a"), B: ("|b", "-b", ".b"), C: ("|c", "-c", ".c")}
_HALVES = {"": (0, 16), "H0_H0": (0, 0), "H1_H1": (16, 16)}
_SCALES = {"": 1.0, "D8": 0.125, "D4": 0.25, "D2": 0.5, "M2": 2.0, "M4": 4.0, "M8": 8.0}
# The hardware approximates these. Here they are correctly rounded, which is within its error bounds.
_FUNCTIONS: dict[str, Callable[[Values], Values]] = {
    "COS": lambda turns: np.cos(2 * np.pi * np.fmod(turns, 1)),
    "SIN": lambda turns: np.sin(2 * np.pi * np.fmod(turns, 1)),
    "EX2": np.exp2,
    "LG2": np.log2,
    "RCP": np.reciprocal,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "TANH": np.tanh,
}


def _flushes(i: Instruction) -> bool:
    return bool(i["ftz"] or i["flush"])


def _signed(i: Instruction, column: int, values: Values) -> Values:
    absolute, negative, _ = _NAMES[column]
    values = np.abs(values) if i[absolute] else values
    return -values if i[negative] else values


def single(i: Instruction, column: int) -> Values:
    values = _signed(i, column, i.values[column].view(np.float32))
    return flushed(values, F32) if _flushes(i) else values


def double(i: Instruction, column: int) -> Values:
    return _signed(i, column, i.values[column].view(np.float64))


def half(i: Instruction, column: int) -> Values:
    bits = i.values[column]
    return _signed(i, column, value_of(bits >> 16 if i[_NAMES[column][2]] == "H1" else bits, F16))


def _packed_format(i: Instruction) -> Format:
    return BF16 if i["bf16_v2"] else F16


def _halves(i: Instruction, column: int) -> Values:
    """Two rows: the low half of each lane, and the high one."""
    number, shifts = _packed_format(i), np.array(_HALVES[i[_NAMES[column][2]]], np.uint32)
    values = _signed(i, column, value_of(i.values[column] >> shifts[:, None], number))
    return flushed(values, number) if _flushes(i) else values


def _result(i: Instruction, values: Values, number: Format) -> Values:
    if i["sat"] or i["clamp"] == "SAT":
        values = np.where(values > 0, np.minimum(values, 1), 0.0)
    bits = bits_of(values, number, i["rounding"])
    if _flushes(i):
        sign = 1 << number.width - 1
        bits = np.where(bits & sign - 1 < 1 << number.precision - 1, bits & sign, bits)
    return bits


def _put_single(i: Instruction, values: Values) -> None:
    i.put(_result(i, values, F32))


def _put_halves(i: Instruction, values: Values) -> None:
    low, high = _result(i, values, _packed_format(i))
    i.put(high << 16 | low)


def _product(i: Instruction, a: Values, b: Values) -> Values:
    """Exact, for formats narrower than a double."""
    product = np.multiply(a, b, dtype=np.float64)
    return np.where((a == 0) | (b == 0), 0.0, product) if i["flush"] == "FMZ" else product


@means("FADD UFADD")
def add(i: Instruction) -> None:
    a, b, rounding = single(i, A), single(i, B), i["rounding"]
    _put_single(i, sticky_sum(a.astype(np.float64), b.astype(np.float64), rounding) if rounding else a + b)


@means("FMUL UFMUL")
def multiply(i: Instruction) -> None:
    _put_single(i, _product(i, single(i, A), single(i, B)) * _SCALES[i["scale"]])


@means("FFMA UFFMA")
def fuse(i: Instruction) -> None:
    product = _product(i, single(i, A), single(i, B))
    _put_single(i, sticky_sum(product, single(i, C).astype(np.float64), i["rounding"]))


def _is_below(a: Values, b: Values) -> Mask:
    """Negative zero counts as less than zero."""
    return np.asarray((a < b) | ((a == b) & np.signbit(a)))


def _extreme(i: Instruction, a: Values, b: Values) -> Values:
    opposite = np.signbit(a) != np.signbit(b)
    if i["xorsign"]:
        a, b = np.abs(a), np.abs(b)
    result = np.where(np.where(i.test(), _is_below(a, b), _is_below(b, a)) | np.isnan(b), a, b)
    if i["xorsign"]:
        result = np.where(opposite, -result, result)
    return np.where(np.isnan(a) | np.isnan(b), np.nan, result) if i["nan"] else result


@means("FMNMX3")
def extreme_of_three(i: Instruction) -> None:
    _put_single(i, _extreme(i, _extreme(i, single(i, A), single(i, B)), single(i, C)))


@means("FMNMX UFMNMX")
def extreme(i: Instruction) -> None:
    if i["xorsign"]:  # the signs are those of the registers, before any absolute value
        a, b = (np.copysign(single(i, column), i.values[column].view(np.float32)) for column in (A, B))
    else:
        a, b = single(i, A), single(i, B)
    _put_single(i, _extreme(i, a, b))


@means("FSEL UFSEL")
def select(i: Instruction) -> None:
    i.put(np.where(i.test(), single(i, A), single(i, B)).view(np.uint32))


def _holds(test: str, a: Values, b: Values) -> Mask:
    if test in ORDERS and test != "NE":
        return np.asarray(ORDERS[test](a, b))
    unordered = np.isnan(a) | np.isnan(b)
    if test.endswith("U"):
        return np.asarray(ORDERS[test[:-1]](a, b) | unordered)
    answers = {"NE": (a != b) & ~unordered, "NUM": ~unordered, "NAN": unordered, "F": a > a, "T": ~(a > a)}
    return np.asarray(answers[test])


@means("FSETP UFSETP")
def compare(i: Instruction) -> None:
    set_predicates(i, _holds(i["test"], single(i, A), single(i, B)))


@means("FSET UFSET")
def compare_to_number(i: Instruction) -> None:
    holds = JOINS[i["join"]](_holds(i["test"], single(i, A), single(i, B)), i.test())
    i.put(holds.astype(np.float32).view(np.uint32))


@means("FCHK")
def check_division(i: Instruction) -> None:
    """Whether a / b needs the slow path. That path is right for all numbers, so the margins here are wide."""
    a, b = ((bits >> 23 & 0xFF).astype(np.int32) - 127 for bits in (i.a, i.b))
    i.put((np.abs(a) > 100) | (np.abs(b) > 100) | (np.abs(a - b) > 100), PU)


@means("MUFU")
def transcendental(i: Instruction) -> None:
    name = i["function"]
    if name.endswith("64H"):
        values = _signed(i, B, (i.b.astype(np.uint64) << 32).view(np.float64))
        i.put(_flush_double(_FUNCTIONS[name[:3]](_flush_double(values))).view(np.uint64) >> 32)
    elif i["pair"]:
        i.put(joined(bits_of(_FUNCTIONS[name](_signed(i, B, value_of(fields(i.b, 16), F16))), F16), 16))
    elif i["f16"]:
        i.put(bits_of(_FUNCTIONS[name](half(i, B)), F16))
    elif name == "TANH":
        _put_single(i, np.tanh(single(i, B).astype(np.float64)))
    else:
        _put_single(i, flushed(_FUNCTIONS[name](flushed(single(i, B), F32).astype(np.float64)), F32))


def _flush_double(values: Values) -> Values:
    return np.where(np.abs(values) < np.finfo(np.float64).smallest_normal, values * 0, values)


@means("DADD DMUL DFMA")
def double_arithmetic(i: Instruction) -> None:
    a, b, rounding = double(i, A), double(i, B), i["rounding"]
    if i.form.mnemonic == "DFMA":
        result = fused_doubles(a, b, double(i, C), rounding, i.lanes)
    elif i.form.mnemonic == "DADD":
        result = fused_doubles(a, np.ones_like(a), b, rounding, i.lanes) if rounding else a + b
    else:
        result = fused_doubles(a, b, np.copysign(0, a * b), rounding, i.lanes) if rounding else a * b
    i.put(result.view(np.uint64))


@means("DSETP")
def compare_doubles(i: Instruction) -> None:
    a, b = double(i, A), double(i, B)
    if i["test"] not in ("MIN", "MAX"):
        set_predicates(i, _holds(i["test"], a, b))
        return
    # The first predicate picks a, and the second says that the result is a NaN.
    picks_a = ((_is_below(a, b) if i["test"] == "MIN" else _is_below(b, a)) | np.isnan(b)) & ~np.isnan(a)
    first, second = (JOINS[i["join"]](each, i.test()) for each in (picks_a, np.isnan(a) & np.isnan(b)))
    i.put(first, PU)
    i.put(second, PV)


@means("HADD2")
def add_halves(i: Instruction) -> None:
    total = sticky_sum(_halves(i, A), _halves(i, B))
    if i["f32"]:
        _put_single(i, total[0])
    else:
        _put_halves(i, total)


@means("HMUL2")
def multiply_halves(i: Instruction) -> None:
    _put_halves(i, _product(i, _halves(i, A), _halves(i, B)))


@means("HFMA2 HFMA2.MMA")
def fuse_halves(i: Instruction) -> None:
    total = sticky_sum(_product(i, _halves(i, A), _halves(i, B)), _halves(i, C))
    _put_halves(i, np.where(i.test() & (total <= 0), 0.0, total) if i["clamp"] == "RELU" else total)


@means("HMNMX2")
def extreme_halves(i: Instruction) -> None:
    _put_halves(i, _extreme(i, _halves(i, A), _halves(i, B)))


@means("HSET2")
def compare_halves_to_numbers(i: Instruction) -> None:
    holds = JOINS[i["join"]](_holds(i["test"], _halves(i, A), _halves(i, B)), i.test())
    low, high = bits_of(holds.astype(np.float64), _packed_format(i)) if i["bf"] else holds * np.uint32(0xFFFF)
    i.put(high << 16 | low)


@means("HSETP2")
def compare_halves(i: Instruction) -> None:
    holds = _holds(i["test"], _halves(i, A), _halves(i, B))
    if i["h_and"]:
        set_predicates(i, holds[0] & holds[1])
        return
    low, high = JOINS[i["join"]](holds, i.test())
    i.put(low, PU)
    i.put(high, PV)
