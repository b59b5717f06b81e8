"""Conversions between number formats, which go by PTX's names: `s8` to `u64`, `f16`, `bf16`, `f32`, `f64`."""

from collections.abc import Callable

from relower.backends.nvidia.natives import native
from relower.backends.nvidia.statements import type_of
from relower.ir.builder import Builder
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I16, I32
from relower.ir.values import Value

TO_INTEGER = {"rn": "", "rm": ".FLOOR", "rp": ".CEIL", "rz": ".TRUNC"}
TO_FLOAT = {"rn": "", "rm": ".RM", "rp": ".RP", "rz": ".RZ"}
_INTEGERS = {"s32": "", "u32": ".U32", "s64": ".S64", "u64": ".U64"}


def flushed(build: Builder, value: Value) -> Value:
    """A float, with a subnormal made a zero of its sign."""
    return native(build, "FADD.FTZ {0}, -RZ, {1:m}", F32, value)


def saturated(build: Builder, value: Value) -> Value:
    """A float, kept between 0 and 1."""
    return native(build, "FADD.SAT {0}, RZ, {1:m}", F32, value)


def widen(build: Builder, value: Value, kind: str) -> Value:
    """A half or a bfloat as a float. Others stay as they are."""
    if kind == "bf16":
        return build.bitcast((Term(build, value).resize(I32.bits) << 16).value, F32)
    return build.convert(build.bitcast(value, F16), F32) if kind == "f16" else value


def whole_number(build: Builder, value: Value, rounding: str) -> Value:
    return native(build, f"FRND{'.F64' * (value.type == F64)}{TO_INTEGER[rounding]} {{0}}, {{1:m}}", value.type, value)


def convert(build: Builder, value: Value, kind: str, to: str, rounding: str, *, saturate: bool = False) -> Value | None:
    """None if PTX has no such conversion, or it is not supported. `rounding` ends in `i` to reach a whole number."""
    if "f" not in kind + to:
        return None if rounding else _resize(Term(build, value), kind, to, saturate=saturate).value
    value, is_whole = widen(build, value, kind), rounding.endswith("i")
    if "f" not in to:
        return _to_integer(build, value, to, rounding[:2]) if is_whole else None
    if (saturate and to != "f32") or (is_whole and kind != to):
        return None
    if not rounding and not (kind == to or ("f" in kind and type_of(kind).bits < type_of(to).bits)):
        return None
    if is_whole:
        value, rounding = whole_number(build, value, rounding[:2]), "rn"
    result = _to_float(build, value, kind, to, rounding or "rn")
    return saturated(build, result) if saturate else result


def _resize(number: Term, kind: str, to: str, *, saturate: bool) -> Term:
    bits, is_signed = type_of(to).bits, kind[0] == "s"
    if saturate:
        most = (1 << bits - (to[0] == "s")) - 1
        if is_signed and (to[0] == "u" or bits < number.bits):
            number = number.apply(Op.SMAX, 0 if to[0] == "u" else ~most)
        if most < (1 << number.bits - is_signed) - 1:
            number = number.apply(Op.SMIN if is_signed else Op.UMIN, most)
    return number.resize(bits, signed=is_signed)


def _to_integer(build: Builder, value: Value, to: str, rounding: str) -> Value:
    if to not in _INTEGERS:
        # Of a NaN, a double's conversion gives the top bit alone, and a float's zero.
        wide = Term(build, _to_integer(build, value, "s32", rounding))
        narrow = _resize(wide, "s32", to, saturate=True)
        if value.type == F32:
            return narrow.value
        return Term(build, build.compare(Condition.UNO, value, value)).select(1 << narrow.bits - 1, narrow).value
    is_narrow = value.type == F32 and type_of(to) == I32
    suffixes = _INTEGERS[to] + ".F64" * (value.type == F64) + TO_INTEGER[rounding] + ".NTZ" * is_narrow
    return native(build, f"F2I{suffixes} {{0}}, {{1:m}}", type_of(to), value)


def _to_float(build: Builder, value: Value, kind: str, to: str, rounding: str) -> Value:
    if "f" not in kind and kind not in _INTEGERS:
        value, kind = build.convert(value, I32, signed=kind[0] == "s"), "s32"

    def single(way: str) -> Value:
        if kind in _INTEGERS:
            return native(build, f"I2F{_INTEGERS[kind]}{TO_FLOAT[way]} {{0}}, {{1}}", F32, value)
        return native(build, f"F2F.F32.F64{TO_FLOAT[way]} {{0}}, {{1:m}}", F32, value) if kind == "f64" else value

    if to == "f64" and kind in _INTEGERS:
        return native(build, f"I2F.F64{_INTEGERS[kind]}{TO_FLOAT[rounding]} {{0}}, {{1}}", F64, value)
    if to in ("f32", "f64"):
        return single(rounding) if to == "f32" else build.convert(value, F64)
    if rounding != "rn":  # twice the same way is as good as once
        return native(build, f"F2F.{to.upper()}.F32{TO_FLOAT[rounding]} {{0}}, {{1}}", I16, single(rounding))
    near = value if value.type == F32 else _to_odd(build, single)
    return native(build, f"F2FP.{to.upper()}.F32.PACK_AB {{0}}, RZ, {{1}}", I16, near)


def _to_odd(build: Builder, rounded: Callable[[str], Value]) -> Value:
    """Of the floats on either side, the odd one. It rounds to a narrower format as the exact number does."""
    below, above = (Term(build, build.bitcast(rounded(way), I32)) for way in ("rm", "rp"))
    return build.bitcast((below & 1).eq(0).select(above, below).value, F32)
