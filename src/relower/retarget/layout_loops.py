"""The per-instruction loops that lay a lowering out."""

from relower.compiled import compiled
from relower.sass.columns import FORM, INSTRUCTION_BYTES, Indices, Ints, Rows


@compiled
def change_forms(rows: Rows, changes: Ints, others: Indices) -> int:
    """List the rows whose change is 0, and return their count."""
    count = 0
    for at in range(len(rows)):
        if changes[rows[at, FORM]]:
            rows[at, FORM] = changes[rows[at, FORM]]
        else:
            others[count], count = at, count + 1
    return count


@compiled
def find_places(gaps: Indices, sides: int, before: int, landings: Indices, counterparts: Indices) -> None:
    """`gaps` is ascending. Each instruction has `sides` gaps, of which the first `before` lie ahead of it."""
    passed = 0
    for at in range(len(counterparts)):
        landings[at] = at + passed
        while passed < len(gaps) and gaps[passed] < sides * at + before:
            passed += 1
        counterparts[at] = at + passed
        while passed < len(gaps) and gaps[passed] < sides * at + sides:
            passed += 1
    landings[len(counterparts)] = len(counterparts) + passed


@compiled
def lay_out_offsets(bounds: Indices, firsts: Indices, starts: Indices, places: Indices, offsets: Indices) -> None:
    """Turn places in the batch into offsets in each function. Past its instructions they are those of its end."""
    for function in range(len(bounds) - 1):
        first, count, start = firsts[function], bounds[function + 1] - bounds[function], starts[function]
        for k in range(firsts[function + 1] - first):
            place = places[bounds[function] + k] if k < count else starts[function + 1]
            offsets[first + k] = (place - start) * INSTRUCTION_BYTES
