"""Intrinsics that need other threads: barriers, shuffles and votes."""

import re

from relower.arch import Target
from relower.arch.isa import Feature
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import SCRATCH, effect
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I1, I32
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter

WARPS = Handlers()
REDUCTION = re.compile(r"llvm\.nvvm\.redux\.sync\.(u?)(add|min|max|and|or|xor)")
_ALL_LANES = I32.mask
_BARRIERS = 16


def gather(build: Builder, mask: Value, **attributes: object) -> None:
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


@WARPS.of(r"barrier\.cta\.(sync|arrive)(\.aligned)?\.(?:all|count)")
def _barrier(build: Builder, call: Instruction, mode: str, aligned: str) -> Replacement:
    number, fields, counts = _begin_barrier(build, call, call.operands, is_aligned=bool(aligned))
    name = "BAR.ARV" if mode == "arrive" else "BAR.SYNC.DEFER_BLOCKING"
    return effect(build, f"{name} {fields}{', {0}' * len(counts)}", [], *counts, barrier=number)


def _begin_barrier(
    build: Builder, call: Instruction, which: list[Value], *, is_aligned: bool
) -> tuple[int, str, list[Value]]:
    """`which` is the barrier's number, and any count of threads. Gives the number, the constants, and what is left."""
    number, counts = _barrier_number(call, which[0]), [uniform_bits(each) for each in which[1:]]
    if any(each is not None and (each % 32 or not 0 < each <= 1024) for each in counts):
        raise call.refusal("a barrier counts whole warps, up to 1,024 threads")
    gather(build, constant(I32, _ALL_LANES), exchange=None if is_aligned else f"barrier.{number}")
    return number, ", ".join(hex(each) for each in (number, *counts) if each is not None), which[1:] * (None in counts)


@WARPS.of(r"barrier(?:0|\.cta\.red)\.(popc|and|or)((?:\.aligned)?\.(?:all|count))?")
def _reducing_barrier(build: Rewriter, call: Instruction, operation: str, manner: str) -> Value:
    which, vote = call.operands[:-1] or [constant(I32, 0)], build.terms(call)[-1]
    number, fields, counts = _begin_barrier(build, call, which, is_aligned=manner not in (".all", ".count"))
    type, place = (I32, "{0}") if operation == "popc" else (I1, "RZ, {0}")
    text = f"BAR.RED.{operation.upper()}.DEFER_BLOCKING {fields}{', {2}' * len(counts)}, {{1}}; B2R.RESULT {place}"
    (result,) = effect(build, text, [type], (vote if vote.bits == 1 else vote.ne(0)).value, *counts, barrier=number)
    return build.convert(result, call.result.type)


@WARPS.of(r"bar\.warp\.sync")
def _synchronise_warp(build: Builder, call: Instruction) -> Replacement:
    gather(build, *call.operands, orders_memory=True)
    return []


@WARPS.of(r"shfl\.sync\.(idx|up|down|bfly)\.[if]32(p?)")
def _shuffle(build: Rewriter, call: Instruction, mode: str, tells_range: str) -> Replacement:
    mask, value, *controls = build.terms(call)
    lane, clamp = (
        (each if uniform_bits(each.value) is None else each & bits).value
        for each, bits in zip(controls, (0x1F, 0x1F1F), strict=True)
    )
    gather(build, mask.value, exchange=f"shfl.{mode}")
    fields = "{1}, {0}, {2}, {3:n}, {4:n}" if tells_range else "PT, {0}, {1}, {2:n}, {3:n}"
    return effect(build, f"SHFL.{mode.upper()} {fields}", call.types, value.value, lane, clamp)


@WARPS.of(r"shfl\.sync\.i32")
def _shuffle_by_mode(build: Builder, call: Instruction) -> Replacement:
    """NVVM IR's own form, which Numba writes."""
    mask, mode, *rest = call.operands
    name = _mode(call, mode, "idx", "up", "down", "bfly")
    return build.produce(Op.CALL, [mask, *rest], call.types, {"callee": f"llvm.nvvm.shfl.sync.{name}.i32p"})


@WARPS.of(r"vote\.sync")
def _vote_by_mode(build: Builder, call: Instruction) -> Replacement:
    """Of its two results, the mode defines one."""
    mask, mode, vote = call.operands
    name = _mode(call, mode, "all", "any", "uni", "ballot")
    type = I32 if name == "ballot" else I1
    (result,) = build.produce(Op.CALL, [mask, vote], [type], {"callee": f"llvm.nvvm.vote.{name}.sync"})
    return [result if each == type else constant(each, 0) for each in call.types]


def _mode(call: Instruction, mode: Value, *names: str) -> str:
    if (known := uniform_bits(mode)) is None or known >= len(names):
        raise call.refusal(f"its mode must be a constant below {len(names)}")
    return names[known]


def reduce_warp(build: Builder, call: Instruction, machine: Target, unsigned: str, operation: str) -> Replacement:
    value, mask = call.operands
    suffix = {"add": ".SUM", "and": ""}.get(operation, f".{operation.upper()}")
    suffix += ".S32" * (operation in ("min", "max") and not unsigned)
    name = "CREDUX" if operation in ("min", "max") and machine.isa.has(Feature.COUPLED_REDUCTION) else "REDUX"
    text = f"{name}{suffix} UR{SCRATCH}, {{1}}; MOV {{0}}, UR{SCRATCH}"
    gather(build, mask, exchange=f"redux{suffix}")
    if uniform_bits(mask) == _ALL_LANES:
        return effect(build, text, [I32], value)
    return effect(build, "WARPSYNC.EXCLUSIVE {2}; " + text, [I32], value, mask, parts_lanes=True)


@WARPS.of(r"vote\.(all|any|uni|ballot)\.sync")
def _vote(build: Rewriter, call: Instruction, mode: str) -> Replacement:
    mask, vote = build.terms(call)
    gather(build, mask.value, exchange=f"vote.{mode}")
    if mode != "ballot" and uniform_bits(mask.value) == _ALL_LANES:
        return effect(build, f"VOTE.{mode.upper().replace('UNI', 'EQ')} {{0}}, {{1}}", [I1], vote.value)

    # Lanes with another mask may be here too.
    both = (
        effect(build, "VOTE.ANY {0}, PT, {2}; VOTE.ANY {1}, PT, PT", [I32, I32], vote.value)
        if mode in ("all", "uni")
        else None
    )
    ayes, *voters = (
        Term(build, each) & mask for each in both or effect(build, "VOTE.ANY {0}, PT, {1}", [I32], vote.value)
    )
    if voters:
        return ayes.eq(voters[0]) | ayes.eq(0) if mode == "uni" else ayes.eq(voters[0])
    return ayes if mode == "ballot" else ayes.ne(0)


@WARPS.of(r"match\.any\.sync\.i(32|64)")
def _match(build: Rewriter, call: Instruction, bits: str) -> Term:
    mask, value = build.terms(call)
    gather(build, mask.value, exchange=f"match.{bits}")
    (equal,) = effect(build, f"MATCH.ANY{'.U64' * (bits == '64')} {{0}}, {{1}}", [I32], value.value)
    return Term(build, equal) & mask


@WARPS.of(r"match\.all\.sync\.i(32|64)p?")
def _match_all(build: Rewriter, call: Instruction, bits: str) -> Replacement:
    """Lanes that have exited do not count."""
    mask, value = build.terms(call)
    gather(build, mask.value, exchange=f"match.all.{bits}")
    text = f"MATCH.ANY{'.U64' * (bits == '64')} {{0}}, {{2}}; VOTE.ANY {{1}}, PT, PT"
    equal, present = (Term(build, each) & mask for each in effect(build, text, [I32, I32], value.value))
    agree = equal.eq(present)
    return [agree.select(present, 0), agree]


@WARPS.of("activemask")
def _active_lanes(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "VOTE.ANY {0}, PT, PT", [I32])
