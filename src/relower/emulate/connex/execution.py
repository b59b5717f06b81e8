"""The loop that runs words."""

import numpy as np
from numpy.typing import NDArray

from relower.compiled import compiled_for_any_shape
from relower.connex.instructions import DEST, HAS_IMMEDIATE, IMMEDIATE, LEFT, OPCODE, RIGHT, SHORT_OPCODE, Field, Opcode
from relower.connex.machine import ROWS
from relower.emulate.connex.checks import check, largest
from relower.emulate.connex.lanes import compute, multiply, set_flags, shift_cells
from relower.emulate.connex.state import (
    ACTIVE,
    COUNTER,
    COUNTER_WRITES,
    CYCLE,
    EVERY_LANE,
    FLAG_CYCLE,
    JUST_WRITTEN,
    LOOP_START,
    MASK,
    POSITION,
    PRODUCT_LOW,
    RESULT,
    SENT,
    SHIFT_DONE,
    SOME_LANES,
    STAGE,
    TRUSTED_FLAG,
    State,
    Stop,
)
from relower.emulate.connex.traits import (
    FLAG_RULE,
    IS_SIGNED,
    KEEPS_TRUST,
    NEEDS_FLAG,
    NO_FLAGS,
    SETS_TRUSTED,
    USED_BITS,
    WRITES,
)

LOOP_EXIT_CYCLES = 2
Words = NDArray[np.uint32]


@compiled_for_any_shape
def _get(word: int, field: Field) -> int:
    return np.int64(word) >> field.low & (1 << field.width) - 1  # type: ignore[return-value]


@compiled_for_any_shape
def _use_store(state: State, opcode: int, left: int, right: int, immediate: int, strict: bool) -> Stop:
    active, rows, data, out = state.lanes[ACTIVE], state.lanes[right], state.lanes[left], state.lanes[RESULT]
    store, store_set, last_use, sent = state.store, state.store_set, state.last_use, state.status[SENT]
    by_register = opcode == Opcode.READ or opcode == Opcode.WRITE
    reads = opcode == Opcode.READ or opcode == Opcode.IREAD
    for i in range(len(active)):
        if active[i]:
            row = rows[i] if by_register else immediate
            if row >= ROWS:
                return Stop.ROW_RANGE
            last_use[row] = sent
            if not reads:
                store[row, i], store_set[row, i] = data[i], True
            elif store_set[row, i] or not strict:
                out[i] = store[row, i]
            else:
                return Stop.UNSET_ROW
    return Stop.NONE


@compiled_for_any_shape
def _sum(state: State, signed: bool, left: int) -> int:
    values, active = state.lanes[left], state.lanes[ACTIVE]
    bias = 0x8000 if signed else 0
    total = 0
    for i in range(len(active)):
        total += ((values[i] ^ bias) - bias) * active[i]
    return total


@compiled_for_any_shape
def _commit(state: State, dest: int) -> None:
    target, is_set, out, active = state.lanes[dest], state.lanes_set[dest], state.lanes[RESULT], state.lanes[ACTIVE]
    for i in range(len(active)):
        target[i] ^= (target[i] ^ out[i]) * active[i]
    for i in range(len(active)):
        is_set[i] |= active[i]


@compiled_for_any_shape
def _jump(status: NDArray[np.int64], words: Words, distance: int) -> Stop:
    position = status[POSITION]
    if position + 1 == len(words) or words[position + 1] != 0:
        return Stop.DELAY_SLOT
    if distance > position:
        return Stop.JUMP_RANGE
    if status[COUNTER]:
        status[COUNTER] -= 1
        status[CYCLE] += 1  # the delay slot
        status[POSITION] = position - distance - 1
    else:
        status[COUNTER_WRITES] = 0
        status[CYCLE] += LOOP_EXIT_CYCLES
    return Stop.NONE


@compiled_for_any_shape
def run(state: State, table: NDArray[np.int64], words: Words, fifo: NDArray[np.int64], strict: bool) -> int:
    """Go on from POSITION until the words end, `fifo` fills or something is wrong. Returns a `Stop`."""
    status, lanes, active = state.status, state.lanes, state.lanes[ACTIVE]
    sent_before = status[SENT]
    while status[POSITION] < len(words):
        word = words[status[POSITION]]
        opcode = _get(word, OPCODE)
        if _get(word, HAS_IMMEDIATE):
            opcode = _get(word, SHORT_OPCODE) << OPCODE.width - SHORT_OPCODE.width
        dest, left, right, immediate = _get(word, DEST), _get(word, LEFT), _get(word, RIGHT), _get(word, IMMEDIATE)
        traits = table[opcode]
        if traits[USED_BITS] < 0 or word & ~traits[USED_BITS]:
            return Stop.UNKNOWN_WORD.value
        stop = check(state, traits, opcode, left, right, immediate) if strict else Stop.NONE
        if stop != Stop.NONE:
            return stop.value

        if opcode == Opcode.READ or opcode == Opcode.WRITE or opcode == Opcode.IREAD or opcode == Opcode.IWRITE:
            stop = _use_store(state, opcode, left, right, immediate, strict)
        elif traits[WRITES]:
            compute(lanes, opcode, left, right, immediate)
        elif opcode == Opcode.MULT or opcode == Opcode.MULT_U:
            multiply(lanes, traits[IS_SIGNED] == 1, left, right)
            took_part = state.lanes_set[PRODUCT_LOW]
            for i in range(len(active)):
                took_part[i] = active[i]
        elif opcode == Opcode.CELLSHL or opcode == Opcode.CELLSHR:
            if largest(lanes[right], active, True) >= 0x8000:
                return Stop.NEGATIVE_STEPS.value
            steps = shift_cells(lanes, 1 if opcode == Opcode.CELLSHL else -1, left, right)
            status[SHIFT_DONE] = status[CYCLE] + 1 + steps
            state.lanes_set[STAGE, 0] = True
        elif opcode == Opcode.REDUCE or opcode == Opcode.REDUCE_U:
            if status[SENT] - sent_before == len(fifo):
                return Stop.FIFO_FULL.value
            fifo[status[SENT] - sent_before] = _sum(state, traits[IS_SIGNED] == 1, left)
            status[SENT] += 1
        elif opcode == Opcode.ENDWHERE or traits[NEEDS_FLAG] >= 0:
            status[MASK] = EVERY_LANE if opcode == Opcode.ENDWHERE else SOME_LANES
            for i in range(len(active)):
                active[i] = 1 if opcode == Opcode.ENDWHERE else lanes[traits[NEEDS_FLAG], i]
        elif opcode == Opcode.SETLC:
            status[COUNTER], status[LOOP_START] = immediate, status[POSITION] + 1
            status[COUNTER_WRITES] += 1
        elif opcode == Opcode.IJMPNZ:
            stop = _jump(status, words, immediate)
        if stop != Stop.NONE:
            return stop.value

        if traits[FLAG_RULE] != NO_FLAGS and (traits[SETS_TRUSTED] >= 0 or not strict):
            set_flags(lanes, traits[FLAG_RULE], left, right)
        if not traits[KEEPS_TRUST]:
            status[TRUSTED_FLAG] = traits[SETS_TRUSTED] if status[MASK] == EVERY_LANE else -1
            status[FLAG_CYCLE] = status[CYCLE]
        if traits[WRITES]:
            _commit(state, dest)
        status[JUST_WRITTEN] = dest if traits[WRITES] else -1
        status[CYCLE] += 1
        status[POSITION] += 1
    return Stop.NONE.value
