"""Exchanges between the lanes of a warp, and special registers."""

from collections.abc import Callable

import numpy as np

from relower.emulate.sass.architecture import CLUSTER_SIZE, MULTIPROCESSORS
from relower.emulate.sass.instruction import Instruction, Unknown, means
from relower.emulate.sass.lanes import ALL_LANES, POISON, WARP, Values, ballots, by_warp, to_lanes, whole_warps
from relower.emulate.sass.meanings.integer import signed
from relower.emulate.sass.wave import Wave
from relower.sass.columns import PU

_REDUCTIONS: dict[str, np.ufunc] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
}


def _lane(wave: Wave) -> Values:
    return np.asarray(wave.threads % WARP)


_SPECIAL: dict[str, Callable[[Wave], Values | int]] = {
    "SRZ": lambda wave: 0,
    "SR_LANEID": _lane,
    "SR_TID.X": lambda wave: wave.threads % wave.launch.block[0],
    "SR_TID.Y": lambda wave: wave.threads // wave.launch.block[0] % wave.launch.block[1],
    "SR_TID.Z": lambda wave: wave.threads // (wave.launch.block[0] * wave.launch.block[1]),
    "SR_CTAID.X": lambda wave: wave.blocks % wave.launch.grid[0],
    "SR_CTAID.Y": lambda wave: wave.blocks // wave.launch.grid[0] % wave.launch.grid[1],
    "SR_CTAID.Z": lambda wave: wave.blocks // (wave.launch.grid[0] * wave.launch.grid[1]),
    "SR_EQMASK": lambda wave: 1 << _lane(wave),
    "SR_LTMASK": lambda wave: (1 << _lane(wave)) - 1,
    "SR_LEMASK": lambda wave: (2 << _lane(wave)) - 1,
    "SR_GTMASK": lambda wave: -2 << _lane(wave),
    "SR_GEMASK": lambda wave: -1 << _lane(wave),
    "SR_VIRTID": lambda wave: wave.threads // WARP << 8 | _lane(wave),
    "SR_VIRTCFG": lambda wave: wave.launch.program.architecture.resources.threads // WARP << 8 | WARP,
    "SR_VIRTUALSMID": lambda wave: wave.blocks % MULTIPROCESSORS,
    "SR_SMEMSZ": lambda wave: wave.shared.allocated,
    "SR_SWINHI": lambda wave: wave.launch.program.architecture.shared_window >> 32,
    "SR_SWINLO": lambda wave: wave.launch.program.architecture.shared_window & 0xFFFFFFFF,
    "SR_CgaCtaId": lambda wave: 0,
    "SR_CgaSize": lambda wave: CLUSTER_SIZE,
    "SR_CLOCKLO": lambda wave: wave.clock,
    "SR_CLOCKHI": lambda wave: wave.clock >> 32,
    "SR_GLOBALTIMERLO": lambda wave: wave.clock,
    "SR_GLOBALTIMERHI": lambda wave: wave.clock >> 32,
}


@means("S2R S2UR CS2R")
def read_special(i: Instruction) -> None:
    if i["register"] not in _SPECIAL:
        raise Unknown("this special register is not emulated")
    i.put(np.asarray(_SPECIAL[i["register"]](i.wave)))


@means("SHFL")
def shuffle(i: Instruction) -> None:
    lane = _lane(i.wave)
    distance, segment = i.b & 31, i.c >> 8 & 31
    bound = lane & segment | i.c & 31 & ~segment
    source = {
        "IDX": lambda: lane & segment | distance & ~segment,
        "UP": lambda: lane - distance,
        "DOWN": lambda: lane + distance,
        "BFLY": lambda: lane ^ distance,
    }[i["mode"]]()
    inside = source >= bound if i["mode"] == "UP" else source <= bound
    source = np.arange(i.wave.size) + np.where(inside, source - lane, 0)
    i.put(np.where(i.lanes[source], i.a[source], POISON))
    i.put(inside, PU)


def _widen(i: Instruction) -> None:
    """A uniform result is written for lanes that take no part as well."""
    i.lanes = whole_warps(i.lanes)


@means("VOTE VOTEU")
def vote(i: Instruction) -> None:
    voters, ayes = ballots(i.lanes), ballots(i.lanes & i.test())
    verdict = {"ALL": ayes == voters, "ANY": ayes != 0, "EQ": (ayes == voters) | (ayes == 0)}[i["mode"]]
    if i.form.mnemonic == "VOTEU":
        _widen(i)
    i.put(to_lanes(ayes))
    i.put(to_lanes(verdict), PU)


@means("MATCH")
def match(i: Instruction) -> None:
    values = by_warp(i.a)
    peers = ballots((values[:, :, None] == values[:, None, :]).ravel()) & to_lanes(ballots(i.lanes))
    if i["mode"] == "ALL":
        unanimous = peers == to_lanes(ballots(i.lanes))
        i.put(peers * unanimous)
        i.put(unanimous, PU)
    else:
        i.put(peers)


@means("REDUX CREDUX")
def reduce(i: Instruction) -> None:
    operation, values = i["operation"], signed(i.a) if i["s32"] else i.a
    limits = np.iinfo(values.dtype)
    neutral = np.array({"AND": ALL_LANES, "MIN": limits.max, "MAX": limits.min}.get(operation, 0)).astype(values.dtype)
    result = _REDUCTIONS[operation].reduce(by_warp(np.where(i.lanes, values, neutral)), axis=1)
    _widen(i)
    i.put(to_lanes(result))


@means("R2UR")
def make_uniform(i: Instruction) -> None:
    """The first lane's value. The predicate says which lanes hold another."""
    first = to_lanes(by_warp(i.a)[np.arange(i.wave.size // WARP), by_warp(i.lanes).argmax(1)])
    i.put((i.a != first) | (i.values[PU] if i["or"] else False), PU)
    _widen(i)
    i.put(first)
