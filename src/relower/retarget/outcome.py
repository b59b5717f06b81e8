"""What porting one cubin gives."""

from dataclasses import dataclass

from relower.errors import Refused


@dataclass(frozen=True)
class Outcome:
    """One function's fate. Pairs are before and after."""

    name: str
    is_kernel: bool
    is_stub: bool  # the source does nothing but exit
    refusal: Refused | None
    registers: tuple[int, int]
    instructions: tuple[int, int]


@dataclass(frozen=True)
class Ported:
    cubin: bytes  # refused functions trap in it
    outcomes: tuple[Outcome, ...]
