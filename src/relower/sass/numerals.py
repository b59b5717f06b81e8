"""Operand values as nvdisasm writes them."""

import math
import re
import struct

from relower.sass.columns import PT, RZ, SCOREBOARDS
from relower.sass.syntax import ZERO, Kind

_REAL = r"(?:[-+](?:INF|[QS]NAN)|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_INTEGER = r"-?0x[0-9a-f]+"
_NAMED = {Kind.REGISTER, Kind.UNIFORM, Kind.PREDICATE, Kind.UNIFORM_PREDICATE, Kind.BARRIER, Kind.SCOREBOARD}
# The struct code of a format that holds the number, the zero bits to append, and the bit that makes a NaN quiet.
_FORMATS = {
    Kind.FLOAT: ("f", 0, 22),
    Kind.DOUBLE: ("d", 32, 19),
    Kind.HALF: ("e", 0, 9),
    Kind.HALVES: ("e", 0, 9),
    Kind.BFLOATS: ("f", 16, 6),
}
_PAIRS = {Kind.HALVES, Kind.BFLOATS}


def write(kind: Kind, value: int, following: int) -> str:
    """`following` is the address of the next instruction, which branch targets count from."""
    if kind in _NAMED:
        return kind.value + ({RZ: "Z", PT: "T"}[value] if value == ZERO.get(kind) else str(value))
    if kind in _PAIRS:
        return f"{_write_real(kind, value >> 16 & 0xFFFF)}, {_write_real(kind, value & 0xFFFF)}"
    if kind in _FORMATS:
        return _write_real(kind, value & 0xFFFFFFFF)
    if kind is Kind.SCOREBOARD_SET:
        return "{" + ",".join(str(bit) for bit in reversed(range(SCOREBOARDS)) if value >> bit & 1) + "}"
    if kind is Kind.WORD_OFFSET:
        return hex(value // 4)
    if kind is Kind.TARGET:
        return hex(following + value)
    return hex(value if kind is Kind.SIGNED else value & 0xFFFFFFFF)


def pattern(kind: Kind) -> str:
    if kind in _NAMED:
        return kind.value + r"(?:\d+|[ZT])"
    if kind in _FORMATS:
        return f"{_REAL}, {_REAL}" if kind in _PAIRS else _REAL
    return r"\{[\d,]*\}" if kind is Kind.SCOREBOARD_SET else _INTEGER


def read(kind: Kind, text: str, following: int) -> int:
    if kind in _NAMED:
        number = text.removeprefix(kind.value)
        return int(number) if number.isdigit() else ZERO[kind]
    if kind is Kind.SCOREBOARD_SET:
        return sum(1 << int(bit) for bit in re.findall(r"\d", text))
    if kind is Kind.WORD_OFFSET:
        return 4 * int(text, 16)
    if kind in _FORMATS:
        value = 0
        for number in text.split(", "):
            value = value << 16 | _read_real(kind, number)
    else:
        value = int(text, 16) - (following if kind is Kind.TARGET else 0)
    return value - (1 << 32) if value >= 1 << 31 else value


def _write_real(kind: Kind, bits: int) -> str:
    code, padding, quiet = _FORMATS[kind]
    (number,) = struct.unpack(code, (bits << padding).to_bytes(struct.calcsize(code), "little"))
    is_negative = bits >> 8 * struct.calcsize(code) - padding - 1
    if not math.isfinite(number):
        return "+-"[is_negative] + ("INF" if math.isinf(number) else "QNAN" if bits >> quiet & 1 else "SNAN")
    if number == 0:
        return "-0.0" if is_negative else "0"
    return f"{number:.20e}" if abs(number) >= 1e9 else f"{number:.20g}"


def _read_real(kind: Kind, text: str) -> int:
    code, padding, quiet = _FORMATS[kind]
    number = float(text[0] + "inf") if text.endswith("NAN") else float(text)
    bits = int.from_bytes(struct.pack(code, number), "little") >> padding
    return bits | (1 << quiet if text.endswith("QNAN") else text.endswith("SNAN"))
