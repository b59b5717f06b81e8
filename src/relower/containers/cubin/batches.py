"""Runs of functions: long enough to spread NumPy's overhead, and short enough to bound memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from relower.containers.cubin.model import Cubin

Result = TypeVar("Result")

BATCH_BYTES = 1 << 20  # of code


class Share(NamedTuple):
    """Some functions of one cubin."""

    cubin: int
    functions: slice


def batches(cubins: Sequence[Cubin]) -> Iterator[list[Share]]:
    """In order, and each of one architecture.

    A cubin with separately compiled functions is a batch of its own, since callers and callees are judged together.
    """
    batch: list[Share] = []
    size = 0
    for number, cubin in enumerate(cubins):
        is_linked, first = cubin.is_linked, 0
        if batch and (is_linked or cubin.sm != cubins[batch[0].cubin].sm):
            yield batch
            batch, size = [], 0
        for end, function in enumerate(cubin.functions, start=1):
            size += len(function.code)
            is_full = end == len(cubin.functions) if is_linked else size >= BATCH_BYTES
            if is_full or end == len(cubin.functions):
                batch.append(Share(number, slice(first, end)))
            if is_full:
                yield batch
                batch, size, first = [], 0, end
    if batch:
        yield batch


def deal(batch: list[Share], results: Iterable[Result], by_cubin: Sequence[list[Result]]) -> None:
    """Add the result of each of the batch's functions to its cubin's list."""
    rest = iter(results)
    for cubin, share in batch:
        by_cubin[cubin].extend(islice(rest, share.stop - share.start))
