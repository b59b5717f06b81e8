"""The simulated machine as arrays, with a record of what has been set and what can be trusted."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relower.connex.machine import REGISTERS, ROWS

# Rows of `lanes` after the general registers.
PRODUCT_LOW, PRODUCT_HIGH, STAGE, STEPS, CARRY, EQUAL, LESS, ACTIVE, RESULT = range(REGISTERS, REGISTERS + 9)

# Entries of `status`.
(
    CYCLE,
    POSITION,  # in the words being run
    COUNTER,  # of the hardware loop
    COUNTER_WRITES,  # how many setlc have come since the last loop ended
    LOOP_START,  # the first word after the last setlc
    JUST_WRITTEN,  # the register that the previous instruction wrote, or -1
    TRUSTED_FLAG,  # the one flag row that every Connex-S agrees on now, or -1
    FLAG_CYCLE,
    SHIFT_DONE,  # the first cycle in which the shift register may be read
    MASK,
    SENT,  # reductions, ever
) = range(11)

NO_LANE, SOME_LANES, EVERY_LANE = range(3)  # values of MASK


class State(NamedTuple):
    lanes: NDArray[np.uint16]  # [register or special row, lane]
    lanes_set: NDArray[np.bool_]
    store: NDArray[np.uint16]  # [row, lane]
    store_set: NDArray[np.bool_]
    last_use: NDArray[np.int64]  # per row: how many reductions had been sent when a kernel last used it, or -1
    status: NDArray[np.int64]


def reset(lanes: int) -> State:
    status = np.zeros(SENT + 1, np.int64)
    status[[JUST_WRITTEN, TRUSTED_FLAG]] = -1
    return State(
        lanes=np.zeros((RESULT + 1, lanes), np.uint16),
        lanes_set=np.zeros((RESULT + 1, lanes), np.bool_),
        store=np.zeros((ROWS, lanes), np.uint16),
        store_set=np.zeros((ROWS, lanes), np.bool_),
        last_use=np.full(ROWS, -1, np.int64),
        status=status,
    )


class Stop(IntEnum):
    NONE = 0
    FIFO_FULL = 1
    UNKNOWN_WORD = 2
    NO_ACTIVE_LANE = 3
    UNSET_REGISTER = 4
    UNSET_ROW = 5
    UNSET_PRODUCT = 6
    UNSET_SHIFT = 7
    OPERAND_TOO_SOON = 8
    FLAG_TOO_SOON = 9
    SHIFT_TOO_SOON = 10
    UNTRUSTED_FLAG = 11
    SHIFT_COUNT = 12
    NEGATIVE_STEPS = 13
    ROW_RANGE = 14
    DELAY_SLOT = 15
    JUMP_RANGE = 16
    LOOP_SETUP = 17
    LOOP_COUNT = 18


EXPLANATIONS = {
    Stop.UNKNOWN_WORD: "it is not an instruction of this machine",
    Stop.NO_ACTIVE_LANE: "no lane is active after reset: start with endwhere",
    Stop.UNSET_REGISTER: "it reads a register that has not been set",
    Stop.UNSET_ROW: "it reads a row that has not been set",
    Stop.UNSET_PRODUCT: "it reads the product of a lane that did not take part in the last multiplication",
    Stop.UNSET_SHIFT: "it reads the shift register before any cell shift",
    Stop.OPERAND_TOO_SOON: "hazard: it needs one instruction after the one that wrote its operand",
    Stop.FLAG_TOO_SOON: "hazard: it needs one instruction after the one that set its flag",
    Stop.SHIFT_TOO_SOON: "hazard: the cell shift has not finished",
    Stop.UNTRUSTED_FLAG: (
        "not portable: only EQ from eq, LT from lt and C from add or sub can be used,"
        " set in all lanes and followed by nothing that may change flags"
    ),
    Stop.SHIFT_COUNT: "not portable: a shift count is above 15",
    Stop.NEGATIVE_STEPS: "a cell shift has a negative count",
    Stop.ROW_RANGE: "a row lies outside the local store",
    Stop.DELAY_SLOT: "hazard: the word after it must be nop",
    Stop.JUMP_RANGE: "it jumps outside the kernel or the replay buffer",
    Stop.LOOP_SETUP: "not portable: a loop needs setlc twice before its body, and loops do not nest",
    Stop.LOOP_COUNT: "not portable: the loop counter is above 1023",
}
