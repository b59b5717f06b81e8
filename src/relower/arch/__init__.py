"""What the port, the compiler and the doctor know about each architecture, as plain data."""

from relower.arch.records import SM80 as SM80
from relower.arch.records import SM86 as SM86
from relower.arch.records import SM90 as SM90
from relower.arch.records import SM120 as SM120
from relower.arch.records import SM121 as SM121
from relower.arch.records import SOURCES as SOURCES
from relower.arch.records import TARGETS as TARGETS
from relower.arch.records import Architecture as Architecture
from relower.arch.records import Route as Route
from relower.arch.records import Target as Target
from relower.errors import BadInput

ARCHITECTURES: dict[int, Architecture] = {each.sm: each for each in SOURCES + TARGETS}
TARGET_OF = {each.sm: each for each in TARGETS}


def parse_target(text: str) -> Target:
    """Read `sm_120`, `SM_120`, `120` or `12.0`."""
    for target in TARGETS:
        if text.lower() in (target.name, str(target.sm), f"{target.sm // 10}.{target.sm % 10}"):
            return target
    raise BadInput(f"unknown target {text!r}: choose from {', '.join(target.name for target in TARGETS)}")
