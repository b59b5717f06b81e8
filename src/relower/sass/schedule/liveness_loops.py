"""The per-instruction loops behind `liveness`. A set of registers is a few 64-bit words."""

from typing import Final

from relower.compiled import compiled, inner, local
from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, PT, REGISTERS, Indices, Ints, Mask, Rows

SET_WORDS: Final = REGISTERS // 64


@inner
def _walk_back(
    rows: Rows, reads_all: Mask, starts: Ints, registers: Ints, writes: Mask, first: int, end: int, live: Indices
) -> None:
    for at in range(end - 1, first - 1, -1):
        is_certain = rows[at, GUARD] == PT and rows[at, GUARD_NEGATED] == 0  # a guarded write kills nothing
        for k in range(starts[at + 1] - 1, starts[at] - 1, -1):
            register = registers[k]
            if not writes[k]:
                live[register >> 6] |= 1 << (register & 63)
            elif is_certain:
                live[register >> 6] &= ~(1 << (register & 63))
        if reads_all[rows[at, FORM]]:
            for word in range(SET_WORDS):
                live[word] = -1


@compiled
def solve(
    rows: Rows,
    reads_all: Mask,
    starts: Ints,
    registers: Ints,
    writes: Mask,
    blocks: Indices,
    predecessor_starts: Indices,
    predecessors: Indices,
    leaving: Indices,
    is_stale: Mask,
) -> None:
    live, again = local(SET_WORDS), True
    while again:
        again = False
        for block in range(len(leaving) - 1, -1, -1):
            if not is_stale[block]:
                continue
            is_stale[block] = False
            for word in range(SET_WORDS):
                live[word] = leaving[block, word]
            _walk_back(rows, reads_all, starts, registers, writes, blocks[block], blocks[block + 1], live)
            for k in range(predecessor_starts[block], predecessor_starts[block + 1]):
                earlier = predecessors[k]
                for word in range(SET_WORDS):
                    if live[word] & ~leaving[earlier, word]:
                        leaving[earlier, word] |= live[word]
                        is_stale[earlier] = True
                        again |= earlier >= block


@compiled
def live_before(
    rows: Rows,
    reads_all: Mask,
    starts: Ints,
    registers: Ints,
    writes: Mask,
    blocks: Indices,
    leaving: Indices,
    asked: Indices,
    asked_blocks: Indices,
    sets: Indices,
) -> None:
    for k in range(len(asked) - 1, -1, -1):
        block = asked_blocks[k]
        is_resumed = k + 1 < len(asked) and asked_blocks[k + 1] == block
        for word in range(SET_WORDS):
            sets[k, word] = sets[k + 1, word] if is_resumed else leaving[block, word]
        end = asked[k + 1] if is_resumed else blocks[block + 1]
        _walk_back(rows, reads_all, starts, registers, writes, asked[k], end, sets[k])
