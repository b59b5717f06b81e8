"""Branches, calls, convergence and barriers."""

import numpy as np

from relower.emulate.sass.convergence import Arrival, Wait
from relower.emulate.sass.instruction import Instruction, means, transfers
from relower.emulate.sass.lanes import ALL_LANES, WARP, Fault, Values, ballots, by_warp, some, to_lanes, whole_warps
from relower.emulate.sass.meanings.system import call_driver
from relower.sass.columns import IMM, INSTRUCTION_BYTES, OFFSET, PP, PQ, PU, A, B, C, E, Mask, U
from relower.sass.syntax import Trait

_SPINS = 128  # yields, after which the lanes that wait to reconverge go on alone


def _chosen(i: Instruction) -> Mask:
    lanes = i.lanes
    for column in (PP, PQ):
        if column in i.values and (i.keeps(column) or i["!p" if column == PP else "!q"]):
            lanes = lanes & i.test(column)
    return lanes


def _is_converged(i: Instruction, chosen: Mask) -> Mask:
    """Whether all the lanes that the operand names are here, and the predicates hold in every lane that is."""
    wanted = i.wave.convergence.alive
    if U in i.values:
        named = by_warp(i.values[U])[:, 0]
        wanted = wanted & (~named if i["~u"] else named)
    return to_lanes((wanted | ballots(i.present)) & ~ballots(chosen) == 0)


@transfers("BRA")
def branch(i: Instruction) -> Mask | None:
    lanes, when = _chosen(i), i["when"]
    if when == "U":
        lanes = i.present & whole_warps(lanes) if i["any"] else i.present > whole_warps(i.present > lanes)
    elif when:
        lanes = i.present & (_is_converged(i, lanes) == (when == "CONV"))
    if not some(lanes):
        return None
    if i.row[OFFSET] == -INSTRUCTION_BYTES:
        raise Fault("it branches to itself for ever", int(lanes.argmax()))
    i.wave.paths.add(i.following + i.row[OFFSET], lanes)
    return lanes


def _scatter(i: Instruction, lanes: Mask, targets: Values) -> None:
    for target in np.unique(targets[lanes]).tolist():
        going = lanes & (targets == target)
        if name := i.wave.launch.program.external(target):
            _scatter(i, going, call_driver(i.wave, name, going))
        else:
            i.wave.launch.program.place(target)
            i.wave.paths.add(target, going)


@transfers("BRX BRXU CALL RET")
def jump(i: Instruction) -> Mask:
    lanes, base = _chosen(i), 0 if i.form.has(Trait.ABSOLUTE) else i.following
    targets = i.a.view(np.int64) if A in i.values else np.zeros(i.wave.size, np.int64)
    _scatter(i, lanes, targets + (base + i.row[OFFSET]))
    return lanes


@means("LEPC")
def load_address(i: Instruction) -> None:
    i.put(np.asarray(i.following + i.row[OFFSET] if OFFSET in i.values else i.following - INSTRUCTION_BYTES))


@transfers("EXIT")
def leave(i: Instruction) -> Mask | None:
    if not some(lanes := _chosen(i)):
        return None
    i.wave.convergence.leave(lanes)
    return lanes


@means("BPT")
def trap(i: Instruction) -> None:
    raise Fault("trap", int(i.lanes.argmax()))


@transfers("YIELD NANOSLEEP")
def give_way(i: Instruction) -> Mask:
    i.wave.paths.give_way(_chosen(i))
    i.wave.paths.add(i.following, i.present)
    i.wave.yields += 1
    if not i.wave.yields % _SPINS:
        i.wave.convergence.give_up_joining()
    return i.present


@means("BSSY")
def expect_join(i: Instruction) -> None:
    lanes = _chosen(i)
    np.copyto(i.wave.barriers[i.row[E]], to_lanes(ballots(lanes)), where=lanes)


@means("BREAK")
def skip_join(i: Instruction) -> None:
    i.wave.convergence.withdraw(i.row[E], _chosen(i))


@means("BMOV")
def move_barrier(i: Instruction) -> None:
    barrier = i.wave.barriers[i.row[E]]
    if B in i.values:
        i.write(barrier, i.b)
        return
    i.put(barrier)
    if i["clear"]:
        i.write(barrier, i.wave.filled(0))


def _wait(i: Instruction, wait: Wait, number: int, members: Values) -> Mask | None:
    lanes = _chosen(i)
    if i.everywhere and lanes is i.lanes:
        return None
    if not some(lanes := lanes > i.wave.convergence.complete(lanes, members)):
        return None
    i.wave.convergence.meet(wait, number, lanes, members, i.following)
    return lanes


@transfers("BSYNC")
def join(i: Instruction) -> Mask | None:
    return _wait(i, Wait.BSYNC, i.row[E], i.wave.barriers[i.row[E]])


@transfers("WARPSYNC")
def synchronise_warp(i: Instruction) -> Mask | None:
    members = i.values.get(B, i.wave.filled(ALL_LANES))
    lanes = _chosen(i)
    if some(strangers := lanes & (members >> (i.wave.threads % WARP).astype(np.uint32) & 1 == 0)):
        raise Fault("the mask leaves out the thread itself", int(strangers.argmax()))
    if not (i["exclusive"] or i["collective"]):
        return _wait(i, Wait.WARPSYNC, 0, members)
    # Lanes with different masks part here.
    if i["collective"]:
        i.wave.after_collective[lanes] = i.following + i.row[OFFSET]
    i.wave.convergence.meet(Wait.COLLECTIVE if i["collective"] else Wait.WARPSYNC, 0, lanes, members, i.following)
    return lanes


@transfers("ENDCOLLECTIVE")
def end_collective(i: Instruction) -> Mask:
    _scatter(i, lanes := _chosen(i), i.wave.after_collective)
    return lanes


@transfers("BAR")
def barrier(i: Instruction) -> Mask | None:
    is_plain = i["mode"] == "SYNC" and IMM in i.values and i.values[C if C in i.values else B] is i.wave.zero
    if is_plain and i.everywhere and i.row[IMM] < i.wave.launch.kernel.barriers and i.wave.convergence.is_idle:
        return None  # all are here already
    present = ballots(i.lanes)
    votes = ballots(i.lanes & i.test()) if i["mode"] == "RED" else present
    warps = np.flatnonzero(present)
    leaders = warps * WARP + by_warp(i.lanes).argmax(1)[warps]
    numbers = i.values[IMM if IMM in i.values else B][leaders] & 15
    holds_both = IMM not in i.values and C not in i.values
    counts = i.values[C if C in i.values else B][leaders] >> 16 * holds_both & 0xFFF
    if some(undeclared := numbers >= i.wave.launch.kernel.barriers):
        raise Fault(f"the kernel declares only {i.wave.launch.kernel.barriers} barriers", int(leaders[undeclared][0]))
    for warp, number, threads in zip(warps.tolist(), numbers.tolist(), counts.tolist(), strict=True):
        arrival = Arrival(threads, i["mode"] != "ARV", i["operation"], int(votes[warp]))
        i.wave.convergence.arrive(warp, number, int(present[warp]), arrival, i.following)
    i.wave.convergence.settle()
    return i.lanes


@means("B2R")
def barrier_result(i: Instruction) -> None:
    result = to_lanes(i.wave.convergence.reduced)
    i.put(result)
    i.put(result != 0, PU)
