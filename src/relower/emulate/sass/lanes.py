"""Every operand is an array with one element for each lane of each resident warp."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.device import Shape
from relower.sass.columns import Mask

Values: TypeAlias = NDArray[Any]

WARP = 32
ALL_LANES = 0xFFFFFFFF
POISON = 0xDEADBEEF  # a wild address, a huge float and no small number


class Fault(Exception):
    """What a lane did wrong. The scheduler adds the instruction and the thread."""

    def __init__(self, message: str, lane: int | None = None) -> None:
        super().__init__(message)
        self.lane = lane
        self.position: tuple[Shape, Shape] | None = None  # the lane's block and thread


class Stray(Fault):
    """An access outside the memory that the lane may use."""


class Misaligned(Fault):
    pass


class FailedAssertion(Fault):
    def __init__(self, place: str, condition: str, lane: int) -> None:
        super().__init__(f"{place}: assertion `{condition}` failed", lane)
        self.place, self.condition = place, condition


def some(mask: Values) -> bool:
    return bool(np.count_nonzero(mask))  # several times quicker than `any` on short arrays


def ballots(mask: Mask) -> Values:
    """One word for each warp, with a bit for each lane."""
    return np.packbits(mask, bitorder="little").view(np.uint32)


def from_ballots(words: Values) -> Mask:
    return np.unpackbits(words.view(np.uint8), bitorder="little").view(np.bool_)


def to_lanes(per_warp: Values) -> Values:
    return per_warp.repeat(WARP)


def whole_warps(mask: Mask) -> Mask:
    return to_lanes(ballots(mask) != 0)


def by_warp(values: Values) -> Values:
    return values.reshape(-1, WARP)


def fields(words: Values, width: int, *, signed: bool = False) -> Values:
    """Split words into numbers of `width` bits, along a new last axis, the lowest first."""
    parts = words.astype(np.int64)[..., None] >> np.arange(0, 32, width) & (1 << width) - 1
    return parts - (parts >> width - 1 << width) if signed else parts


def joined(parts: Values, width: int) -> Values:
    """The inverse of `fields`."""
    shifts = np.arange(parts.shape[-1]) * width
    return np.asarray(((parts.astype(np.int64) & (1 << width) - 1) << shifts).sum(-1), np.uint32)
