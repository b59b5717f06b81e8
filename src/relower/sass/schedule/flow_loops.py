"""The loops behind `flow`."""

from typing import Final

from relower.compiled import compiled
from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, PP, PT, Bytes, Indices, Ints, Mask, Rows

_STARTS: Final = 1
_IS_CUT_OFF: Final = 2  # from the instruction before
_IS_ENTRY: Final = 4


@compiled
def mark_starts(
    rows: Rows, continues: Mask, bounds: Indices, transfers: Indices, targets: Indices, marks: Bytes
) -> None:
    for k in range(len(bounds)):
        marks[bounds[k]] |= _STARTS | _IS_CUT_OFF | _IS_ENTRY
    for k in range(len(targets)):
        marks[targets[k]] |= _STARTS
    for k in range(len(transfers)):
        row = rows[transfers[k]]
        is_certain = row[GUARD] == PT and not row[GUARD_NEGATED] and row[PP] == PT and not continues[row[FORM]]
        marks[transfers[k] + 1] |= _STARTS | _IS_CUT_OFF * is_certain


@compiled
def list_edges(
    marks: Bytes,
    sources: Indices,
    targets: Indices,
    block_of: Ints,
    starts: Indices,
    is_entry: Mask,
    tails: Indices,
    heads: Indices,
) -> tuple[int, int]:
    """Returns the numbers of blocks and of edges between them."""
    block, count = -1, 0
    for at in range(len(marks)):
        if marks[at]:
            block += 1
            starts[block], is_entry[block] = at, marks[at] & _IS_ENTRY != 0
            if not marks[at] & _IS_CUT_OFF:
                tails[count], heads[count], count = block - 1, block, count + 1
        block_of[at] = block
    for k in range(len(sources)):
        tails[count + k], heads[count + k] = block_of[sources[k]], block_of[targets[k]]
    return block, count + len(sources)


@compiled
def group(keys: Indices, values: Indices, starts: Indices, grouped: Indices) -> None:
    """A stable sort by counting. `starts` is two longer than there are keys, and its last is left over."""
    for k in range(len(keys)):
        starts[keys[k] + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for k in range(len(keys)):
        grouped[starts[keys[k] + 1]] = values[k]
        starts[keys[k] + 1] += 1
