"""The 20 instructions that start every function for sm_87.

Once in each warp they pass all ones through the convergence barriers and leave them zero, and UR2 says that this is
done. The same PTX gets nothing of the kind for any other card, and they compute nothing, so they are read as NOPs.
"""

from relower.sass.columns import FIRST_UNIFORM, INSTRUCTION_BYTES

_WORDS = (
    0x000FDA000BF0507000000002FF007C0C,  # ISETP.NE.U32.AND P0, PT, RZ, UR2, PT
    0x000FEA00038000000000012000000947,  # @P0 BRA 0x140
    0x000FE80000000000FFFFFFFF00007956,  # BMOV.32 B0, 0xffffffff
    *(0x000FE800001000000000000000007F55 | n << 16 | n - 1 << 24 for n in range(1, 16)),  # BMOV.32.CLEAR Bn, Bn-1
    0x000FE80000000000000000000F007956,  # BMOV.32 B15, 0x0
    0x000FE400000000000000000100027882,  # UMOV UR2, 0x1
)
_NOP = 0x000FE200000000000000000000007918
_PROLOGUE = b"".join(word.to_bytes(INSTRUCTION_BYTES, "little") for word in _WORDS)
LENGTH = len(_WORDS)
DONE_MARK = FIRST_UNIFORM + 2


def without_prologue(code: bytes) -> bytes:
    """Anything but the very same bytes stays, and is refused as unknown."""
    if not code.startswith(_PROLOGUE):
        return code
    return _NOP.to_bytes(INSTRUCTION_BYTES, "little") * LENGTH + code[len(_PROLOGUE) :]
