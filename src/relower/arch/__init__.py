"""What the port, the compiler and the doctor know about each architecture, as plain data."""

import re

from relower.arch.records import SM80 as SM80
from relower.arch.records import SM86 as SM86
from relower.arch.records import SM87 as SM87
from relower.arch.records import SM90 as SM90
from relower.arch.records import SM100 as SM100
from relower.arch.records import SM103 as SM103
from relower.arch.records import SM110 as SM110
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


def _model(text: str) -> str:
    return re.sub(r"nvidia|geforce|rtx|dgx|jetson|[ _-]", "", text.lower())


def parse_target(text: str) -> Target:
    """Read `sm_120`, `SM_120`, `120`, `12.0`, or a card such as `5090` or `RTX 5090`."""
    for target in TARGETS:
        numbers = (target.name, str(target.sm), f"{target.sm // 10}.{target.sm % 10}")
        if text.lower() in numbers or _model(text) in (_model(target.card.name), *target.card.models):
            return target
    raise BadInput(f"unknown target {text!r}: choose from {', '.join(target.name for target in TARGETS)}")
