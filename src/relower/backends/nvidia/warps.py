"""Intrinsics that need other threads: barriers, shuffles and votes."""

from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import effect
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.terms import Term
from relower.ir.types import I1, I32
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter

WARPS = Handlers()
_ALL_LANES = I32.mask
_BARRIERS = 16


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


@WARPS.of(r"barrier\.cta\.sync\.aligned\.all")
def _barrier(build: Builder, call: Instruction) -> Replacement:
    number = _barrier_number(call, *call.operands)
    _gather(build, constant(I32, _ALL_LANES))
    return effect(build, f"BAR.SYNC.DEFER_BLOCKING {number:#x}", barrier=number)


@WARPS.of(r"barrier(?:0|\.cta\.red)\.(popc|and|or)(?:\.aligned\.all)?")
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


@WARPS.of(r"bar\.warp\.sync")
def _synchronise_warp(build: Builder, call: Instruction) -> Replacement:
    _gather(build, *call.operands, orders_memory=True)
    return []


@WARPS.of(r"shfl\.sync\.(idx|up|down|bfly)\.[if]32(p?)")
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


@WARPS.of(r"vote\.(all|any|uni|ballot)\.sync")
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


@WARPS.of(r"match\.any\.sync\.i(32|64)")
def _match(build: Rewriter, call: Instruction, bits: str) -> Term:
    mask, value = build.terms(call)
    _gather(build, mask.value, exchange=f"match.{bits}")
    (equal,) = effect(build, f"MATCH.ANY{'.U64' * (bits == '64')} {{0}}, {{1}}", [I32], value.value)
    return Term(build, equal) & mask


@WARPS.of("activemask")
def _active_lanes(build: Builder, call: Instruction) -> Replacement:
    return effect(build, "VOTE.ANY {0}, PT, PT", [I32])
