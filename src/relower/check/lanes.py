"""The classes that timing is told in. A lane is a way into or out of a register file; a queue keeps work in order."""

from itertools import product
from typing import NamedTuple

from relower.check.machines import Machine
from relower.sass.access import Port
from relower.sass.columns import GUARD, B, C, D
from relower.sass.forms import Form
from relower.sass.syntax import Kind, Trait, Unit
from relower.sass.table.texture import SURFACES, TEXTURES


class Lane(NamedTuple):
    file: str
    path: str

    def __str__(self) -> str:
        return f"{self.file} {self.path}"


_FILES = {
    Kind.REGISTER: "R",
    Kind.UNIFORM: "UR",
    Kind.PREDICATE: "P",
    Kind.PREDICATE_SET: "P",
    Kind.UNIFORM_PREDICATE: "UP",
    Kind.UNIFORM_PREDICATE_SET: "UP",
}
_MMA_UNITS = (Unit.FLOAT_MMA, Unit.INTEGER_MMA)
_PATHS = {
    Unit.ALU: "alu",
    Unit.DUAL: "dual",
    Unit.FMA: "fma",
    Unit.WIDE: "wide",
    Unit.HALF: "half",
    Unit.CLOCK: "clock",
    Unit.DOUBLE: "double",
    Unit.HALF_ON_DOUBLE: "half.mma",
    Unit.DOUBLE_MMA: "mma",
    Unit.FLOAT_MMA: "mma",
    Unit.INTEGER_MMA: "mma",
    Unit.UNIFORM: "uniform",
    Unit.UNIFORM_MOVE: "umove",
    Unit.TO_UNIFORM: "r2ur",
    Unit.UNIFORM_CONSTANT: "uconstant",
    Unit.CONSTANT: "slow",
    Unit.TRANSCENDENTAL: "slow",
    Unit.WIDE_CONVERSION: "slow",
    Unit.SPECIAL: "slow",
    Unit.SHARED: "memory",
    Unit.MEMORY: "memory",
    Unit.SYNC: "memory",
    Unit.CONTROL: "control",
    Unit.NONE: "control",
}
MMA_RESULTS = ("hmma.short", "hmma.long", "imma.tiny", "imma.short", "imma.long")
_DETAILS = (
    "guard",
    "set",
    "vote",
    "voteu",
    "dual.64",
    "clock.32",
    "wide.low",
    "wide.high",
    "mma.sum",
    "mma.brief",
    "lookup",
    *MMA_RESULTS,
)
LANES = tuple(Lane(*each) for each in product(("R", "UR", "P", "UP"), (*dict.fromkeys(_PATHS.values()), *_DETAILS)))

_QUEUES = {
    Unit.DOUBLE: "double",
    Unit.DOUBLE_MMA: "dmma",
    Unit.INTEGER_MMA: "imma",
    Unit.TO_UNIFORM: "r2ur",
    Unit.UNIFORM_CONSTANT: "uconstant",
    Unit.CONSTANT: "constant",
    Unit.TRANSCENDENTAL: "transcendental",
    Unit.WIDE_CONVERSION: "conversion",
    Unit.SPECIAL: "special",
    Unit.SHARED: "shared",
    Unit.MEMORY: "global",
    Unit.SYNC: "fence",
}
_OWN_QUEUES = {
    **dict.fromkeys(("LDL", "STL"), "local"),
    **dict.fromkeys(("LD", "ST", "ATOM", "QSPC"), "generic"),
    **dict.fromkeys(("LDGSTS", "LDGDEPBAR"), "copy"),
    **dict.fromkeys(TEXTURES, "texture"),
    **dict.fromkeys(SURFACES, "surface"),
    **{name: name.lower() for name in ("S2R", "S2UR", "REDUX", "BMOV", "BAR", "DEPBAR")},
}
QUEUES = ("", *dict.fromkeys((*_QUEUES.values(), *_OWN_QUEUES.values())))
LOADS_AND_STORES = ("shared", "global", "local", "generic", "copy")


def queue_of(machine: Machine, form: Form) -> str:
    """Blank for an instruction of fixed latency."""
    if form.unit in machine.fixed:
        return ""
    return _OWN_QUEUES.get(form.mnemonic) or _QUEUES.get(form.unit, "")


def lane_of(machine: Machine, form: Form, port: Port) -> Lane:
    return Lane(_FILES[port.operand.kind], _path(machine, form, port))


def stall_class(form: Form) -> str:
    return f"BAR.{form['mode']}" if form.mnemonic == "BAR" else form.mnemonic


def arrives_with_reads(form: Form, port: Port) -> bool:
    return form.has(Trait.PREDICATE_WITH_READS) and port.operand.kind is Kind.PREDICATE


def _path(machine: Machine, form: Form, port: Port) -> str:
    operand = port.operand
    if operand.column == GUARD:
        return "guard"
    if operand.kind in (Kind.PREDICATE_SET, Kind.UNIFORM_PREDICATE_SET):
        return "set"
    if form.mnemonic in TEXTURES + SURFACES and not operand.writes:
        return "lookup"
    if form.mnemonic in ("VOTE", "VOTEU"):
        return form.mnemonic.lower()
    if form.unit is Unit.DUAL and any(form.count(each) == 2 for each in form.operands.values()):
        return "dual.64"
    if form.unit is Unit.CLOCK and form["size"] == "32":
        return "clock.32"
    if form.unit is Unit.WIDE and operand.kind is Kind.REGISTER and operand.column in (C, D):
        return "wide.high" if port.word or form.count(operand) == 1 else "wide.low"
    if form.unit in _MMA_UNITS and operand.column in (C, D):
        return _mma_result(form) if operand.writes else "mma.sum"
    if form.unit in _MMA_UNITS and machine.has_brief_mma and not _mma_result(form).endswith("long"):
        return "mma.brief"
    return _PATHS[form.unit]


def _mma_result(form: Form) -> str:
    """By the number of passes, which the size of the second matrix sets."""
    is_long = form.count(form.operands[B]) > (2 if form["sp"] else 1)
    if form.unit is Unit.FLOAT_MMA:
        return "hmma.long" if is_long else "hmma.short"
    return "imma.tiny" if form.count(form.operands[D]) == 2 else "imma.long" if is_long else "imma.short"
