"""NVVM's intrinsics, and those of LLVM's that the reader leaves as calls."""

import re
from collections.abc import Callable

from relower.backends.nvidia.atomics import fence
from relower.backends.nvidia.natives import effect, fused, native, read_bank
from relower.backends.nvidia.pointers import is_atomic
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I1, I32
from relower.ir.values import Space, Symbol, Value, constant, uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter
from relower.sass import bank0
from relower.sass.targets import Machine

_ALL_LANES = I32.mask
_BARRIERS = 16
_SYSTEM_VALUES = {"thread_index": "tid", "block_index": "ctaid", "block_size": "ntid", "grid_size": "nctaid"}
_ROUNDINGS = {"floor": ".FLOOR", "ceil": ".CEIL", "trunc": ".TRUNC", "rint": "", "nearbyint": "", "roundeven": ""}

Handler = Callable[..., Replacement]
_HANDLERS: list[tuple[re.Pattern[str], Handler]] = []


def lower_intrinsic(build: Rewriter, call: Instruction, machine: Machine) -> Replacement:
    match call.op, call.operands:
        case Op.LOAD, [Symbol(space=Space.SYSTEM_VALUE, name=name, offset=axis)] if name in _SYSTEM_VALUES and axis < 3:
            return _index(build, machine, _SYSTEM_VALUES[name], "xyz"[axis])
    if call.op is not Op.CALL or "text" in call.attributes or is_atomic(call):
        return None
    if "ordering" in call.attributes:
        return _fence(build, call, "sys")
    callee = call.attributes["callee"]
    if found := re.fullmatch(r"llvm\.nvvm\.read\.ptx\.sreg\.(n?tid|n?ctaid)\.([xyz])", callee):
        return _index(build, machine, *found.groups())
    for pattern, handler in _HANDLERS:
        if found := pattern.fullmatch(callee):
            return handler(build, call, *found.groups())
    if callee.startswith("llvm."):
        raise call.refusal(f"the intrinsic {callee} is not supported")
    raise call.refusal(f"{callee} cannot be inlined, as it is recursive or not defined in this file")


def _handles(pattern: str) -> Callable[[Handler], Handler]:
    """The handler gets the pattern's groups. `nvvm.` and `llvm.` are not told apart."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.append((re.compile(rf"llvm\.(?:nvvm\.)?{pattern}"), handler))
        return handler

    return register


def _index(build: Builder, machine: Machine, name: str, axis: str) -> Value:
    if name in ("tid", "ctaid"):
        return native(build, f"S2R {{0}}, SR_{name.upper()}.{axis.upper()}", I32)
    sizes = bank0.BLOCK_SIZE if name == "ntid" else bank0.GRID_SIZE
    return read_bank(build, I32, sizes.on(machine.family) + I32.size * "xyz".index(axis))


@_handles(r"read\.ptx\.sreg\.(laneid|warpsize|lanemask\.\w\w)")
def _lane(build: Builder, call: Instruction, name: str) -> Value:
    if name == "warpsize":
        return constant(I32, 32)
    return native(build, "S2R {0}, SR_" + ("LANEID" if name == "laneid" else f"{name[-2:].upper()}MASK"), I32)


@_handles(r"(?:fma|fmuladd)\.(?:v?\d*f\d\d|rn\.[fd])")
def _fused(build: Builder, call: Instruction) -> Value:
    return fused(build, *call.operands)


@_handles(rf"({'|'.join(_ROUNDINGS)})\.(?:v?\d*f\d\d|f|d)")
def _round(build: Builder, call: Instruction, name: str) -> Value:
    type = call.result.type
    value = build.convert(call.operands[0], F32 if type == F16 else type)
    text = f"FRND{'.F64' * (type == F64)}{_ROUNDINGS[name]} {{0}}, {{1:m}}"
    return build.convert(native(build, text, value.type, value), type)


@_handles(r"(sqrt|div|add|mul|fmin|fmax)(?:\.rn)?\.[fd]")
def _rounded_to_nearest(build: Builder, call: Instruction, name: str) -> Value:
    return build.op(Op(name if name[0] == "f" else "f" + name), *call.operands)


@_handles(r"convert\.(from|to)\.fp16\.f\d\d")
def _stored_half(build: Builder, call: Instruction, way: str) -> Value:
    (value,), type = call.operands, call.result.type
    return (
        build.convert(build.bitcast(value, F16), type)
        if way == "from"
        else build.bitcast(build.convert(value, F16), type)
    )


@_handles(r"fabs\.(?:f\d\d|f|d)")
def _magnitude(build: Builder, call: Instruction) -> Value:
    return build.op(Op.FABS, *call.operands)


@_handles(r"(ex2|lg2|rcp|rsqrt|sqrt)\.approx\.ftz\.f(?:32)?")
def _approximate(build: Builder, call: Instruction, name: str) -> Value:
    return native(build, f"MUFU.{name.upper().replace('RSQRT', 'RSQ')} {{0}}, {{1:m}}", F32, *call.operands)


@_handles(r"ex2\.approx\.f(?:32)?")
def _power_of_two(build: Builder, call: Instruction) -> Value:
    """The hardware flushes a subnormal result, so that is had as a square."""
    (x,) = call.operands
    is_tiny = native(build, "FSETP.LT.AND {0}, PT, {1:m}, -126, PT", I1, x)
    x = build.select(is_tiny, build.op(Op.FMUL, x, constant(F32, 0.5)), x)
    power = native(build, "MUFU.EX2 {0}, {1:m}", F32, x)
    return build.select(is_tiny, build.op(Op.FMUL, power, power), power)


@_handles(r"mulhi\.(u?)(?:i|ll)")
def _high_product(build: Rewriter, call: Instruction, unsigned: str) -> Term:
    a, b = build.terms(call)
    return a.wide_product(b, signed=not unsigned)[1]


@_handles("trap")
def _trap(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "BPT.TRAP 0x1")


@_handles(r"membar\.(cta|gl|sys)")
def _fence(build: Builder, call: Instruction, scope: str) -> Replacement:
    fence(build, {"cta": "CTA", "gl": "GPU", "sys": "SYS"}[scope])
    return []


def _gather(build: Builder, mask: Value, **attributes: object) -> None:
    """The lanes of the mask wait for each other. This is dropped where they cannot have parted."""
    if uniform_bits(mask) == _ALL_LANES:
        effect(build, "WARPSYNC.ALL", [], gathers=_ALL_LANES, **attributes)
    else:
        effect(build, "WARPSYNC {0}", [], mask, gathers=uniform_bits(mask), **attributes)


def _barrier_number(call: Instruction, number: Value) -> int:
    known = uniform_bits(number)
    if known is None or known >= _BARRIERS:
        raise call.refusal(f"a barrier needs a constant number below {_BARRIERS}")
    return known


@_handles(r"barrier\.cta\.sync\.aligned\.all")
def _barrier(build: Builder, call: Instruction) -> Replacement:
    number = _barrier_number(call, *call.operands)
    _gather(build, constant(I32, _ALL_LANES))
    return effect(build, f"BAR.SYNC.DEFER_BLOCKING {number:#x}", barrier=number)


@_handles(r"barrier(?:0|\.cta\.red)\.(popc|and|or)(?:\.aligned\.all)?")
def _reducing_barrier(build: Rewriter, call: Instruction, operation: str) -> Value:
    if len(call.operands) == 2 and not call.attributes["callee"].endswith(".all"):
        raise call.refusal("only a barrier of the whole block is supported")
    number = _barrier_number(call, call.operands[0]) if len(call.operands) == 2 else 0
    vote = build.terms(call)[-1]
    _gather(build, constant(I32, _ALL_LANES))
    text = f"BAR.RED.{operation.upper()}.DEFER_BLOCKING {number:#x}, {{0}}"
    effect(build, text, [], (vote if vote.bits == 1 else vote.ne(0)).value, barrier=number)
    (result,) = (
        effect(build, "B2R.RESULT {0}", [I32]) if operation == "popc" else effect(build, "B2R.RESULT RZ, {0}", [I1])
    )
    return build.convert(result, call.result.type)


@_handles(r"bar\.warp\.sync")
def _synchronise_warp(build: Builder, call: Instruction) -> Replacement:
    _gather(build, *call.operands, orders_memory=True)
    return []


@_handles(r"shfl\.sync\.(idx|up|down|bfly)\.[if]32(p?)")
def _shuffle(build: Builder, call: Instruction, mode: str, tells_range: str) -> Replacement:
    mask, value, *controls = call.operands
    operands, fields = [value], []
    for control, bits in zip(controls, (0x1F, 0x1F1F), strict=True):
        if (known := uniform_bits(control)) is None:
            operands.append(control)
        fields.append(f"{{{len(call.results) + len(operands) - 1}}}" if known is None else hex(known & bits))
    _gather(build, mask, exchange=f"shfl.{mode}")
    results = "{1}, {0}, {2}" if tells_range else "PT, {0}, {1}"
    return effect(build, f"SHFL.{mode.upper()} {results}, {', '.join(fields)}", call.types, *operands)


@_handles(r"vote\.(all|any|uni|ballot)\.sync")
def _vote(build: Rewriter, call: Instruction, mode: str) -> Replacement:
    mask, vote = build.terms(call)
    _gather(build, mask.value, exchange=f"vote.{mode}")
    if mode != "ballot" and uniform_bits(mask.value) == _ALL_LANES:
        return effect(build, f"VOTE.{mode.upper().replace('UNI', 'EQ')} {{0}}, {{1}}", [I1], vote.value)

    def ballot(predicate: Term) -> Term:
        # Lanes with another mask may be here too.
        return Term(build, effect(build, "VOTE.ANY {0}, PT, {1}", [I32], predicate.value)[0]) & mask

    if mode == "uni":
        return ballot(vote).eq(0) | ballot(~vote).eq(0)
    return ballot(vote) if mode == "ballot" else ballot(vote).ne(0) if mode == "any" else ballot(~vote).eq(0)


@_handles("activemask")
def _active_lanes(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "VOTE.ANY {0}, PT, PT", [I32])


@_handles(r"tex\.unified\.2d(\.level)?\.v4[fsu]32\.f32")
def _sample(build: Builder, call: Instruction, has_level: str | None) -> Replacement:
    """A compute kernel has no derivatives, so a sample without a level is of the first."""
    handle, x, y, *level = call.operands
    operands = [x, y, handle, *(level if has_level else [constant(F32, 0)])]
    return build.produce(Op.TEXTURE_SAMPLE_LEVEL, operands, call.types, {"target": "2D", "indirect": True})
