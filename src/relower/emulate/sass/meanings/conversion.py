"""Conversions between number formats."""

import numpy as np

from relower.emulate.sass.instruction import Instruction, Unknown, means
from relower.emulate.sass.lanes import Values, fields, joined
from relower.emulate.sass.meanings.floating import double, half, single
from relower.emulate.sass.meanings.integer import signed
from relower.emulate.sass.reals import (
    F16,
    F32,
    FORMATS,
    ROUNDINGS,
    bits_of,
    flushed,
    fused_doubles,
    sticky_sum,
    value_of,
)
from relower.sass.columns import A, B, C


def _real(i: Instruction, kind: str) -> Values:
    return {"F16": half, "F32": single, "F64": double}[kind or "F32"](i, B).astype(np.float64)


def _put_real(i: Instruction, values: Values, rounding: str) -> None:
    if i["to"] == "F64":
        i.put(values.view(np.uint64))
        return
    bits = bits_of(values, FORMATS[i["to"] or "F32"], rounding)
    i.put(bits_of(flushed(value_of(bits, F32), F32), F32) if i["ftz"] and i["to"] == "F32" else bits)


def _range(kind: str) -> tuple[int, int]:
    width = int(kind[1:])
    return (-(1 << width - 1), (1 << width - 1) - 1) if kind[0] == "S" else (0, (1 << width) - 1)


@means("F2F")
def float_to_float(i: Instruction) -> None:
    _put_real(i, _real(i, i["from"]), i["rounding"])


@means("FRND UFRND")
def round_to_whole(i: Instruction) -> None:
    _put_real(i, ROUNDINGS[i["rounding"]](_real(i, i["to"])), "")


@means("F2I UF2I")
def float_to_integer(i: Instruction) -> None:
    whole, (low, high) = ROUNDINGS[i["rounding"]](_real(i, i["from"])), _range(i["to"])
    kind = np.int64 if low else np.uint64
    result = np.where(whole >= high, kind(high), np.where(whole > low, whole, low).astype(kind)).view(np.uint64)
    i.put(np.where(np.isnan(whole), np.uint64(0 if i["ntz"] else 1 << int(i["to"][1:]) - 1), result))


@means("I2F I2FP UI2F UI2FP")
def integer_to_float(i: Instruction) -> None:
    width, is_signed, rounding = int(i["from"][1:]), i["from"][0] == "S", i["rounding"]
    if width < 64:
        part = fields(i.b, width, signed=is_signed)[:, int(i[".b"][1:] or 0)]
        _put_real(i, part.astype(np.float64), rounding)
        return
    high, low = ((signed(i.b) if is_signed else i.b) >> 32) * 2.0**32, (i.b & 0xFFFFFFFF).astype(np.float64)
    if i["to"] == "F64":
        _put_real(i, fused_doubles(high, np.ones_like(low), low, rounding, i.lanes), "")
    else:
        _put_real(i, sticky_sum(high, low), rounding)


@means("F2FP")
def pack_floats(i: Instruction) -> None:
    if i["from"]:
        number, values = F16, value_of(fields(i.b >> 16 if i["half"] else i.b, 8)[:, :2], FORMATS[i["from"]])
    elif i["to"] in ("F16", "BF16") and A not in i.values:
        number, values = FORMATS[i["to"]], value_of(i.b, F32)[:, None]
    elif A in i.values:
        number, values = FORMATS[i["to"]], np.stack([value_of(i.b, F32), value_of(i.a, F32)], 1)
    else:
        number, values = FORMATS[i["to"]], value_of(fields(i.b, 16), F16)
    if i["relu"]:
        values = np.where(values <= 0, 0.0, values)
    if i["satfinite"] or number.width == 8:
        values = values.clip(-number.largest, number.largest)
    packed = joined(bits_of(values, number, i["rounding"]), number.width)
    i.put(packed | i.c << 16 if C in i.values else packed)


@means("I2I")
def narrow(i: Instruction) -> None:
    i.put(signed(i.b).clip(*_range(i["to"])))


@means("I2IP")
def pack_integers(i: Instruction) -> None:
    width, (low, high) = int(i["to"][1:]), _range(i["to"])
    values = np.stack([signed(i.b), signed(i.a)], 1)
    if i["clamp"]:
        values = values.clip(0 if i["clamp"] == "SATRELU" else low, high)
    kept = i.c >> 16 if i[".c"] == "H1" else i.c
    i.put(joined(values, width) | kept.astype(np.uint64) << 2 * width)


@means("F2IP")
def pack_floats_as_bytes(i: Instruction) -> None:
    if not i["ntz"]:
        raise Unknown("what it makes of a NaN is not known")
    whole = ROUNDINGS[i["rounding"]](np.stack([value_of(i.b, F32), value_of(i.a, F32)], 1))
    i.put(joined(np.nan_to_num(whole).clip(*_range(i["to"])).astype(np.int64), 8) | i.c << 16)
