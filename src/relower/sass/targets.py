"""What each architecture can do. Code asks a machine for a property and never compares versions."""

from dataclasses import dataclass, replace
from enum import Enum

from relower.errors import BadInput


class Family(Enum):
    """Architectures that share one instruction encoding."""

    SM8X = "sm_8x"
    SM90 = "sm_90"
    SM12X = "sm_12x"


@dataclass(frozen=True)
class Machine:
    sm: int
    family: Family
    uniform_registers: int  # UR0 up to one less than this
    shared_base: int  # the address of a kernel's first byte of shared memory

    @property
    def name(self) -> str:
        return f"sm_{self.sm}"


SM86 = Machine(sm=86, family=Family.SM8X, uniform_registers=63, shared_base=0)
SM90 = Machine(sm=90, family=Family.SM90, uniform_registers=63, shared_base=0x400)
SM120 = Machine(sm=120, family=Family.SM12X, uniform_registers=80, shared_base=0x400)
SM121 = replace(SM120, sm=121)

SOURCES = (SM86, replace(SM86, sm=80), replace(SM86, sm=89), replace(SM86, sm=87))  # in order of preference
TARGETS = (SM120, SM121, SM90)
MACHINES = {machine.sm: machine for machine in SOURCES + TARGETS}


def parse_target(text: str) -> Machine:
    """Read `sm_120`, `SM_120`, `120` or `12.0`."""
    for target in TARGETS:
        if text.lower() in (target.name, str(target.sm), f"{target.sm // 10}.{target.sm % 10}"):
            return target
    raise BadInput(f"unknown target {text!r}: choose from {', '.join(target.name for target in TARGETS)}")
