"""What ptxas is seen to do on each architecture. `tools/mine_native.py` writes the files that hold it."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from relower.check import hazard_tables as tables
from relower.check.machines import Machine

FOLDER = Path(__file__).parent / "mined"
DISTANCE_KINDS = {
    "read after write": tables.READ_AFTER_WRITE,
    "write after write": tables.WRITE_AFTER_WRITE,
    "write after guarded write": tables.WRITE_AFTER_GUARDED_WRITE,
    "write after read": tables.WRITE_AFTER_READ,
}
ORDER_KINDS = {
    "covers results": tables.COVERS_RESULTS,
    "covers sources": tables.COVERS_SOURCES,
    "writes after results": tables.WRITES_AFTER_RESULTS,
    "writes after sources": tables.WRITES_AFTER_SOURCES,
    "releases sources": tables.RELEASES_SOURCES,
}


@dataclass
class Habits:
    # Only what is bolder than the safe policy: by kind, then earlier lane, then later lane.
    distances: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    stalls: dict[str, int] = field(default_factory=dict)  # by mnemonic
    orders: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by kind and earlier queue: later queues
    forms: dict[str, list[str]] = field(default_factory=dict)  # by mnemonic: see `known_forms.features`


@cache
def habits_of(machine: Machine) -> Habits:
    return Habits(**json.loads((FOLDER / f"{machine.habits}.json").read_text("utf-8")))
