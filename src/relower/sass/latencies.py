"""A target's timing as tables for the scheduler, with the distances that are the same on all."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from relower.arch.timing import SAFE_REGISTERS, Timing, distance_table
from relower.compiled import Table
from relower.sass.access import MOST_PORTS, Port, ports
from relower.sass.columns import GUARD, A, Ints
from relower.sass.forms import Form, records
from relower.sass.schedule.stalls_loops import IssueTiming, PortTiming
from relower.sass.syntax import Kind, Trait, Unit

# Read after write, of predicates and of uniform registers: from a writer (column) to a reader (row).
_PREDICATES = distance_table("""
                p_alu  p_dual  p_set  p_half  p_wide  p_double  p_to_uniform
    p_operand    5      5       5      5       7       6         15
    p_carry      5      6       6      6       7       6         15
    p_guard     13     13      13     13      13      14         15
    p_early     13     13      13     13      13      14         15
    p_packed    13     13      13     13      13      14         15
""")
_UNIFORM = distance_table("""
                u_alu  u_move  u_vote  u_to_uniform
    u_alu        4      2       3      13
    u_vector     6      2       3      13
    u_move       7      2       3      13
    u_other      9      2       3      13
    u_branch    11      3       5      13
    u_index     12      5       5      15
""")
# Shorter ones that ptxas keeps on every target. They need an unguarded writer, behind which no earlier value can show.
_BOLDER_READS = {("p_alu", "p_packed"): 5, ("p_dual", "p_packed"): 5, ("p_to_uniform", "p_guard"): 13}
# The same before a write of variable latency. Any reader waits for its signal, by when the first has landed too.
_BOLDER_OVERWRITES = {**dict.fromkeys(("alu", "dual", "fma", "low", "high"), 6), "double": 10, "u_alu": 11}
# Write after write, by first and second writer, where NAK keeps more than the order of the results asks for.
_MMA_WRITERS = ("short_mma", "float_mma", "integer_mma")
_OVERWRITES = {
    **{("double", second): 3 for second in _MMA_WRITERS},
    **{("u_to_uniform", second): 11 for second in ("u_alu", "u_move")},
    ("u_move", "u_move"): 3,
}
_GUARDED_OVERWRITES = {
    **{(first, "low"): 3 for first in ("alu", "dual")},
    **{(first, "double"): 6 for first, _ in SAFE_REGISTERS},
    **{("double", second): 6 for second in ("clock", *_MMA_WRITERS)},
    ("double", "high"): 8,
    ("double", "double"): 10,
    **{(first, second): 13 for first, _ in _PREDICATES for second in ("p_half", "p_double")},
    **{(first, "variable"): 11 for first, _ in _UNIFORM},
}

_MMA = {Unit.FLOAT_MMA, Unit.INTEGER_MMA}
_VECTOR = {
    Unit.ALU: "alu",
    Unit.DUAL: "dual",
    Unit.FMA: "fma",
    Unit.WIDE: "wide",
    Unit.HALF: "half",
    Unit.DOUBLE: "double",
}
_PREDICATE_WRITERS = {
    Unit.DUAL: "p_dual",
    Unit.HALF: "p_half",
    Unit.WIDE: "p_wide",
    Unit.DOUBLE: "p_double",
    Unit.TO_UNIFORM: "p_to_uniform",
}
_PREDICATE_READERS = {Unit.ALU: "p_operand", Unit.DUAL: "p_operand", Unit.FMA: "p_carry", Unit.WIDE: "p_carry"}


_OWN_STALLS = {"BSSY": 1, "BAR": 6, "MEMBAR": 6, "CGAERRBAR": 6, "DEPBAR": 4, "BMOV": 5}
_INVALIDATE_STALL = 11
_CONTROL_STALL = 5
SIGNAL_TO_WAIT = 2
NO_PIPE = 0


class Tables(NamedTuple):
    ports: Callable[[], Table[PortTiming]]  # by form and port
    issues: Callable[[], Table[IssueTiming]]


def _vector(form: Form, otherwise: str) -> str:
    is_aside = form.unit is Unit.HALF and (form["f32"] or form.mnemonic not in ("HADD2", "HMUL2", "HFMA2"))
    return "aside" if is_aside else _VECTOR.get(form.unit, otherwise)


def _writer(timing: Timing, form: Form, port: Port) -> str:
    unit, kind = form.unit, port.operand.kind
    if unit in timing.variable:
        return "variable"
    if kind is Kind.REGISTER:
        if unit is Unit.WIDE:
            return "low" if form.count(port.operand) == 2 and port.word == 0 else "high"
        if unit in _MMA:
            is_short = form.count(form.operands[A]) < 4 and not form["sp"] and timing.has_short_mma
            return "short_mma" if is_short else "float_mma" if unit is Unit.FLOAT_MMA else "integer_mma"
        return "clock" if unit is Unit.CLOCK else _vector(form, "double")
    if kind in (Kind.PREDICATE, Kind.PREDICATE_SET):
        is_set = kind is Kind.PREDICATE_SET or form.mnemonic == "VOTE"
        return "p_set" if is_set else _PREDICATE_WRITERS.get(unit, "p_alu")
    if kind is Kind.UNIFORM_PREDICATE_SET:
        return "u_to_uniform"
    if form.mnemonic == "VOTEU":
        return "u_vote"
    return {Unit.UNIFORM: "u_alu", Unit.TO_UNIFORM: "u_to_uniform"}.get(unit, "u_move")


def _reader(timing: Timing, form: Form, port: Port) -> str:
    unit, kind, is_guard = form.unit, port.operand.kind, port.operand.column == GUARD
    if kind is Kind.REGISTER:
        return "mma" if unit in _MMA or unit is Unit.DOUBLE_MMA else _vector(form, "other")
    if kind in (Kind.PREDICATE, Kind.PREDICATE_SET):
        if is_guard or kind is Kind.PREDICATE_SET:
            return "p_guard" if is_guard else "p_packed"
        return "p_early" if form.mnemonic == "VOTE" else _PREDICATE_READERS.get(unit, "p_early")
    if is_guard or unit is Unit.CONTROL or kind is Kind.UNIFORM_PREDICATE_SET:
        return "u_branch"
    if unit in _VECTOR and unit not in timing.variable:
        return "u_vector"
    return {Unit.UNIFORM: "u_alu", Unit.UNIFORM_MOVE: "u_move", Unit.UNIFORM_CONSTANT: "u_index"}.get(unit, "u_other")


def _hold(form: Form, port: Port, safe: bool) -> int:
    """Write after read: how long after issue the register must keep its value. Scoreboards guard later reads."""
    if form.unit in _MMA:
        return 8
    is_arithmetic = form.unit in (Unit.ALU, Unit.DUAL, Unit.FMA, Unit.HALF)
    if port.operand.kind in (Kind.UNIFORM, Kind.UNIFORM_PREDICATE, Kind.UNIFORM_PREDICATE_SET):
        return 1 if is_arithmetic and port.operand.kind is Kind.UNIFORM and not safe else 3
    return 1 if is_arithmetic else 2


_PAIRS = {**SAFE_REGISTERS, **_PREDICATES, **_UNIFORM}
WRITERS = ["variable", *dict.fromkeys(writer for writer, _ in _PAIRS)]
READERS = list(dict.fromkeys(reader for _, reader in _PAIRS))


def _describe_ports(timing: Timing, safe: bool, form: Form) -> list[PortTiming]:
    lag = 2 if form.unit in (*timing.variable, *_MMA, Unit.DOUBLE) else 1
    described = [
        PortTiming(kind=WRITERS.index(_writer(timing, form, port)), gap=lag)
        if port.operand.writes
        else PortTiming(kind=READERS.index(_reader(timing, form, port)), gap=_hold(form, port, safe))
        for port in ports(form)
    ]
    return described + [PortTiming(kind=0, gap=0)] * (MOST_PORTS - len(described))


def pipe_of(timing: Timing, unit: Unit) -> tuple[int, int]:
    """Its number, and the least gap between two of its instructions."""
    pipes = enumerate(timing.pipes, start=NO_PIPE + 1)
    return next(((at, gap) for at, (units, gap) in pipes if unit in units), (NO_PIPE, 0))


def _describe_issue(timing: Timing, form: Form) -> IssueTiming:
    pipe, gap = pipe_of(timing, form.unit)
    usual = _CONTROL_STALL if form.unit is Unit.CONTROL else _INVALIDATE_STALL if form["operation"] == "IVALL" else 1
    return IssueTiming(
        pipe=pipe,
        pipe_gap=gap,
        stall=_OWN_STALLS.get(form.mnemonic, usual),
        transfers=form.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS),
        # BRA.U.ANY closes a loop that a rule has made, which the flow graph does not show.
        branches=form.has(Trait.JUMPS) and not form.has(Trait.INDIRECT) and not form["any"],
        # These may depend on state that is not a register.
        keeps_stall=form.unit in (Unit.CONTROL, Unit.SYNC) or form.mnemonic == "BMOV",
        # ptxas and NAK never let these end a group of instructions, so a long wait after one goes into NOPs.
        always_issues=form.mnemonic in ("BAR", "BSYNC"),
    )


@cache
def tables(timing: Timing, *, safe: bool) -> Tables:
    ports = records(PortTiming, partial(_describe_ports, timing, safe))
    return Tables(ports, records(IssueTiming, partial(_describe_issue, timing)))


@cache
def distances(timing: Timing, *, safe: bool) -> tuple[Ints, Ints]:
    """Read after write and write after write, by whether the first is guarded, its class, and the second's."""
    registers = {pair: max(cycles, SAFE_REGISTERS[pair] * safe) for pair, cycles in timing.registers.items()}
    reads = np.zeros((len(WRITERS), len(READERS)), np.int32)
    for (writer, reader), cycles in {**registers, **_PREDICATES, **_UNIFORM}.items():
        reads[WRITERS.index(writer), READERS.index(reader)] = cycles + safe

    # The second write must land after the first for every reader, since it may be guarded and not happen at all.
    writes = np.maximum((reads[:, None, :] - reads[None, :, :]).max(axis=2) + 1, 2).astype(np.int32)
    for writer in _MMA_WRITERS:
        writes[WRITERS.index(writer)] = reads[WRITERS.index(writer), READERS.index("mma")]
    writes[WRITERS.index("variable")] = 0
    writes = _raised(writes, _OVERWRITES)
    reads, writes = np.stack([reads, reads]), np.stack([writes, _raised(writes, _GUARDED_OVERWRITES)])
    if not safe:
        for (writer, reader), cycles in _BOLDER_READS.items():
            reads[0, WRITERS.index(writer), READERS.index(reader)] = cycles
        for writer, cycles in _BOLDER_OVERWRITES.items():
            landed = reads[1, WRITERS.index(writer)].max() - SIGNAL_TO_WAIT
            writes[0, WRITERS.index(writer), WRITERS.index("variable")] = max(cycles, landed)
    return reads, writes


@cache
def longest_distances(timing: Timing, *, safe: bool) -> Ints:
    """By whether a writer is guarded, and its class."""
    longest: Ints = np.concatenate(distances(timing, safe=safe), axis=2).max(axis=2)
    return longest


def _raised(writes: Ints, floors: Mapping[tuple[str, str], int]) -> Ints:
    raised = writes.copy()
    for (first, second), cycles in floors.items():
        place = WRITERS.index(first), WRITERS.index(second)
        raised[place] = max(raised[place], cycles)
    return raised
