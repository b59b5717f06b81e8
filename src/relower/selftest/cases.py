"""The cases. Their names appear in reports, so they never change."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from relower.arch import TARGETS

# ABI 7 is what CUDA 11.8 writes, and ABI 8 what 13.0 does.
BUILDS = ("sm_80-abi7", "sm_86-abi7", "sm_80-abi8", "sm_86-abi8")
_OLD, _NEW = BUILDS[:2], BUILDS[2:]
PLAIN, RELOCATED = MODULES = ("plain", "relocated")
COMPILED = "*"  # in the place of a kernel: all those of `workloads`


class Packing(Enum):
    BARE = auto()
    FATBIN = auto()  # the entry repeats .nv.compat
    FATBIN_WITHOUT_COMPAT = auto()


@dataclass(frozen=True)
class Case:
    name: str
    kernel: str
    question: str
    builds: tuple[str, ...] = BUILDS
    targets: tuple[int, ...] = tuple(target.sm for target in TARGETS)
    is_relied_on: bool = True  # if not, a failure is news, and no fault of today's ports
    tests_code: bool = True  # so it runs with and without --safe, and under full occupancy too
    packing: Packing = Packing.BARE
    capsule_flag: bool = True
    stamped: int | None = None  # another architecture than the card's
    loading: str = "LAZY"
    through_old_runtime: bool = False
    prints: str = ""  # in each launch
    tests_loading: bool = False

    @property
    def module(self) -> str:
        return RELOCATED if self.kernel in ("calls", "addresses") else PLAIN


def _loading(name: str, question: str) -> Case:
    return Case(
        name, "shared_memory", question, builds=("sm_86-abi7", "sm_80-abi8"), tests_code=False, tests_loading=True
    )


def _aside(name: str, question: str, packing: Packing, *, capsule_flag: bool) -> Case:
    case = _loading(name, question)
    with_notes = tuple(each.sm for each in TARGETS if each.cubin.abi == 8)
    return replace(case, targets=with_notes, is_relied_on=False, packing=packing, capsule_flag=capsule_flag)


def _in_fatbin(name: str, question: str, loading: str, *, old: bool = False) -> Case:
    return replace(_loading(name, question), packing=Packing.FATBIN, loading=loading, through_old_runtime=old)


def _addresses(name: str, question: str, builds: tuple[str, ...]) -> Case:
    return Case(name, "addresses", question, builds, tests_code=False, prints="relower says 9 and 2.50\n")


CASES = (
    replace(
        _loading("bare-cubin", "Does a cubin without Mercury sections load, with flag 0x02, and keep its PTX version?"),
        builds=BUILDS,
    ),
    _in_fatbin("fatbin-lazy", "Does it load from a fatbin, lazily?", "LAZY"),
    _in_fatbin("fatbin-eager", "Does it load from a fatbin, eagerly?", "EAGER"),
    _in_fatbin("cuda-11-runtime-lazy", "Does it load through CUDA 11's runtime, lazily?", "LAZY", old=True),
    _in_fatbin("cuda-11-runtime-eager", "Does it load through CUDA 11's runtime, eagerly?", "EAGER", old=True),
    _aside("fatbin-no-compat", "Without the copy of .nv.compat?", Packing.FATBIN_WITHOUT_COMPAT, capsule_flag=True),
    _aside("flag-04-bare", "With flag 0x04 in place of 0x02?", Packing.BARE, capsule_flag=False),
    _aside("flag-04-fatbin", "With flag 0x04, from a fatbin?", Packing.FATBIN, capsule_flag=False),
    _aside("flag-04-no-compat", "With flag 0x04 and no copy?", Packing.FATBIN_WITHOUT_COMPAT, capsule_flag=False),
    replace(
        _loading("sm_120-on-sm_121", "Does sm_121 take an sm_120 image?"),
        targets=(121,),
        is_relied_on=False,
        stamped=120,
    ),
    _addresses("code-relocations", "Do printf and __device__ variables work through relocations in code?", _OLD),
    _addresses("bank-4-addresses", "Do printf and __device__ variables work through constant bank 4?", _NEW),
    Case("integer-timing", "integers", "Are the stalls between integer instructions long enough?"),
    Case("preloaded-uniforms", "constants", "Do constants loaded at entry survive in uniform registers?"),
    Case("single-precision", "singles", "Are fp32 arithmetic, division and conversions right?"),
    Case("double-precision", "doubles", "Is fp64 right under the target's latencies and scoreboards?"),
    Case("half-precision", "halves", "Do fp16 and bf16 instructions keep their meaning?"),
    Case(
        "scaled-shared-addresses", "shared_memory", "Does the card scale shared addresses, as its compiler never asks?"
    ),
    Case("generic-pointers", "generic_pointers", "Do generic pointers reach the rebased shared memory?"),
    Case("atomics", "atomics", "Do re-encoded atomics keep their types?"),
    Case("divergent-warpsync", "divergent_exchange", "Does plain WARPSYNC gather lanes in divergent code?"),
    Case("plain-bssy", "reconvergence", "Do BSSY and BSYNC without .RECONVERGENT bring a warp together?"),
    Case("calls", "calls", "Do indirect and recursive calls find their moved code?"),
    Case("jump-table", "jump_table", "Does a switch find its moved code?"),
    Case("tensor-cores", "tensor_cores", "Are cp.async, ldmatrix and dependent MMAs right?"),
    Case("compiled-kernels", COMPILED, "Do kernels compiled from LLVM IR give NumPy's results?", builds=()),
)
