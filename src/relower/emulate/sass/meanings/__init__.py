"""What each mnemonic does. A uniform instruction shares the meaning of its vector twin."""

from relower.emulate.sass.instruction import MEANINGS as MEANINGS
from relower.emulate.sass.instruction import TRANSFERS as TRANSFERS
from relower.emulate.sass.meanings import (  # noqa: F401  (each fills those two)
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
