"""A Connex-S as its host sees it: rows in, words in, sums out, rows out."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from relower.connex.instructions import decode
from relower.connex.machine import PIPE_WORDS, ROWS, Edition, sum_bits
from relower.emulate.connex.execution import run
from relower.emulate.connex.state import CYCLE, EXPLANATIONS, LOOP_START, POSITION, SENT, Stop, reset
from relower.emulate.connex.traits import TRAITS
from relower.errors import BadInput, Reason, Refused


class Simulator:
    """With `strict`, a hazard, a non-portable use or a read of unset state is an error.

    Without it the machine starts zeroed and behaves as OPINCAA's simulator does, but keeps the true carry.
    `execute` returns only when all its words have run, so more sums than the `pipe` holds would block it for ever.
    """

    def __init__(
        self, lanes: int, *, strict: bool = True, edition: Edition = Edition.LATER, pipe: int | None = PIPE_WORDS
    ) -> None:
        if lanes < 1 or lanes & lanes - 1:
            raise BadInput(f"the number of lanes must be a power of two, not {lanes}")
        self.lanes = lanes
        self.strict, self.edition, self.pipe = strict, edition, pipe
        self.state = reset(lanes)
        self.sums: deque[int] = deque()  # sent, and not yet read
        self._fifo = np.zeros(ROWS, np.int64)

    @property
    def cycles(self) -> int:
        return int(self.state.status[CYCLE])

    def execute(self, words: Sequence[int]) -> None:
        program, status = np.array(words, np.uint32), self.state.status
        status[POSITION] = status[LOOP_START] = 0
        stop = Stop.FIFO_FULL
        while stop == Stop.FIFO_FULL:
            sent = status[SENT]
            stop = Stop(run(self.state, TRAITS[self.edition], program, self._fifo, self.strict))
            self.sums.extend(self._fifo[: status[SENT] - sent].tolist())
            if self.pipe is not None and len(self.sums) > self.pipe:
                why = f"the reduction pipe is full: {self.pipe:,} sums wait for a host that is still sending"
                raise Refused(Reason.MACHINE_FAULT, f"deadlock: {why}")
        if stop != Stop.NONE:
            word = int(program[status[POSITION]])
            text = f"{word:08X}" if stop == Stop.UNKNOWN_WORD else decode(word)
            raise Refused(Reason.MACHINE_FAULT, f"word {status[POSITION]} ({text}): {EXPLANATIONS[stop]}")

    def read_sum(self) -> int:
        """The next reduction, in the low 16 + log2(lanes) bits."""
        if not self.sums:
            raise Refused(Reason.MACHINE_FAULT, "the host waits for a reduction that no kernel has sent")
        return self.sums.popleft() & (1 << sum_bits(self.lanes)) - 1

    def write_rows(self, first: int, rows: NDArray[np.uint16]) -> None:
        span = self._transfer(first, len(rows))
        self.state.store[span] = rows
        self.state.store_set[span] = True

    def read_rows(self, first: int, count: int) -> NDArray[np.uint16]:
        span = self._transfer(first, count)
        if self.strict and not self.state.store_set[span].all():
            raise Refused(Reason.MACHINE_FAULT, f"the host reads {count} rows from row {first}, and some are not set")
        return self.state.store[span].copy()

    def _transfer(self, first: int, count: int) -> slice:
        if first < 0 or count < 1 or first + count > ROWS:
            raise Refused(Reason.MACHINE_FAULT, f"{count} rows from row {first} do not lie within {ROWS} rows")
        span = slice(first, first + count)
        # Transfers are not ordered against kernels. Only a reduction, once read, proves that what came before is done.
        if self.strict and self.state.last_use[span].max() >= self.state.status[SENT] - len(self.sums):
            raise Refused(Reason.MACHINE_FAULT, f"hazard: a kernel may still be using the rows from row {first}")
        return span
