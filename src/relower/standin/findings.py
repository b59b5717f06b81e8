"""What a run showed, over all of its processes, and the report of that."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from relower import __version__
from relower.jobs.names import demangled, shortened


class Build(NamedTuple):
    """A distinct kernel."""

    name: str
    image: str  # such as sm_120, or compute_86 for PTX
    origin: str  # native, ported or ptx


@dataclass(frozen=True)
class Difference:
    kernel: str
    launch: int  # of its process, from 1
    detail: str
    buffer: int | None = None  # its address
    byte: int | None = None  # from the buffer's start
    differing_bytes: int = 0


@dataclass(frozen=True)
class Fault:
    kernel: str | None
    error: str
    detail: str


def readable(kernel: str) -> str:
    return shortened(demangled(kernel))


@dataclass
class Findings:
    tell: Callable[[str], None]
    launches: Counter[Build] = field(default_factory=Counter)
    compared: Counter[Build] = field(default_factory=Counter)
    answered: Counter[str] = field(default_factory=Counter)  # by NumPy
    lacking: Counter[str] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)  # each process has a thread

    def note(self, text: str) -> None:
        """Said once."""
        with self.lock:
            if text in self.notes:
                return
            self.notes.append(text)
        self.tell(text)

    def lack(self, call: str, why: str) -> None:
        with self.lock:
            self.lacking[call] += 1
        self.note(f"{call} {why}")

    def fault(self, fault: Fault) -> None:
        self.faults.append(fault)
        self.tell(f"fault in {readable(fault.kernel)}: {fault.detail}" if fault.kernel else fault.detail)

    def differ(self, difference: Difference) -> None:
        """Only a kernel's first difference is kept."""
        if all(each.kernel != difference.kernel for each in self.differences):
            self.differences.append(difference)
            kernel = readable(difference.kernel)
            self.tell(
                f"the port of {kernel} differs from its source in launch {difference.launch}: {difference.detail}"
            )

    def report(self, target: str, command: list[str], exit_code: int | None) -> dict[str, object]:
        with self.lock:
            kernels = [
                {**build._asdict(), "demangled": demangled(build.name), "count": n, "compared": self.compared[build]}
                for build, n in self.launches.items()
            ]
            return {
                "format": 1,
                "version": __version__,
                "target": target,
                "command": command,
                "exit_code": exit_code,
                "kernels": kernels,
                "faults": [asdict(each) for each in self.faults],
                "differences": [asdict(each) for each in self.differences],
                "answered_by_numpy": dict(self.answered),
                "unsupported": dict(self.lacking),
                "notes": list(self.notes),
            }
