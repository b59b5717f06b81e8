"""How many cycles must lie between instructions on the targets. Nothing in the hardware enforces them.

Each figure is at least the smallest that ptxas 13.0 keeps, and at least the floor measured on an RTX 5090 by the cubit
project. Where neither says anything it is that of Mesa's NAK, whose figures NVIDIA supplied. docs/timing.md has more.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from relower.arch.isa import Unit


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    registers: Mapping[tuple[str, str], int]  # read after write, by writer and reader
    variable: frozenset[Unit]  # their results and reads are awaited through scoreboards
    pipes: tuple[tuple[tuple[Unit, ...], int], ...]  # the least gap between any two instructions of these units
    has_short_mma: bool  # a dense shape of one pass is done sooner


def distance_table(text: str) -> dict[tuple[str, str], int]:
    writers, *lines = (line.split() for line in text.strip().splitlines())
    return {
        (writer, reader): int(cycles) for reader, *row in lines for writer, cycles in zip(writers, row, strict=True)
    }


# Read after write: from a writer (column) to a reader (row). `low` and `high` are the halves of a wide product.
# Half-precision compares, minima and widenings run `aside`, in other sub-pipes than its arithmetic.
_SM90 = distance_table("""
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
_SM12X = distance_table("""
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
_SM10X = distance_table("""
            alu  dual  fma  low  high  half  aside  clock  double  short_mma  float_mma  integer_mma
    alu       4     4    5    3     5     5      5      7      10         20         20           20
    dual      4     4    5    3     5     5      5      8      10         20         20           20
    fma       5     5    4    4     4     5      5      7      10         20         20           20
    wide      7     7    4    4     6     6      6      7      10         20         20           20
    half      5     5    5    5     5     4      5      7      10         20         20           20
    aside     5     5    5    5     5     5      5      7      10         20         20           20
    double    6     7    6    7     6     6      6      7       8         21         21           21
    mma       7     7    7    7     7     7      7      7      11         20         20           20
    other     5     5    5    5     5     5      5      7      10         20         20           20
""")
# What `--safe` keeps at the least. It does not follow later targets, whose timing would change the earlier ones' bytes.
SAFE_REGISTERS = {pair: max(_SM90[pair], _SM12X[pair]) for pair in _SM90}

_VARIABLE = {
    Unit.CONSTANT,
    Unit.TRANSCENDENTAL,
    Unit.WIDE_CONVERSION,
    Unit.SPECIAL,
    Unit.SHARED,
    Unit.MEMORY,
    Unit.DOUBLE_MMA,
}
_SHARED_PIPES = (((Unit.WIDE,), 4), ((Unit.TO_UNIFORM,), 2), ((Unit.MEMORY,), 2))
# ptxas pads these with NOPs. Whether for speed or for correctness is not known, so the padding stays.
_SLOW_DOUBLES = (((Unit.DOUBLE, Unit.WIDE_CONVERSION), 64), ((Unit.DOUBLE_MMA,), 584))

TIMING_90 = Timing(
    registers=_SM90,
    variable=frozenset(_VARIABLE),
    pipes=(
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
    has_short_mma=True,
)
TIMING_12X = Timing(
    registers=_SM12X,
    variable=frozenset(_VARIABLE | {Unit.DOUBLE, Unit.UNIFORM_CONSTANT}),
    pipes=(
        *_SHARED_PIPES,
        ((Unit.ALU,), 2),
        ((Unit.CONSTANT,), 8),
        *_SLOW_DOUBLES,
        ((Unit.FLOAT_MMA, Unit.INTEGER_MMA), 16),
    ),
    has_short_mma=False,
)

_PIPES_10X = (*_SHARED_PIPES, ((Unit.ALU, Unit.DUAL), 2), ((Unit.UNIFORM,), 2), ((Unit.CONSTANT,), 8))
TIMING_100 = Timing(
    registers=_SM10X,
    variable=frozenset(_VARIABLE | {Unit.UNIFORM_CONSTANT}),
    pipes=(
        *_PIPES_10X,
        ((Unit.CLOCK,), 2),
        ((Unit.TRANSCENDENTAL,), 8),
        ((Unit.DOUBLE,), 2),
        ((Unit.WIDE_CONVERSION,), 8),
        ((Unit.FLOAT_MMA, Unit.INTEGER_MMA), 8),
        ((Unit.DOUBLE_MMA,), 16),
    ),
    has_short_mma=False,
)
TIMING_103 = replace(
    TIMING_100,
    variable=TIMING_100.variable | {Unit.DOUBLE, Unit.INTEGER_MMA},
    pipes=(
        *_PIPES_10X,
        *_SLOW_DOUBLES,
        ((Unit.CLOCK,), 2),
        ((Unit.TRANSCENDENTAL,), 4),
        ((Unit.FLOAT_MMA,), 8),
        ((Unit.INTEGER_MMA,), 64),
    ),
)
TIMING_110 = replace(
    TIMING_100,
    variable=TIMING_100.variable | {Unit.DOUBLE},
    pipes=(*_PIPES_10X, *_SLOW_DOUBLES, ((Unit.FLOAT_MMA, Unit.INTEGER_MMA), 8)),
)
