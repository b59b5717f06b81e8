"""How many cycles must lie between instructions on the targets. Nothing in the hardware enforces them.

Each figure is at least the smallest that ptxas 13.0 keeps, and at least the floor measured on an RTX 5090 by the cubit
project. Where neither says anything it is that of Mesa's NAK, whose figures NVIDIA supplied. docs/timing.md has more.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from relower.sass.access import MOST_PORTS, Port, ports
from relower.sass.columns import GUARD, A, Ints
from relower.sass.forms import Form, PerForm, numbers
from relower.sass.syntax import Kind, Trait, Unit
from relower.sass.targets import Family


def _table(text: str) -> dict[tuple[str, str], int]:
    writers, *lines = (line.split() for line in text.strip().splitlines())
    return {
        (writer, reader): int(cycles) for reader, *row in lines for writer, cycles in zip(writers, row, strict=True)
    }


# Read after write: from a writer (column) to a reader (row). `low` and `high` are the halves of a wide product.
# Half-precision compares, minima and widenings run `aside`, in other sub-pipes than its arithmetic.
_SM90 = _table("""
            alu  dual  fma  low  high  half  aside  clock  double  short_mma  float_mma  integer_mma
    alu       4     4    5    3     5     5      5      7      10         16         24           24
    dual      4     4    5    3     5     5      5      7      10         16         24           24
    fma       5     5    4    4     4     5      5      7      10         16         24           24
    wide      5     5    4    4     6     5      5      7      10         16         24           24
    half      5     5    5    5     5     4      5      7      10         16         24           24
    aside     5     5    5    5     5     5      5      7      10         16         24           24
    double    6     6    6    6     6     6      6      7       8         17         25           25
    mma       7     7    7    7     7     7      7      7      11         16         24           24
    other     5     5    5    5     5     5      5      7      10         16         24           24
""")
_SM12X = _table("""
            alu  dual  fma  low  high  half  aside  clock  double  short_mma  float_mma  integer_mma
    alu       4     5    5    3     5     5      5      7      10         29         29           27
    dual      5     5    5    3     5     5      5      7      10         29         29           27
    fma       5     5    4    4     4     5      5      7      10         29         29           27
    wide      5     6    4    4     6     6      6      7      10         29         29           27
    half      5     5    5    5     5     4      5      7      10         29         29           27
    aside     5     5    5    5     5     5      5      7      10         29         29           27
    double    6     7    6    7     6     6      6      7       8         30         30           28
    mma       7     7    7    7     7     7      7      7      11         29         29           27
    other     5     5    5    5     5     5      5      7      10         29         29           27
""")
_PREDICATES = _table("""
                p_alu  p_dual  p_half  p_wide  p_double  p_to_uniform
    p_operand    5      5       5       7       6         15
    p_carry      5      6       6       7       6         15
    p_guard     13     13      13      13      14         15
""")
_UNIFORM = _table("""
                u_alu  u_move  u_vote  u_to_uniform
    u_alu        4      2       3      13
    u_vector     6      2       3      13
    u_move       7      2       3      13
    u_other      9      2       3      13
    u_branch    11      3       5      13
    u_index     12      5       5      15
""")
# Write after write, by first and second writer, where NAK keeps more than the order of the results asks for.
_MMA_WRITERS = ("short_mma", "float_mma", "integer_mma")
_OVERWRITES = {
    **{("double", second): 3 for second in _MMA_WRITERS},
    **{("u_to_uniform", second): 11 for second in ("u_alu", "u_move")},
    ("u_move", "u_move"): 3,
}
_GUARDED_OVERWRITES = {
    **{(first, "low"): 3 for first in ("alu", "dual")},
    **{(first, "double"): 6 for first, _ in _SM90},
    **{("double", second): 6 for second in ("clock", *_MMA_WRITERS)},
    ("double", "high"): 8,
    ("double", "double"): 10,
    **{(first, second): 13 for first, _ in _PREDICATES for second in ("p_half", "p_double")},
    **{(first, "variable"): 11 for first, _ in _UNIFORM},
}

_VARIABLE = {
    Unit.CONSTANT,
    Unit.TRANSCENDENTAL,
    Unit.WIDE_CONVERSION,
    Unit.SPECIAL,
    Unit.SHARED,
    Unit.MEMORY,
    Unit.DOUBLE_MMA,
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


@dataclass(frozen=True)
class Timing:
    registers: Mapping[tuple[str, str], int]
    variable: frozenset[Unit]  # their results and reads are awaited through scoreboards
    pipes: tuple[tuple[tuple[Unit, ...], int], ...]  # the least gap between any two instructions of these units


_SHARED_PIPES = (((Unit.WIDE,), 4), ((Unit.TO_UNIFORM,), 2), ((Unit.MEMORY,), 2))
TIMINGS = {
    Family.SM90: Timing(
        _SM90,
        frozenset(_VARIABLE),
        (
            *_SHARED_PIPES,
            ((Unit.ALU, Unit.DUAL), 2),
            ((Unit.UNIFORM,), 2),
            ((Unit.CLOCK,), 2),
            ((Unit.CONSTANT,), 2),
            ((Unit.TRANSCENDENTAL,), 2),
            ((Unit.DOUBLE,), 2),
            ((Unit.WIDE_CONVERSION,), 8),
            ((Unit.FLOAT_MMA, Unit.INTEGER_MMA), 4),
            ((Unit.DOUBLE_MMA,), 16),
        ),
    ),
    Family.SM12X: Timing(
        _SM12X,
        frozenset(_VARIABLE | {Unit.DOUBLE, Unit.UNIFORM_CONSTANT}),
        (
            *_SHARED_PIPES,
            ((Unit.ALU,), 2),
            ((Unit.CONSTANT,), 8),
            # ptxas pads these with NOPs. Whether for speed or for correctness is not known, so the padding stays.
            ((Unit.DOUBLE, Unit.WIDE_CONVERSION), 64),
            ((Unit.FLOAT_MMA, Unit.INTEGER_MMA), 16),
            ((Unit.DOUBLE_MMA,), 584),
        ),
    ),
}
_OWN_STALLS = {"BSSY": 1, "BAR": 6, "MEMBAR": 6, "CGAERRBAR": 6, "DEPBAR": 4, "BMOV": 5}
_INVALIDATE_STALL = 11
_CONTROL_STALL = 5
SIGNAL_TO_WAIT = 2


def is_variable(form: Form) -> bool:
    return form.family in TIMINGS and form.unit in TIMINGS[form.family].variable


def _vector(form: Form, otherwise: str) -> str:
    is_aside = form.unit is Unit.HALF and (form["f32"] or form.mnemonic not in ("HADD2", "HMUL2", "HFMA2"))
    return "aside" if is_aside else _VECTOR.get(form.unit, otherwise)


def _writer(form: Form, port: Port) -> str:
    unit, kind = form.unit, port.operand.kind
    if is_variable(form):
        return "variable"
    if kind is Kind.REGISTER:
        if unit is Unit.WIDE:
            return "low" if form.count(port.operand) == 2 and port.word == 0 else "high"
        if unit in _MMA:
            is_short = form.count(form.operands[A]) < 4 and not form["sp"] and form.family is Family.SM90
            return "short_mma" if is_short else "float_mma" if unit is Unit.FLOAT_MMA else "integer_mma"
        return "clock" if unit is Unit.CLOCK else _vector(form, "double")
    if kind in (Kind.PREDICATE, Kind.PREDICATE_SET):
        return "p_dual" if kind is Kind.PREDICATE_SET else _PREDICATE_WRITERS.get(unit, "p_alu")
    if kind is Kind.UNIFORM_PREDICATE_SET:
        return "u_to_uniform"
    if form.mnemonic == "VOTEU":
        return "u_vote"
    return {Unit.UNIFORM: "u_alu", Unit.TO_UNIFORM: "u_to_uniform"}.get(unit, "u_move")


def _reader(form: Form, port: Port) -> str:
    unit, kind, is_guard = form.unit, port.operand.kind, port.operand.column == GUARD
    if kind is Kind.REGISTER:
        return "mma" if unit in _MMA or unit is Unit.DOUBLE_MMA else _vector(form, "other")
    if kind in (Kind.PREDICATE, Kind.PREDICATE_SET):
        is_early = is_guard or kind is Kind.PREDICATE_SET or form.mnemonic == "VOTE"
        return "p_guard" if is_early else _PREDICATE_READERS.get(unit, "p_guard")
    if is_guard or unit is Unit.CONTROL or kind is Kind.UNIFORM_PREDICATE_SET:
        return "u_branch"
    if unit in _VECTOR and not is_variable(form):
        return "u_vector"
    return {Unit.UNIFORM: "u_alu", Unit.UNIFORM_MOVE: "u_move", Unit.UNIFORM_CONSTANT: "u_index"}.get(unit, "u_other")


def _hold(form: Form, port: Port) -> int:
    """Write after read: how long after issue the register must keep its value. Scoreboards guard later reads."""
    if form.unit in _MMA:
        return 8
    if port.operand.kind in (Kind.UNIFORM, Kind.UNIFORM_PREDICATE, Kind.UNIFORM_PREDICATE_SET):
        return 3
    return 1 if form.unit in (Unit.ALU, Unit.DUAL, Unit.FMA, Unit.HALF) else 2


_PAIRS = {**_SM90, **_PREDICATES, **_UNIFORM}
WRITERS = ["variable", *dict.fromkeys(writer for writer, _ in _PAIRS)]
READERS = list(dict.fromkeys(reader for _, reader in _PAIRS))


def _describe_ports(form: Form) -> list[tuple[int, int]]:
    """A writer's class and the least gap after any read of its register; or a reader's class and its hold."""
    lag = 2 if is_variable(form) or form.unit in (*_MMA, Unit.DOUBLE) else 1
    described = [
        (WRITERS.index(_writer(form, port)), lag)
        if port.operand.writes
        else (READERS.index(_reader(form, port)), _hold(form, port))
        for port in ports(form)
    ]
    return described + [(0, 0)] * (MOST_PORTS - len(described))


def _describe_issue(form: Form) -> tuple[int, int, int, int]:
    """Its pipe and that pipe's gap, the least stall on it, and whether it transfers control."""
    pipes = TIMINGS[form.family].pipes if form.family in TIMINGS else ()
    pipe, gap = next(((at, gap) for at, (units, gap) in enumerate(pipes, start=1) if form.unit in units), (0, 0))
    usual = _CONTROL_STALL if form.unit is Unit.CONTROL else _INVALIDATE_STALL if form["operation"] == "IVALL" else 1
    return pipe, gap, _OWN_STALLS.get(form.mnemonic, usual), form.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS)


PORT_TIMING: PerForm[np.int32] = numbers(_describe_ports)
ISSUE_TIMING: PerForm[np.int32] = numbers(_describe_issue)


@cache
def distances(family: Family, *, safe: bool) -> tuple[Ints, Ints]:
    """Read after write by [writer, reader], and write after write by [first is guarded, first, second]."""
    registers = TIMINGS[family].registers
    if safe:
        registers = {pair: max(timing.registers[pair] for timing in TIMINGS.values()) for pair in registers}
    reads = np.zeros((len(WRITERS), len(READERS)), np.int32)
    for (writer, reader), cycles in {**registers, **_PREDICATES, **_UNIFORM}.items():
        reads[WRITERS.index(writer), READERS.index(reader)] = cycles + safe

    # The second write must land after the first for every reader, since it may be guarded and not happen at all.
    writes = np.maximum((reads[:, None, :] - reads[None, :, :]).max(axis=2) + 1, 2).astype(np.int32)
    for writer in _MMA_WRITERS:
        writes[WRITERS.index(writer)] = reads[WRITERS.index(writer), READERS.index("mma")]
    writes[WRITERS.index("variable")] = 0
    writes = _raised(writes, _OVERWRITES)
    return reads, np.stack([writes, _raised(writes, _GUARDED_OVERWRITES)])


def _raised(writes: Ints, floors: Mapping[tuple[str, str], int]) -> Ints:
    raised = writes.copy()
    for (first, second), cycles in floors.items():
        place = WRITERS.index(first), WRITERS.index(second)
        raised[place] = max(raised[place], cycles)
    return raised
