"""Where a target keeps what the source has in constant bank 0."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from relower.arch import Route
from relower.retarget import bank0_loops
from relower.retarget.bank0_loops import WORD, place_words
from relower.retarget.sites import Sites
from relower.sass.columns import Ints


class Source(IntEnum):
    """How a word of a constant is had on the target."""

    UNKNOWN = bank0_loops.UNKNOWN
    PLAIN = bank0_loops.PLAIN  # at an offset
    PER_CLUSTER = 2  # at an offset that depends on the cluster's size
    WINDOW_LOW = 3  # the generic address of shared memory
    WINDOW_HIGH = 4
    BANK_LOW = 5  # the generic address of bank 0 itself, from that of the parameters at the offset
    BANK_HIGH = 6


class Located(NamedTuple):
    sources: Ints
    offsets: Ints


@cache
def _items(route: Route) -> Ints:
    """By word of the source's bank: its source and its offset on the target.

    The reserved shared memory at 0x114 and 0x120 is left out: sm_8x code looks for it at the top, and the targets have
    it at the bottom.
    """
    old, new = route.source.bank0, route.target.bank0
    plain, stepped = (Source.PLAIN,), (Source.PER_CLUSTER if new.cluster_stride else Source.PLAIN,)
    table = np.zeros((old.parameters // WORD, 2), np.int32)
    for start, place, sources in (
        (old.block_size, new.block_size, plain * 3),
        (old.grid_size, new.grid_size, plain * 3),
        (old.shared_window, 0, (Source.WINDOW_LOW, Source.WINDOW_HIGH)),
        (old.local_window, new.local_window, plain * 2),
        (old.stack_pointer, new.stack_pointer, plain),
        (old.dynamic_shared_size, new.dynamic_shared_size, stepped),
        (old.grid_id, new.grid_id, plain * 2),
        (old.own_window, new.own_window, (Source.BANK_LOW, Source.BANK_HIGH)),
        (old.data_window, new.data_window, plain * 2),
        (old.first_environment, new.first_environment, stepped * 16),
        (old.last_environment, new.last_environment, plain * 16),
        (old.multiprocessors, new.multiprocessors, plain),
        (old.descriptor, new.descriptor, plain * 2),
        (old.graph, new.graph, plain * 2),
    ):
        for word, source in enumerate(sources):
            if start is not None:
                table[start // WORD + word] = source, place + word * WORD
    return table


def parameter_bases(sites: Sites) -> Ints:
    """The source's. A linked function has no parameters there, and gets a base past the bank's end."""
    return sites.program.parameter_bases[sites.functions]


def parameter_shifts(sites: Sites) -> Ints:
    return sites.target.bank0.parameters - parameter_bases(sites)


def locate(sites: Sites, banks: Ints, offsets: Ints) -> Ints:
    """By word of a pair: the sources and the offsets, which count up to 64 KiB though instructions hold them signed."""
    places, target = np.empty((len(sites), 2, 2), np.int32), sites.target
    banks, offsets = np.ascontiguousarray(banks, np.int32), np.ascontiguousarray(offsets, np.int32)
    place_words(_items(sites.lowering.route), parameter_bases(sites), target.bank0.parameters, banks, offsets, places)
    return places.transpose(1, 2, 0)
