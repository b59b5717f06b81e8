"""What goes to a child process, and what comes back."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    """The values appear in reports, so they never change."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Variant:
    build: str
    safe: bool
    image: bytes
    virtual_sm: int | None = None  # what the driver must report, if the case asks
    spares: tuple[tuple[str, bytes], ...] = ()  # the same code packed in other ways, each with its description


@dataclass(frozen=True)
class Task:
    kernel: str
    emulated: bool
    target: int
    ptx: bytes  # the reference on a card
    original: bytes  # the reference in the emulator
    variants: tuple[Variant, ...]
    under_load: bool
    through_old_runtime: bool


@dataclass(frozen=True)
class Run:
    """One variant's fate. Times are under full occupancy, on a card."""

    build: str
    safe: bool
    status: Status
    detail: str = ""
    seconds: float | None = None
    reference_seconds: float | None = None
