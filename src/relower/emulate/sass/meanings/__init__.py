"""What each mnemonic does. A uniform instruction shares the meaning of its vector twin."""

from relower.emulate.sass.instruction import MEANINGS, TRANSFERS
from relower.emulate.sass.meanings import (
    atomics,
    control,
    conversion,
    floating,
    integer,
    memory,
    tensor,
    textures,
    warp,
)

__all__ = [
    "MEANINGS",
    "TRANSFERS",
    "atomics",
    "control",
    "conversion",
    "floating",
    "integer",
    "memory",
    "tensor",
    "textures",
    "warp",
]
