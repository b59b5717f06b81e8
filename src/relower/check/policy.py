"""Distances that do not come from mining: plainly safe ones, and those below which silicon computed wrong values.

The safe ones are the latencies that NVIDIA gave to Mesa's NAK compiler, with the cycle that NAK adds on sm_12x.
Mining may lower them to what ptxas keeps, but never below a floor.
"""

from relower.check.hazard_tables import READ_AFTER_WRITE, WRITE_AFTER_GUARDED_WRITE, WRITE_AFTER_READ
from relower.check.lanes import MMA_RESULTS, Lane
from relower.check.machines import Machine
from relower.sass.syntax import Unit


def _table(text: str) -> dict[tuple[str, str], int]:
    """By writer (column) and reader (row)."""
    writers, *rows = (line.split() for line in text.strip().splitlines())
    return {(writer, row[0]): int(cell) for row in rows for writer, cell in zip(writers, row[1:], strict=True)}


_READS = {
    "R": _table("""
                   alu  fma  wide.low  wide.high  half  clock  double
        alu          4    5         3          5     5      6      10
        fma          5    4         2          4     5      6      10
        wide.low     5    4         2          4     5      6      10
        wide         5    4         4          6     5      6      10
        wide.high    3    2         2          2     3      4       8
        half         5    5         3          5     5      6      10
        double       6    6         6          6     6      6       8
        mma          7    7         7          7     7      7      11
        slow         4    4         4          4     4      4       6
        memory       5    5         5          5     5      5       7
    """),
    "P": _table("""
                   alu  fma  half  double
        alu          4    5     5       6
        fma          5    4     5       6
        half        13   13     5      14
        double      13   13    13       6
        guard       13   13    13      14
    """),
    "UR": _table("""
                   uniform  umove  r2ur
        uniform          4      2    13
        alu              6      2    13
        umove            7      2    13
        memory           9      2    13
        control         10      3    13
        uconstant       12      5    15
    """),
    "UP": _table("""
                   uniform  umove
        uniform          4      1
        alu              6      1
        control          9      2
        guard           11      5
    """),
}
# Paths that the tables do not tell from another, as writers and as readers. Others take the table's worst case.
_DUAL = {"dual": "alu", "dual.64": "alu"}
_AS_WRITER = {
    "R": {**_DUAL, "clock.32": "clock", "vote": "alu", "half.mma": "double"},
    "P": {**_DUAL, "vote": "alu", "set": "alu", "wide": "fma"},
    "UR": {"voteu": "umove", "uconstant": "umove"},
    "UP": {"voteu": "umove"},
}
_VECTOR = dict.fromkeys((*_DUAL, "fma", "wide", "half", "half.mma", "double"), "alu")
_AS_READER = {
    "R": {
        **_DUAL,
        "half.mma": "double",
        "mma.sum": "mma",
        "mma.brief": "mma",
        "control": "slow",
        "r2ur": "slow",
        "lookup": "slow",
    },
    "P": {**_DUAL, "wide": "fma"},
    "UR": {**_VECTOR, "slow": "memory", "lookup": "memory"},
    "UP": {**_VECTOR, "set": "uniform"},
}
_VARIABLE = ("slow", "memory", "double", "uconstant")
_ARITHMETIC = ("alu", "dual", "fma", "half")

# The shortest stall of an instruction itself.
SAFE_STALLS = {"BAR.SYNC": 6, "BAR.RED": 6, "BAR.ARV": 6, "MEMBAR": 6, "CCTL": 11, "DEPBAR": 4} | dict.fromkeys(
    ("EXIT", "RET", "CALL", "WARPSYNC", "YIELD", "NANOSLEEP", "BMOV", "BRA", "BRX", "BRXU", "BSYNC"), 5
)
AFTER_BARRIER = 6  # cycles to a shared load; on sm_120, any sooner one saw old data


def safe(machine: Machine, kind: int, first: Lane, second: Lane) -> int:
    if first.path in MMA_RESULTS and kind != WRITE_AFTER_READ:
        return machine.mma_latencies[MMA_RESULTS.index(first.path)]
    if kind == READ_AFTER_WRITE:
        return _read_after_write(first, second) + (machine.is_padded and _is_padded(first, second))
    if kind == WRITE_AFTER_READ and first.path in _ARITHMETIC and second == Lane("R", "double"):
        return machine.double_overwrite
    if kind == WRITE_AFTER_READ:
        return _write_after_read(first, second)
    if second.path == "uconstant" and Unit.UNIFORM_CONSTANT in machine.fixed and first.path != "r2ur":
        return 7 if first.path == "uniform" else 3  # ULDC has a fixed latency there, so a guard changes nothing
    if (kind, second) == (WRITE_AFTER_GUARDED_WRITE, Lane("P", "half")):
        return machine.guarded_half_predicate
    if kind == WRITE_AFTER_GUARDED_WRITE and first == second == Lane("P", "double"):
        return machine.guarded_double_predicate
    return _write_after_write(first, second, is_guarded=kind == WRITE_AFTER_GUARDED_WRITE)


def floor(machine: Machine, kind: int, first: Lane, second: Lane) -> int:
    """From stalls lowered on RTX 50 cards until results went wrong: cubit's stallfloor, and basalt-sass."""
    if not machine.has_measured_floors:
        return 1
    if kind == WRITE_AFTER_READ:
        if first.path == "mma":
            return 6 if second.path in _ARITHMETIC else 1
        return 3 if (first.path, second.path) == ("uniform", "umove") else 1
    if kind != READ_AFTER_WRITE or first.file not in ("R", "P"):
        return 1
    if second.path == "guard":
        return 13 if first.path in _ARITHMETIC else 1
    if second.path not in _ARITHMETIC:
        return 1
    if first.path in _ARITHMETIC:
        is_measured = first.file == "R" or second.path == "dual"
        return 5 if is_measured and not first.path == second.path != "dual" else 4
    to_alu = second.path in ("alu", "dual")
    return {"clock": 6, "wide.low": 3 * to_alu, "wide.high": 5 * to_alu, "hmma.long": 28}.get(first.path, 1)


def _is_padded(first: Lane, second: Lane) -> bool:
    """Across 25,634 kernels that basalt-sass mined, ptxas keeps the plain figures of the uniform datapath.

    It also keeps 7 cycles from any arithmetic to an MMA, and 13 to a predicate that is read as early as a guard.
    """
    return first.file in ("R", "P") and not second.path.startswith("mma") and _read_after_write(first, second) != 13


def _read_after_write(first: Lane, second: Lane) -> int:
    table = _READS[first.file]
    writer = _AS_WRITER[first.file].get(first.path, first.path)
    reader = _AS_READER[first.file].get(second.path, second.path)
    if (writer, reader) in table:
        return table[writer, reader]
    return max([cycles for (each, _), cycles in table.items() if each == writer] or table.values())


def _write_after_read(first: Lane, second: Lane) -> int:
    if first.path == "mma.brief":
        return 1
    if first.file == "R":
        return 8 if first.path == "mma" else 2 if second.path in (*_VARIABLE, *MMA_RESULTS) else 1
    return 3 if (first.file, first.path) == ("UR", "uniform") and second.path in ("umove", "uconstant") else 1


def _write_after_write(first: Lane, second: Lane, *, is_guarded: bool) -> int:
    if first.file == "UR":
        if first.path == "r2ur":
            return 1 if second.path == "r2ur" else 11
        if second.path in ("slow", "uconstant"):
            return 11 if is_guarded else 7 if first.path == "uniform" else 4
        return 7 if first.path == "uniform" and second.path in ("umove", "voteu") else 1
    if first.file != "R":
        return 13 if is_guarded and second.path in _VARIABLE else 1
    is_double = first.path in ("double", "half.mma")
    if second.path in _VARIABLE:
        return (10 if is_double else 6) if is_guarded else 1
    if is_double:
        return (6 if is_guarded else 3) + 2 * second.path.startswith("wide")
    if second.path in MMA_RESULTS:
        return 2
    return 1 + is_guarded * (first.path.startswith("clock") + 2 * (second.path == "wide.low"))
