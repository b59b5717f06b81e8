"""The cards that a job is for."""

import re
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from relower.arch import TARGETS, Target, parse_target
from relower.errors import Unavailable

Targets: TypeAlias = str | int | Iterable[str | int] | None
ALL = "all"

# The newest PTX that each branch of the driver compiles. Source: the release history in NVIDIA's PTX manual.
_NEWEST_PTX = {
    520: (7, 8), 525: (8, 0), 530: (8, 1), 535: (8, 2), 545: (8, 3), 550: (8, 4), 555: (8, 5), 560: (8, 5),
    565: (8, 6), 570: (8, 7), 575: (8, 8), 580: (9, 0),
}  # fmt: skip


@dataclass(frozen=True)
class Driver:
    version: str

    def compiles(self, ptx_version: tuple[int, int]) -> bool:
        """A branch that is newer than the table is given the benefit of the doubt."""
        branch = int(self.version.partition(".")[0])
        return next((ptx_version <= newest for known, newest in _NEWEST_PTX.items() if known >= branch), True)


def choose_targets(to: Targets) -> tuple[Target, ...]:
    """Those named, else this machine's. Their order does not change an output."""
    return tuple(sorted(named_targets(to) or targets_among(cards_here()), key=lambda target: target.sm))


def named_targets(to: Targets) -> list[Target]:
    names = [to] if isinstance(to, str | int) else list(to or [])
    return list(dict.fromkeys(parse_target(str(name)) for name in names))


def choose_or_all(to: Targets) -> tuple[tuple[Target, ...], bool]:
    """As `choose_targets`, and whether `all` is among the names."""
    names = [to] if isinstance(to, str | int) else list(to or [])
    named = [name for name in names if str(name).lower() != ALL]
    return choose_targets(named) if named or not names else (), len(named) < len(names)


def for_machine(to: Targets, processor: str) -> list[Target]:
    """Those named, in their order, where `all` stands for every one that such a machine can have."""
    names = [to] if isinstance(to, str | int) else list(to or [])
    every = [each.name for each in targets_beside([processor])]
    return named_targets(one for name in names for one in (every if str(name).lower() == ALL else [name]))


def targets_beside(processors: Collection[str]) -> list[Target]:
    """Those that a machine with one of the processors can have. With none given, all."""
    return [each for each in TARGETS if not processors or each.card.processor in (None, *processors)]


def cards_here() -> list[int]:
    """Each kind of card in this machine, in the driver's order."""
    found = re.findall(r"\b(\d{1,2})\.(\d)\b", _ask_the_driver("compute_cap"))
    return list(dict.fromkeys(int(major + minor) for major, minor in found))


def driver_here() -> Driver | None:
    found = re.search(r"\b\d{3,4}(\.\d+)+", _ask_the_driver("driver_version"))
    return Driver(found[0]) if found else None


def targets_among(cards: list[int]) -> list[Target]:
    targets = [target for sm in cards for target in TARGETS if target.sm == sm]
    choices = f"name the card with --to ({', '.join(target.name for target in TARGETS)})"
    if not cards:
        raise Unavailable(f"no NVIDIA GPU was found in this machine; {choices}")
    if not targets:
        names = ", ".join(f"sm_{sm}" for sm in cards)
        raise Unavailable(f"this machine has {names}, which relower does not port to; {choices}")
    return targets


def _ask_the_driver(fact: str) -> str:
    # nvidia-smi comes with every driver, so porting needs no CUDA bindings.
    query = ["nvidia-smi", f"--query-gpu={fact}", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
