"""What the checks believe about each architecture. It is stated apart from the port's records, to judge them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from relower.arch.isa import ISA_8X, ISA_12X, ISA_90, ISA_100, ISA_103, ISA_110, Isa, Unit


@dataclass(frozen=True, kw_only=True)
class Lowered:
    """What a port to it must look like."""

    parameters: int  # their place in bank 0
    bank0: Mapping[str, int]  # the items of `equivalence.bank0`, from ptxas's code for a read of each
    stepped: tuple[str, ...]  # those that the cluster's size indexes
    replacements: tuple[str, ...]  # of `equivalence.sequences`


@dataclass(frozen=True, kw_only=True, eq=False)
class Machine:
    isa: Isa
    habits: str  # its file in mined/
    uniform_registers: int
    shared_base: int
    resident_warps: int
    fixed: tuple[Unit, ...]  # of the units that have a queue elsewhere, those whose latency is fixed here
    mma_latencies: tuple[int, int, int, int, int]  # by `lanes.MMA_RESULTS`
    has_brief_mma: bool  # a shape of one pass has read its factors at once
    reuses_only_mma_b: bool
    is_padded: bool  # NAK adds a cycle to its tables
    has_measured_floors: bool
    guarded_half_predicate: int  # cycles from a guarded write of a predicate to a half-precision compare's
    guarded_double_predicate: int  # the same between two fp64 compares
    double_overwrite: int  # cycles from arithmetic's read of a register to an fp64 write of it
    has_prologue: bool  # that of `sass.prologue`
    lowered: Lowered | None  # None for a source

    @property
    def target(self) -> Lowered:
        if not self.lowered:
            raise TypeError(f"nothing is ported to {self.isa.name}")
        return self.lowered


_AMPERE = Machine(
    isa=ISA_8X,
    habits="sm_8x",
    uniform_registers=63,
    shared_base=0,
    resident_warps=48,
    fixed=(Unit.UNIFORM_CONSTANT, Unit.INTEGER_MMA),
    mma_latencies=(16, 24, 14, 16, 24),
    has_brief_mma=True,
    reuses_only_mma_b=False,
    is_padded=False,
    has_measured_floors=False,
    guarded_half_predicate=10,  # the longest in NAK's sm_80 table for this pair
    guarded_double_predicate=13,
    double_overwrite=2,
    has_prologue=False,
    lowered=None,
)

_EVERYWHERE = ("fence", "product of nibbles", "exclusive product", "texture or surface")
_HOPPER = Machine(
    isa=ISA_90,
    habits="sm_90",
    uniform_registers=63,
    shared_base=0x400,
    resident_warps=64,
    fixed=(Unit.UNIFORM_CONSTANT, Unit.TO_UNIFORM, Unit.DOUBLE, Unit.INTEGER_MMA),
    mma_latencies=(16, 24, 14, 16, 24),
    has_brief_mma=True,
    reuses_only_mma_b=False,
    is_padded=False,
    has_measured_floors=False,
    guarded_half_predicate=13,
    guarded_double_predicate=13,
    double_overwrite=2,
    has_prologue=False,
    lowered=Lowered(
        parameters=0x210,
        bank0={
            "block size": 0x000,
            "grid size": 0x00C,
            "local window": 0x020,
            "stack pointer": 0x028,
            "dynamic shared size": 0x02C,
            "grid id": 0x030,
            "address of the parameters": 0x198,
            "address of bank 3": 0x0D0,
            "envreg0 to envreg15": 0x040,
            "envreg16 to envreg31": 0x080,
            "number of SMs": 0x10C,
            "global descriptor": 0x208,
            "running graph": 0x190,
        },
        stepped=(),
        replacements=_EVERYWHERE,
    ),
)

_ON_BLACKWELL = Lowered(
    parameters=0x380,
    bank0={
        "block size": 0x360,
        "grid size": 0x370,
        "local window": 0x2F8,
        "stack pointer": 0x37C,
        "dynamic shared size": 0x2AC,
        "grid id": 0x140,
        "address of the parameters": 0x348,
        "address of bank 3": 0x120,
        "envreg0 to envreg15": 0x250,
        "envreg16 to envreg31": 0x0D0,
        "number of SMs": 0x2D0,
        "global descriptor": 0x358,
        "running graph": 0x2E8,
    },
    stepped=("dynamic shared size", "envreg0 to envreg15"),
    replacements=(*_EVERYWHERE, "spinning swap", "eight row product", "product of bits", "ordered metadata"),
)
_ARITHMETIC = ("absolute difference", "absolute differences of bytes", "logic on signs")
_SM12X = Machine(
    isa=ISA_12X,
    habits="sm_12x",
    uniform_registers=80,
    shared_base=0x400,
    resident_warps=48,
    fixed=(Unit.TO_UNIFORM, Unit.INTEGER_MMA),
    mma_latencies=(29, 29, 27, 27, 27),
    has_brief_mma=False,
    reuses_only_mma_b=True,
    is_padded=True,
    has_measured_floors=True,
    guarded_half_predicate=13,
    guarded_double_predicate=13,
    double_overwrite=2,
    has_prologue=False,
    lowered=replace(_ON_BLACKWELL, replacements=_ON_BLACKWELL.replacements + _ARITHMETIC),
)
_SM100 = replace(
    _SM12X,
    isa=ISA_100,
    habits="sm_100",
    resident_warps=64,
    fixed=(Unit.TO_UNIFORM, Unit.INTEGER_MMA, Unit.DOUBLE),
    mma_latencies=(20, 20, 20, 20, 20),
    double_overwrite=1,  # as in ptxas's code for CuPy and CatBoost
    has_brief_mma=True,
    reuses_only_mma_b=False,
    is_padded=False,
    has_measured_floors=False,
    lowered=_ON_BLACKWELL,
)

MACHINES = {
    80: replace(_AMPERE, resident_warps=64),
    86: _AMPERE,
    87: replace(_AMPERE, has_prologue=True, double_overwrite=1),
    89: _AMPERE,
    90: _HOPPER,
    100: replace(_SM100, guarded_double_predicate=7),
    103: replace(_SM100, isa=ISA_103, habits="sm_103", fixed=(Unit.TO_UNIFORM,)),
    110: replace(_SM100, isa=ISA_110, habits="sm_110", resident_warps=48, fixed=_SM12X.fixed),
    120: _SM12X,
    121: _SM12X,
}
