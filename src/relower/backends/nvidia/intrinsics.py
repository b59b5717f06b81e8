"""NVVM's intrinsics, and those of LLVM's that the reader leaves as calls."""

from relower.arch import Target
from relower.backends.nvidia import special
from relower.backends.nvidia.atomics import fence
from relower.backends.nvidia.driver_calls import DRIVER_FUNCTIONS, call_driver
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.inline_ptx import lower_inline_ptx
from relower.backends.nvidia.mathematics import MATHEMATICS
from relower.backends.nvidia.natives import effect, native
from relower.backends.nvidia.pointers import is_atomic
from relower.backends.nvidia.storage import Module
from relower.backends.nvidia.textures import TEXTURES, lower_texture
from relower.backends.nvidia.warps import REDUCTION, WARPS, reduce_warp
from relower.ir.builder import Builder
from relower.ir.flow import tidy
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.types import I1
from relower.ir.values import Value
from relower.legalize.rewriter import Replacement, Rewriter

_OTHERS = Handlers()
_ATOMICS = {"exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}


def lower_intrinsic(build: Rewriter, call: Instruction, machine: Target, module: Module) -> Replacement:
    if call.op is not Op.CALL or "text" in call.attributes or is_atomic(call):
        return lower_texture(build, call, machine)
    if "ordering" in call.attributes:
        return _fence(build, call, "sys")
    callee = call.attributes["callee"]
    if "assembly" in call.attributes:
        return lower_inline_ptx(build, call)
    if callee.startswith(special.PREFIX):
        return special.read_special(build, call, machine)
    if reduction := REDUCTION.fullmatch(callee):
        return reduce_warp(build, call, machine, *reduction.groups())
    if callee in DRIVER_FUNCTIONS:
        return call_driver(build, call, module)
    for kind in (MATHEMATICS, WARPS, TEXTURES, _OTHERS):
        for handler, groups in kind.matching(callee):
            return handler(build, call, *groups)
    raise call.refusal(_why_not(callee))


def cut_after_ends(function: Function) -> None:
    """Nothing runs after a trap or an exit."""
    for block in function.blocks:
        if end := next((each for each in block.instructions if each.attributes.get("ends")), None):
            block.instructions[block.instructions.index(end) + 1 :] = [Instruction(Op.UNREACHABLE, line=end.line)]
    tidy(function)


def _why_not(callee: str) -> str:
    if callee.startswith("llvm."):
        return f"the intrinsic {callee} is not supported"
    if callee.startswith(("cuda", "__cuda")):
        return f"{callee} is in CUDA's device runtime, which is not supported"
    if callee.startswith("__nv_"):
        return f"{callee} was not found in libdevice, which `pip install nvidia-nvvm` provides"
    return f"{callee} cannot be inlined, as it is recursive or not defined in this file"


@_OTHERS.of(r"atomic\.(add|and|or|xor|exch|min|max|inc|dec|cas)\.gen\.([if])\.(cta|sys)\..*")
def _scoped_atomic(build: Builder, call: Instruction, name: str, kind: str, scope: str) -> Replacement:
    """LLVM's own back end takes these minima and maxima as signed too."""
    attributes = {"operation": _ATOMICS.get(name, "f" * (kind == "f") + name), "ordering": "monotonic"}
    types = [*call.types, *[I1] * (name == "cas")]
    return build.produce(Op.CALL, call.operands, types, attributes | {"scope": scope.upper()})[:1]


@_OTHERS.of("(trap|exit)")
def _end(build: Builder, call: Instruction, name: str) -> Replacement:
    return effect(build, "BPT.TRAP 0x1" if name == "trap" else "", ends=True, traps=name == "trap")


@_OTHERS.of("nanosleep")
def _sleep(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "NANOSLEEP {0:i}", [], *call.operands)


@_OTHERS.of(r"isspacep\.(global|shared|local)")
def _is_in(build: Builder, call: Instruction, space: str) -> Value:
    return native(build, f"QSPC.E.{space[0].upper()} {{0}}, RZ, [{{1}}]", I1, *call.operands)


@_OTHERS.of(r"membar\.(cta|gl|sys)")
def _fence(build: Builder, call: Instruction, scope: str) -> Replacement:
    fence(build, {"cta": "CTA", "gl": "GPU", "sys": "SYS"}[scope])
    return []
