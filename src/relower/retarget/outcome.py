"""What porting one cubin gives."""

from dataclasses import dataclass, field

from relower.errors import Refused
from relower.sass.columns import Indices


@dataclass(frozen=True)
class Outcome:
    """One function's fate. Pairs are before and after."""

    name: str
    is_kernel: bool
    is_stub: bool  # the source does nothing but exit
    refusal: Refused | None
    registers: tuple[int, int]
    instructions: tuple[int, int]
    # By source instruction, the offset of the one that does its work.
    counterparts: Indices | None = field(default=None, compare=False, repr=False)
    retried: Refused | None = None  # why its tuned lowering gave way to the safe one


@dataclass(frozen=True)
class Ported:
    cubin: bytes  # refused functions trap in it
    outcomes: tuple[Outcome, ...]
