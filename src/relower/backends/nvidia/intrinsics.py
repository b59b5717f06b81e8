"""NVVM's intrinsics, and those of LLVM's that the reader leaves as calls."""

import re

from relower.backends.nvidia.atomics import fence
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.inline_ptx import lower_inline_ptx
from relower.backends.nvidia.mathematics import MATHEMATICS
from relower.backends.nvidia.natives import effect, native, read_bank
from relower.backends.nvidia.pointers import is_atomic
from relower.backends.nvidia.warps import WARPS
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.types import F32, I32
from relower.ir.values import Space, Symbol, Value, constant
from relower.legalize.rewriter import Replacement, Rewriter
from relower.sass import bank0
from relower.sass.targets import Machine

_OTHERS = Handlers()
_SYSTEM_VALUES = {"thread_index": "tid", "block_index": "ctaid", "block_size": "ntid", "grid_size": "nctaid"}
_IN_THE_DRIVER = {"vprintf": "printf", "__assertfail": "assert", "malloc": "malloc", "free": "free"}


def lower_intrinsic(build: Rewriter, call: Instruction, machine: Machine) -> Replacement:
    match call.op, call.operands:
        case Op.LOAD, [Symbol(space=Space.SYSTEM_VALUE, name=name, offset=axis)] if name in _SYSTEM_VALUES and axis < 3:
            return _index(build, machine, _SYSTEM_VALUES[name], "xyz"[axis])
    if call.op is not Op.CALL or "text" in call.attributes or is_atomic(call):
        return None
    if "ordering" in call.attributes:
        return _fence(build, call, "sys")
    callee = call.attributes["callee"]
    if "assembly" in call.attributes:
        return lower_inline_ptx(build, call)
    if found := re.fullmatch(r"llvm\.nvvm\.read\.ptx\.sreg\.(n?tid|n?ctaid)\.([xyz])", callee):
        return _index(build, machine, *found.groups())
    for pattern, handler in MATHEMATICS + WARPS + _OTHERS:
        if found := pattern.fullmatch(callee):
            return handler(build, call, *found.groups())
    raise call.refusal(_why_not(callee))


def _why_not(callee: str) -> str:
    if callee.startswith("llvm."):
        return f"the intrinsic {callee} is not supported"
    if callee in _IN_THE_DRIVER:
        return f"{_IN_THE_DRIVER[callee]} calls the driver, which is not supported"
    if callee.startswith("__nv_"):
        return f"{callee} was not found in libdevice, which `pip install nvidia-nvvm` provides"
    return f"{callee} cannot be inlined, as it is recursive or not defined in this file"


def _index(build: Builder, machine: Machine, name: str, axis: str) -> Value:
    if name in ("tid", "ctaid"):
        return native(build, f"S2R {{0}}, SR_{name.upper()}.{axis.upper()}", I32)
    sizes = bank0.BLOCK_SIZE if name == "ntid" else bank0.GRID_SIZE
    return read_bank(build, I32, sizes.on(machine.family) + I32.size * "xyz".index(axis))


@_OTHERS.of(r"read\.ptx\.sreg\.(laneid|warpsize|lanemask\.\w\w)")
def _lane(build: Builder, call: Instruction, name: str) -> Value:
    if name == "warpsize":
        return constant(I32, 32)
    return native(build, "S2R {0}, SR_" + ("LANEID" if name == "laneid" else f"{name[-2:].upper()}MASK"), I32)


@_OTHERS.of(r"atomic\.(add|and|or|xor|exch)\.gen\.([if])\.cta\..*")
def _atomic_in_block(build: Builder, call: Instruction, name: str, kind: str) -> Replacement:
    """Done for the whole device."""
    operation = "xchg" if name == "exch" else "f" * (kind == "f") + name
    return build.produce(Op.CALL, call.operands, call.types, {"operation": operation, "ordering": "monotonic"})


@_OTHERS.of("trap")
def _trap(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "BPT.TRAP 0x1")


@_OTHERS.of(r"membar\.(cta|gl|sys)")
def _fence(build: Builder, call: Instruction, scope: str) -> Replacement:
    fence(build, {"cta": "CTA", "gl": "GPU", "sys": "SYS"}[scope])
    return []


@_OTHERS.of(r"tex\.unified\.2d(\.level)?\.v4[fsu]32\.f32")
def _sample(build: Builder, call: Instruction, has_level: str | None) -> Replacement:
    """A compute kernel has no derivatives, so a sample without a level is of the first."""
    handle, x, y, *level = call.operands
    operands = [x, y, handle, *(level if has_level else [constant(F32, 0)])]
    return build.produce(Op.TEXTURE_SAMPLE_LEVEL, operands, call.types, {"target": "2D", "indirect": True})
