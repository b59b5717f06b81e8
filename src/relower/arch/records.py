"""One record for each architecture. They have no defaults, so a missing fact fails at import."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from relower.arch.bank0 import AMPERE_BANK, BLACKWELL_BANK, HOPPER_BANK, Bank0
from relower.arch.isa import ISA_8X, ISA_12X, ISA_90, ISA_100, ISA_103, ISA_110, Isa
from relower.arch.timing import TIMING_12X, TIMING_90, TIMING_100, TIMING_103, TIMING_110, Timing


@dataclass(frozen=True, kw_only=True)
class Limits:
    uniform_registers: int  # UR0 up to one less than this
    shared_base: int  # the address of a kernel's first byte of shared memory
    shared_kib: int  # the most that one block can ask for. Source: the CUDA programming guide
    resident_warps: int  # on one multiprocessor


class Toolkit(NamedTuple):
    number: int
    release: str
    build: str


@dataclass(frozen=True, kw_only=True)
class CubinForm:
    """What ptxas writes around a target's code."""

    abi: int  # 7 has no notes and keeps the barrier count in section flags
    toolkit: Toolkit  # the oldest in which this form was seen, so that the oldest drivers know it
    reserved_shared_in_use: int
    workaround_shared: int  # more reserved bytes after those, which every kernel then declares
    workarounds: int
    is_specific: bool  # marked `a`, so that no later card of its family loads it

    @property
    def is_of_cuda_13(self) -> bool:
        """Its notes and .nv.compat have another form."""
        return self.toolkit.number >= 130


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str
    processor: str | None  # if it comes in one package with one
    first_cuda: str
    first_torch: str
    first_torch_python: tuple[int, int]  # the oldest that this release of torch runs on
    has_run_on_hardware: bool  # code that relower wrote for it
    models: tuple[str, ...] = ()  # what users call it, beside its name


@dataclass(frozen=True, kw_only=True, eq=False)
class Architecture:
    sm: int
    isa: Isa
    bank0: Bank0
    limits: Limits
    resets_barriers: bool  # every function starts with the same 20 instructions, which do just that

    @property
    def name(self) -> str:
        return f"sm_{self.sm}"

    def __reduce__(self) -> tuple[object, tuple[int]]:
        """A worker process uses its own record, by which tables are cached."""
        return _record, (self.sm,)


@dataclass(frozen=True, kw_only=True, eq=False)
class Target(Architecture):
    timing: Timing
    cubin: CubinForm
    card: Card
    heirs: tuple[int, ...]  # written with it: NVIDIA's code for it serves them too, but their timing differs
    restamps: tuple[int, ...]  # targets whose `a` cubins have the very words that ptxas writes for this one


class Route(NamedTuple):
    source: Architecture
    target: Target

    @property
    def shared_shift(self) -> int:
        return self.target.limits.shared_base - self.source.limits.shared_base


def _record(sm: int) -> Architecture:
    return next(each for each in SOURCES + TARGETS if each.sm == sm)


_CUDA_12_8 = Toolkit(128, "release 12.8, V12.8.93", "cuda_12.8.r12.8/compiler.35583870_0")
_CUDA_12_9 = Toolkit(129, "release 12.9, V12.9.86", "cuda_12.9.r12.9/compiler.36037853_0")
_CUDA_13_0 = Toolkit(130, "release 13.0, V13.0.88", "cuda_13.0.r13.0/compiler.36424714_0")

SM86 = Architecture(
    sm=86,
    isa=ISA_8X,
    bank0=AMPERE_BANK,
    limits=Limits(uniform_registers=63, shared_base=0, shared_kib=99, resident_warps=48),
    resets_barriers=False,
)
SM80 = replace(SM86, sm=80, limits=replace(SM86.limits, shared_kib=163, resident_warps=64))
SM87 = replace(SM86, sm=87, limits=replace(SM86.limits, shared_kib=163), resets_barriers=True)
SM89 = replace(SM86, sm=89)

SM90 = Target(
    sm=90,
    isa=ISA_90,
    bank0=HOPPER_BANK,
    limits=Limits(uniform_registers=63, shared_base=0x400, shared_kib=227, resident_warps=64),
    resets_barriers=False,
    timing=TIMING_90,
    cubin=CubinForm(
        abi=7, toolkit=_CUDA_12_8, reserved_shared_in_use=0, workaround_shared=0, workarounds=8, is_specific=False
    ),
    card=Card(
        name="H100",
        processor=None,
        first_cuda="11.8",
        first_torch="2.1",
        first_torch_python=(3, 8),
        has_run_on_hardware=False,
        models=("h200", "h800", "h20", "gh200", "hopper"),
    ),
    heirs=(),
    restamps=(),
)
SM120 = Target(
    sm=120,
    isa=ISA_12X,
    bank0=BLACKWELL_BANK,
    limits=Limits(uniform_registers=80, shared_base=0x400, shared_kib=99, resident_warps=48),
    resets_barriers=False,
    timing=TIMING_12X,
    cubin=CubinForm(
        abi=8, toolkit=_CUDA_12_8, reserved_shared_in_use=0x40, workaround_shared=0, workarounds=0, is_specific=False
    ),
    card=Card(
        name="RTX 50",
        processor=None,
        first_cuda="12.8",
        first_torch="2.7",
        first_torch_python=(3, 9),
        has_run_on_hardware=False,
        models=("5050", "5060", "5060ti", "5070", "5070ti", "5080", "5090", "5090d", "pro6000"),
    ),
    heirs=(),
    restamps=(),
)
SM121 = replace(
    SM120,
    sm=121,
    cubin=replace(SM120.cubin, toolkit=_CUDA_12_9),
    card=Card(
        name="DGX Spark",
        processor="aarch64",
        first_cuda="12.9",
        first_torch="2.9",
        first_torch_python=(3, 10),
        has_run_on_hardware=False,
        models=("gb10",),
    ),
    restamps=(120,),
)
SM100 = replace(
    SM120,
    sm=100,
    isa=ISA_100,
    limits=replace(SM120.limits, shared_kib=227, resident_warps=64),
    timing=TIMING_100,
    cubin=replace(SM120.cubin, workarounds=8, is_specific=True),
    card=replace(SM120.card, name="B200", models=("b100", "gb200")),
    heirs=(103,),
)
SM103 = replace(
    SM100,
    sm=103,
    isa=ISA_103,
    timing=TIMING_103,
    cubin=replace(SM120.cubin, toolkit=_CUDA_12_9, workarounds=8),
    card=replace(SM121.card, name="B300", processor=None, models=("gb300",)),
    heirs=(),
)
SM110 = replace(
    SM120,
    sm=110,
    isa=ISA_110,
    limits=replace(SM120.limits, shared_kib=227),
    timing=TIMING_110,
    cubin=replace(SM103.cubin, toolkit=_CUDA_13_0, workaround_shared=0x80),
    card=replace(SM121.card, name="Jetson Thor", first_cuda="13.0", models=("agxthor", "t4000", "t5000")),
)

SOURCES: tuple[Architecture, ...] = (SM86, SM80, SM89, SM87)  # in order of preference
TARGETS: tuple[Target, ...] = (SM120, SM121, SM90, SM100, SM103, SM110)
