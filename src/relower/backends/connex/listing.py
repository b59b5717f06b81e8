"""A kernel as plain words. They exist before a run only if no argument's value and no data can change them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relower.backends.connex.kernel import Kernel, Service
from relower.backends.connex.rows import Piece
from relower.backends.connex.runtime import Runtime
from relower.errors import Reason, Refused
from relower.ir import limits, ops
from relower.ir.function import Result
from relower.ir.memory import Memory
from relower.ir.ops import Op
from relower.ir.types import POINTER
from relower.ir.values import Constant, Parameter, Variable

# The words come from a run of the host's program, which need not end.
_MOST_STEPS, _MOST_WORDS = 1 << 21, 1 << 17


@dataclass(frozen=True)
class Listing:
    words: list[int]
    layout: list[str]  # what each row must hold before the words run, or holds after


def static_listing(kernel: Kernel) -> Listing:
    """For arrays that do not overlap."""
    if kernel.uses_host_for_vectors or not _is_static(kernel):
        raise _needs_host(kernel)
    recorder = _Recorder(kernel)
    addresses = [recorder.allocate(f"arg{number}", bytearray()) for number in range(len(kernel.arguments))]
    addresses += [recorder.allocate("the result", bytearray())] * (len(kernel.host.parameters) - len(addresses))
    variables = {each.name: recorder.allocate(f"@{each.name}", bytearray()) for each in kernel.variables}
    Runtime(kernel, recorder, recorder, recorder.note).run(addresses, variables, _MOST_STEPS)
    return Listing(recorder.words, recorder.layout)


def _needs_host(kernel: Kernel) -> Refused:
    return Refused(
        Reason.UNSUPPORTED_IR,
        f"the words of {kernel.name} depend on its arguments, or need the host between them:"
        " write C++, or save the words of one run with `relower run --words`",
    )


def _is_static(kernel: Kernel) -> bool:
    pending = [
        operand
        for each in kernel.host.instructions()
        if each.op is Op.BRANCH or each.attributes.get("callee") == Service.LAUNCH
        for operand in each.operands
    ]
    seen = set(pending)
    while pending:
        value = pending.pop()
        if isinstance(value, Result) and (value.instruction.op in ops.PURE or value.instruction.op is Op.PHI):
            pending += set(value.instruction.operands) - seen
            seen.update(value.instruction.operands)
        elif not (isinstance(value, Constant | Variable) or (isinstance(value, Parameter) and value.type == POINTER)):
            return False
    return True


class _Recorder(Memory):
    """Both a device that only listens and a memory full of zeros."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel = kernel
        self.words: list[int] = []
        self.layout: list[str] = []
        self.filled: set[int] = set()
        self.host_has_written = self.rows_came_back = False

    def view(self, address: int, size: int) -> memoryview:
        return memoryview(bytearray(size))

    def write(self, address: int, data: bytes) -> None:
        self.host_has_written = True

    def note(self, row: int, piece: Piece, inward: bool) -> None:
        if inward and (self.host_has_written or row in self.filled):
            raise _needs_host(self.kernel)
        self.filled.add(row)
        self.rows_came_back |= not inward
        name, offset = self.locate(piece.start)
        moved = f"{piece.lanes} times {piece.size} bytes, {piece.pitch} apart{', last first' * piece.is_backwards}"
        moved += f", from lane {piece.first_lane}" * bool(piece.first_lane)
        self.layout.append(f"row {row} {'from' if inward else 'to'} {name} + {offset}: {moved}")

    def execute(self, words: Sequence[int]) -> None:
        if self.rows_came_back:
            raise _needs_host(self.kernel)
        self.words += words
        limits.within(len(self.words), _MOST_WORDS, self.kernel.name, "plain words, so it may never end")

    def read_sum(self) -> int:
        return 0

    def write_rows(self, first: int, rows: NDArray[np.uint16]) -> None:
        pass

    def read_rows(self, first: int, count: int) -> NDArray[np.uint16]:
        return np.zeros((count, self.kernel.lanes), np.uint16)
