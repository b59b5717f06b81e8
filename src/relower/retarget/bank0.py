"""Where the targets keep what sm_8x keeps in constant bank 0. Found by compiling a read of each item for each."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from relower.containers.cubin import parameter_base
from relower.retarget import bank0_loops
from relower.retarget.bank0_loops import WORD, place_words
from relower.retarget.sites import Sites
from relower.sass import bank0
from relower.sass.columns import Ints
from relower.sass.targets import Family


class Source(IntEnum):
    """How a word of a constant is had on the target."""

    UNKNOWN = bank0_loops.UNKNOWN
    PLAIN = bank0_loops.PLAIN  # at an offset
    PER_CLUSTER = 2  # at an offset that depends on the cluster's size
    WINDOW_LOW = 3  # the generic address of shared memory
    WINDOW_HIGH = 4
    BANK_LOW = 5  # the generic address of bank 0 itself, from that of the parameters at the offset
    BANK_HIGH = 6


_PLAIN, _CLUSTER = Source.PLAIN, Source.PER_CLUSTER
# The reserved shared memory at 0x114 and 0x120 is left out: sm_8x code looks for it at the top, and the targets have
# it at the bottom.
_ITEMS = (
    # sm_8x, the source of each word, sm_90, sm_12x
    (0x000, (_PLAIN,) * 3, *bank0.BLOCK_SIZE),
    (0x00C, (_PLAIN,) * 3, *bank0.GRID_SIZE),
    (0x018, (Source.WINDOW_LOW, Source.WINDOW_HIGH), 0, 0),
    (0x020, (_PLAIN,) * 2, *bank0.LOCAL_WINDOW),
    (0x028, (_PLAIN,), *bank0.STACK_POINTER),
    (0x02C, (_CLUSTER,), 0x02C, 0x2AC),  # dynamic shared size
    (0x030, (_PLAIN,) * 2, 0x030, 0x140),  # grid id
    (0x040, (Source.BANK_LOW, Source.BANK_HIGH), 0x198, 0x348),
    (0x050, (_PLAIN,) * 2, *bank0.DATA_WINDOW),
    (0x088, (_CLUSTER,) * 16, 0x040, 0x250),  # envreg0 to envreg15
    (0x0C8, (_PLAIN,) * 16, 0x080, 0x0D0),  # envreg16 to envreg31
    (0x10C, (_PLAIN,), 0x10C, 0x2D0),  # number of SMs
    (0x118, (_PLAIN,) * 2, *bank0.DESCRIPTOR),
)
_FIRST_PARAMETER = 0x160


class Located(NamedTuple):
    sources: Ints
    offsets: Ints


@cache
def _items(family: Family) -> Ints:
    table = np.zeros((_FIRST_PARAMETER // WORD, 2), np.int32)
    for start, sources, on_sm90, on_sm12x in _ITEMS:
        for word, source in enumerate(sources):
            is_plain = source is _CLUSTER and family is Family.SM90
            table[start // WORD + word] = (
                _PLAIN if is_plain else source,
                word * WORD + (on_sm90 if family is Family.SM90 else on_sm12x),
            )
    return table


def parameter_bases(sites: Sites) -> Ints:
    """The source's. A linked function has no parameters there, and gets a base past the bank's end."""
    return sites.program.parameter_bases[sites.functions]


def parameter_shifts(sites: Sites) -> Ints:
    return parameter_base(sites.target.sm) - parameter_bases(sites)


def locate(sites: Sites, banks: Ints, offsets: Ints) -> Ints:
    """By word of a pair: the sources and the offsets, which count up to 64 KiB though instructions hold them signed."""
    places, target = np.empty((2, 2, len(sites)), np.int32), sites.target
    banks, offsets = np.ascontiguousarray(banks, np.int32), np.ascontiguousarray(offsets, np.int32)
    place_words(_items(target.family), parameter_bases(sites), parameter_base(target.sm), banks, offsets, places)
    return places
