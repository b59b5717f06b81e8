"""Tell a stub from a kernel that works, by opcodes alone: for any architecture, and without the compiled loops."""

import numpy as np

from relower.containers.activity import Activity

LONGEST_STUB = 256 * 16  # bytes; one that prints a message and traps has a few dozen instructions

_OPCODE = 0x1FF  # without the bits that choose the operands' shapes
_MOV, _ISETP, _IMAD, _UMOV, _NOP = 0x002, 0x00C, 0x024, 0x082, 0x118
_CALL_ABSOLUTE, _CALL_RELATIVE, _BRA, _EXIT = 0x143, 0x144, 0x147, 0x14D
_BMOV_FROM, _BMOV_TO, _BPT = 0x155, 0x156, 0x15C
_LDC, _LDL, _STL, _LDCU = 0x182, 0x183, 0x187, 0x1AC

_MEMORY = frozenset(range(0x160, 0x1C0)) - {_LDC, _LDL, _STL, _LDCU}  # textures, loads, stores, atomics, surfaces
_WORK = _MEMORY | {_CALL_RELATIVE}
_FRAME = frozenset({_MOV, _IMAD, _LDC, _EXIT, _BRA, _NOP, _ISETP, _BMOV_FROM, _BMOV_TO, _UMOV})  # the last 4: sm_87


def body_of(code: bytes, *, is_linked: bool) -> Activity:
    """In a cubin that has no separately linked functions, an absolute call goes to printf or the like."""
    if len(code) > LONGEST_STUB:
        return Activity.WORKS
    opcodes = (np.frombuffer(code, "<u2", len(code) // 2)[::8] & _OPCODE).tolist()
    if opcodes[:1] == [_BPT]:  # ptxas loads the stack pointer first
        return Activity.REFUSED
    if not _WORK.isdisjoint(opcodes) or (is_linked and _CALL_ABSOLUTE in opcodes):
        return Activity.WORKS
    return Activity.EMPTY if _FRAME.issuperset(opcodes) else Activity.STUB
