"""What the runner and its steps share."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from relower.driver import Gpu
from relower.selftest.records import Status

COMMON = "common"  # the archive of what is the same for every target


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""
    figures: dict[str, Any] = field(default_factory=dict)  # for the report
    vector: dict[str, Any] | None = None  # for the file of vectors


class Check(NamedTuple):
    name: str
    run: Callable[[], Outcome]  # whatever it raises is a failure


def failed_if(fault: str) -> Outcome:
    return Outcome(Status.FAILED if fault else Status.PASSED, fault)


@dataclass
class Kit:
    folder: Path
    work: Path
    sm: int

    @cached_property
    def gpu(self) -> Gpu:
        return Gpu()

    def read(self, name: str, archive: str | None = None) -> bytes:
        """From the cargo for this card, unless another archive is named."""
        with zipfile.ZipFile(self.folder / "cargo" / f"{archive or f'sm_{self.sm}'}.zip") as cargo:
            return cargo.read(name)
