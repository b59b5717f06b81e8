"""How many passes of a loop can share one filling of the local store. `runtime.h` does the same in C++."""

from relower.backends.connex.kernel import Pattern
from relower.backends.connex.rows import Stream
from relower.connex.machine import MOST_REPEATS
from relower.errors import Reason, Refused


def next_tile(streams: list[Stream], writes: list[bool], wanted: int, rows: int, lanes: int) -> int:
    distinct = set(streams)
    needed = sum(len(stream.indices(1)) for stream in distinct)
    if needed > rows:
        raise Refused(
            Reason.LOCAL_STORE_FULL,
            f"a gather or scatter needs {needed} rows ({2 * lanes * needed} bytes) at once,"
            f" but the local store has {rows} ({2 * lanes * rows} bytes)",
        )
    moving = sum(stream.pattern is Pattern.MOVING for stream in distinct)
    passes = min(wanted, MOST_REPEATS, 1 + (rows - needed) // moving if moving else wanted)
    for position, written in enumerate(streams):
        for index, other in enumerate(streams if writes[position] else ()):
            if index > position and _clash(written, other):
                raise Refused(Reason.UNSUPPORTED_IR, "two arrays of a loop overlap within one vector")
            passes = _independent_passes(written, other, passes)
    return passes


def single_pass(stream: Stream) -> Stream:
    """Within one pass strides mean nothing, and must not keep two accesses to one vector apart."""
    return stream._replace(pattern=Pattern.FIXED, stride=0) if stream.pattern is Pattern.MOVING else stream


def _clash(a: Stream, b: Stream) -> bool:
    return single_pass(a) != single_pass(b) and a.hull(1).overlaps(b.hull(1))


def _independent_passes(written: Stream, other: Stream, passes: int) -> int:
    """A row is a copy, so no later pass of the tile may touch, through another row, what this one writes."""
    is_moving = written.pattern is Pattern.MOVING
    if passes == 1 or (written == other and not is_moving) or not written.hull(passes).overlaps(other.hull(passes)):
        return passes
    if not is_moving or other.pattern is not Pattern.MOVING or other.stride != written.stride:
        return 1
    first = written.piece(0)
    return next((later for later in range(1, passes) if first.overlaps(other.piece(later))), passes)
