"""What real hardware would get wrong, or what its versions disagree on. OPINCAA's simulators check none of it."""

import numpy as np
from numpy.typing import NDArray

from relower.compiled import compiled_for_any_shape
from relower.connex.instructions import Opcode
from relower.connex.machine import LANE_BITS, LONGEST_BODY, MOST_REPEATS, ROWS
from relower.emulate.connex.state import (
    ACTIVE,
    COUNTER_WRITES,
    CYCLE,
    FLAG_CYCLE,
    JUST_WRITTEN,
    LOOP_START,
    MASK,
    NO_LANE,
    POSITION,
    PRODUCT_LOW,
    SHIFT_DONE,
    STAGE,
    TRUSTED_FLAG,
    State,
    Stop,
)
from relower.emulate.connex.traits import EARLY_A, EARLY_B, NEEDS_FLAG, READS_A, READS_B, WRITES


@compiled_for_any_shape
def _covers(is_set: NDArray[np.bool_], active: NDArray[np.uint16], every_lane: bool) -> bool:
    missing = 0
    for i in range(len(active)):
        missing |= (active[i] | every_lane) & (is_set[i] ^ 1)
    return missing == 0


@compiled_for_any_shape
def largest(values: NDArray[np.uint16], active: NDArray[np.uint16], every_lane: bool) -> int:
    most = 0
    for i in range(len(active)):
        most = max(most, values[i] * (active[i] | every_lane))
    return most


@compiled_for_any_shape
def check(state: State, traits: NDArray[np.int64], opcode: int, left: int, right: int, immediate: int) -> Stop:
    """Judge an instruction just before it runs."""
    status, active, is_set = state.status, state.lanes[ACTIVE], state.lanes_set
    if status[MASK] == NO_LANE and opcode != Opcode.ENDWHERE and opcode != Opcode.NOP:
        return Stop.NO_ACTIVE_LANE
    shifts_cells = opcode == Opcode.CELLSHL or opcode == Opcode.CELLSHR
    by_register = opcode == Opcode.READ or opcode == Opcode.WRITE
    if traits[READS_A] and not _covers(is_set[left], active, shifts_cells):
        return Stop.UNSET_REGISTER
    if traits[READS_B] and not _covers(is_set[right], active, shifts_cells or by_register):
        return Stop.UNSET_REGISTER
    if (traits[EARLY_A] and left == status[JUST_WRITTEN]) or (traits[EARLY_B] and right == status[JUST_WRITTEN]):
        return Stop.OPERAND_TOO_SOON
    if traits[NEEDS_FLAG] >= 0:
        if traits[NEEDS_FLAG] != status[TRUSTED_FLAG]:
            return Stop.UNTRUSTED_FLAG
        if not traits[WRITES] and status[CYCLE] == status[FLAG_CYCLE] + 1:
            return Stop.FLAG_TOO_SOON
    if opcode == Opcode.SHL or opcode == Opcode.SHR or opcode == Opcode.SHRA:
        if largest(state.lanes[right], active, False) >= LANE_BITS:
            return Stop.SHIFT_COUNT
    elif opcode == Opcode.ISHL or opcode == Opcode.ISHR or opcode == Opcode.ISHRA:
        if right >= LANE_BITS:
            return Stop.SHIFT_COUNT
    elif opcode == Opcode.MULTLO or opcode == Opcode.MULTHI:
        if not _covers(is_set[PRODUCT_LOW], active, False):
            return Stop.UNSET_PRODUCT
    elif opcode == Opcode.LDSH:
        if not is_set[STAGE, 0]:
            return Stop.UNSET_SHIFT
        if status[CYCLE] < status[SHIFT_DONE]:
            return Stop.SHIFT_TOO_SOON
    elif by_register:
        if largest(state.lanes[right], active, True) >= ROWS:
            return Stop.ROW_RANGE
    elif opcode == Opcode.SETLC:
        if immediate >= MOST_REPEATS:
            return Stop.LOOP_COUNT
    elif opcode == Opcode.IJMPNZ:
        if immediate > LONGEST_BODY:
            return Stop.JUMP_RANGE
        if status[COUNTER_WRITES] != 2 or status[POSITION] - immediate < status[LOOP_START]:
            return Stop.LOOP_SETUP
    return Stop.NONE
