"""The driver's functions that device code calls: printf, assert, malloc and free."""

import re
import struct
from collections.abc import Callable

import numpy as np

from relower.emulate.sass.lanes import POISON, FailedAssertion, Fault, Values, whole_warps
from relower.emulate.sass.meanings.addressing import generic
from relower.emulate.sass.wave import Wave
from relower.sass.columns import PT, Mask

_ARGUMENTS, _RESULT, _RETURN_ADDRESS = 4, 4, 20
_SCRATCH = (0, *range(3, 16), 20, 21)  # ptxas keeps values in all other registers across these calls
_KEPT_UNIFORMS = range(36, 63)
_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|t|j)?([diouxXcpsfFeEgGaA%])")


class _Thread:
    def __init__(self, wave: Wave, lane: int) -> None:
        self.wave, self.lane = wave, lane

    def word(self, at: int) -> int:
        return int(self.wave.registers[_ARGUMENTS + at][self.lane])

    def pair(self, at: int) -> int:
        return self.word(at + 1) << 32 | self.word(at)

    def read(self, address: int, size: int) -> bytes:
        addresses = np.array([address], np.uint64).view(np.int64)
        (access,) = generic(self.wave, addresses, np.array([self.lane]), size, writing=False)
        return access.space.content[access.places[0] :][:size].tobytes()

    def text(self, address: int) -> str:
        letters = bytearray()
        while (letter := self.read(address + len(letters), 1)) != b"\0":
            letters += letter
        return letters.decode(errors="backslashreplace")


def _print(thread: _Thread) -> int:
    cursor, count = thread.pair(2), 0

    def take(code: str) -> int | float:
        nonlocal cursor, count
        size = struct.calcsize(code)
        cursor, count = -(-cursor // size) * size + size, count + 1
        value: int | float = struct.unpack(code, thread.read(cursor - size, size))[0]
        return value

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return kind
        width, precision = (str(take("i")) if each == "*" else each for each in (width, precision))
        style = f"%{flags}{width}{'' if precision is None else '.' + precision}"
        if kind in "sp":
            address = int(take("Q"))
            return (style + "s") % (hex(address) if kind == "p" else thread.text(address) if address else "(null)")
        if kind in "aA":
            return (style + "s") % float(take("d")).hex()
        code = "d" if kind in "fFeEgG" else "q" if length in ("l", "ll", "z", "t", "j") else "i"
        value = take(code.upper() if kind in "ouxX" else code)
        return (style + kind) % (int(value) & 0xFF if kind == "c" else value)

    thread.wave.launch.printed.append(_CONVERSION.sub(convert, thread.text(thread.pair(0))))
    return count


def _fail(thread: _Thread) -> int:
    message, file, function = (thread.text(thread.pair(at)) for at in (0, 2, 6))
    raise FailedAssertion(f"{file}:{thread.word(4)}: {function}", message, thread.lane)


def _allocate(thread: _Thread) -> int:
    memory, size = thread.wave.launch.memory, thread.pair(0)
    return memory.allocate(size) if 0 < size <= memory.heap else 0


def _free(thread: _Thread) -> int:
    if thread.pair(0):
        thread.wave.launch.memory.free(thread.pair(0))
    return POISON << 32 | POISON


_FUNCTIONS: dict[str, Callable[[_Thread], int]] = {
    "vprintf": _print,
    "__assertfail": _fail,
    "malloc": _allocate,
    "free": _free,
}


def call_driver(wave: Wave, name: str, lanes: Mask) -> Values:
    """Do the call, poison all that a callee is free to change, and give the return addresses."""
    if name not in _FUNCTIONS:
        raise Fault(f"it calls {name}, which is not in the cubin", int(lanes.argmax()))
    if wave.registers.count < _RETURN_ADDRESS + 2:
        raise Fault("the kernel has too few registers to call the driver")
    results = [_FUNCTIONS[name](_Thread(wave, lane)) for lane in np.flatnonzero(lanes).tolist()]
    returns: Values = wave.registers.pairs[_RETURN_ADDRESS // 2].astype(np.int64)
    for number in _SCRATCH:
        wave.registers[number][lanes] = POISON
    wave.registers.pairs[_RESULT // 2, lanes] = np.array(results, np.uint64)
    warps = whole_warps(lanes)
    for number in range(wave.uniforms.count):
        if number not in _KEPT_UNIFORMS:
            wave.uniforms[number][warps] = POISON
    wave.predicates[:PT] ^= lanes
    wave.uniform_predicates[:PT] ^= warps
    return returns
