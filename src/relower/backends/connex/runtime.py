"""The host's side of a run: it moves rows when they are needed, and sends routines in batches.

`runtime.h` does the same in C++, word for word.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from relower.backends.connex.c_library import on_bits
from relower.backends.connex.kernel import (
    FENCE,
    NO_LANE,
    OPERANDS_PER_ACCESS,
    START,
    Kernel,
    Pattern,
    Routine,
    Service,
    Slot,
)
from relower.backends.connex.rows import Directory, Piece, Stream
from relower.backends.connex.tiles import next_tile, single_pass
from relower.connex.instructions import IMMEDIATE, Instruction, Opcode
from relower.connex.machine import PIPE_WORDS
from relower.ir.interpreter import interpret
from relower.ir.memory import Memory
from relower.ir.ops import Op
from relower.ir.types import signed
from relower.ir.values import Bits, Space, float_of

_LONGEST_BATCH = 1024  # routines


class Device(Protocol):
    def execute(self, words: Sequence[int]) -> None: ...
    def read_sum(self) -> int: ...
    def write_rows(self, first: int, rows: NDArray[np.uint16]) -> None: ...
    def read_rows(self, first: int, count: int) -> NDArray[np.uint16]: ...


class Runtime:
    def __init__(
        self,
        kernel: Kernel,
        device: Device,
        memory: Memory,
        on_transfer: Callable[[int, Piece, bool], None] = lambda row, piece, inward: None,
    ) -> None:
        self.kernel, self.device, self.memory, self.on_transfer = kernel, device, memory, on_transfer
        self.reports: list[float] = []
        self._encoded = [_Encoded(routine) for routine in kernel.routines]
        self._directory = Directory()
        self._free_row = 0
        self._uploads: dict[int, NDArray[np.uint16]] = {}
        self._words: list[int] = []
        self._queued = self._sums_due = 0
        self._sums: deque[int] = deque()
        self._started = self._busy = False
        memory.before_access = self._claim

    def run(self, arguments: Sequence[int], variables: Mapping[str, int], most_steps: int | None = None) -> Bits | None:
        """`variables` has the address of each global."""
        callees = {each.attributes["callee"] for each in self.kernel.host.instructions() if each.op is Op.CALL}
        result = interpret(
            self.kernel.host,
            arguments,
            self.memory,
            calls={
                Service.LAUNCH: self._launch,
                Service.RECEIVE: self._receive,
                Service.REPORT: lambda bits: self.reports.append(float_of(bits, 64)),
                Service.LEAST: self._least,
                Service.INDEXED: self._indexed,
                **{name: on_bits(name) for name in callees if not isinstance(name, Service)},
            },
            banks={(Space.GLOBAL, name): address for name, address in variables.items()},
            most_steps=most_steps,
        )
        self._settle()
        return result

    def _launch(self, number: int, passes: int, *operands: int) -> None:
        routine = self.kernel.routines[number]
        streams = [
            Stream.of(access, *(signed(bits, 64) for bits in operands[i * OPERANDS_PER_ACCESS :][:OPERANDS_PER_ACCESS]))
            for i, access in enumerate(routine.accesses)
        ]
        writes, scalars = [access.writes for access in routine.accesses], operands[len(streams) * OPERANDS_PER_ACCESS :]
        most = PIPE_WORDS // max(self._encoded[number].sums_per_pass, 1)
        while passes:
            tile = next_tile(streams, writes, min(passes, most), self.kernel.rows, self.kernel.lanes)
            rows = self._place(streams if tile > 1 else list(map(single_pass, streams)), writes, tile)
            each = tile if self._encoded[number].repeats else 1
            places = [(row, s.pattern is Pattern.MOVING, s.indices(1)[0]) for row, s in zip(rows, streams, strict=True)]
            for done in range(0, tile, each):
                slots = [slot for row, moves, index in places for slot in (row + done * moves, row - index)]
                self._queue(number, [each, *slots, *scalars])
            if self._queued >= _LONGEST_BATCH:
                self._flush()
            streams, passes = [stream.after(tile) for stream in streams], passes - tile

    def _place(self, streams: list[Stream], writes: list[bool], passes: int) -> list[int]:
        """Give each stream a run of rows with current data, and note those that the launch will change."""
        pieces = {stream: [stream.piece(index) for index in stream.indices(passes)] for stream in streams}
        found = {stream: row for stream, run in pieces.items() if (row := self._directory.find(run)) is not None}
        missing = [piece for stream, run in pieces.items() if stream not in found for piece in run]
        if self._free_row + len(missing) > self.kernel.rows:
            self._settle()
            self._directory, self._free_row, found = Directory(), 0, {}
        if any(self._directory.is_stale_on_host(piece) for piece in missing):
            self._settle()
        for stream, is_written in zip(streams, writes, strict=True):
            if stream not in found:
                found[stream] = self._free_row
                self._free_row += len(pieces[stream])
                if not is_written or stream.pattern is Pattern.TABLE:
                    for row, piece in enumerate(pieces[stream], found[stream]):
                        self._upload(piece, row)
        for stream in dict.fromkeys(stream for stream, is_written in zip(streams, writes, strict=True) if is_written):
            for row, piece in enumerate(pieces[stream], found[stream]):
                self._directory.forget(piece)
                self._directory.add(piece, row)
                self._directory.dirty[row] = piece
        return [found[stream] for stream in streams]

    def _elements(self, piece: Piece) -> NDArray[np.uint16]:
        data = self.memory.view(piece.start, piece.end - piece.start) if piece.lanes else bytearray()
        elements: NDArray[np.uint16] = np.ndarray(piece.lanes, f"<u{piece.size}", data, strides=(piece.pitch,))
        return elements[::-1] if piece.is_backwards else elements

    def _upload(self, piece: Piece, row: int) -> None:
        # Idle lanes repeat the last element, so that what is known of a constant's range holds for them too.
        elements = self._elements(piece)
        self._uploads[row] = np.full(self.kernel.lanes, elements[-1] if piece.lanes else 0, np.uint16)
        self._uploads[row][piece.first_lane : piece.first_lane + piece.lanes] = elements
        self._directory.add(piece, row)
        self.on_transfer(row, piece, True)

    def _queue(self, number: int, slots: list[int]) -> None:
        if not self._started:
            self._started = True
            self._queue(START, [1])
        sums = self._encoded[number].sums_per_pass * slots[0]
        if self._sums_due + sums > PIPE_WORDS:
            self._flush()
        self._words += self._encoded[number].words(slots)
        self._sums_due += sums
        self._queued += 1
        self._busy = True

    def _flush(self) -> None:
        for rows in _runs(self._uploads):
            self.device.write_rows(rows[0], np.array([self._uploads[row] for row in rows]))
        self.device.execute(self._words)
        self._sums.extend(self.device.read_sum() for _ in range(self._sums_due))
        self._uploads, self._words, self._queued, self._sums_due = {}, [], 0, 0

    def _settle(self) -> None:
        """Wait for the lanes, and bring the host's memory up to date."""
        if self._busy:
            self._queue(FENCE, [1])
            self._flush()
            self._sums.pop()
            self._busy = False
        dirty = self._directory.dirty
        for rows in _runs(dirty):
            for row, data in zip(rows, self.device.read_rows(rows[0], len(rows)), strict=True):
                self._elements(dirty[row])[:] = data[dirty[row].first_lane :][: dirty[row].lanes]
                self.on_transfer(row, dirty[row], False)
        dirty.clear()

    def _claim(self, address: int, size: int, writing: bool) -> None:
        """Before scalar code touches memory."""
        piece = Piece(address, 0, size, 1)
        if self._directory.is_stale_on_host(piece):
            self._settle()
        if writing:
            self._directory.forget(piece)

    def _receive(self) -> int:
        if not self._sums:
            self._flush()
        return self._sums.popleft()

    def _least(self, rows: int, mask: int, lanes: int, stride: int, pitch: int) -> int:
        return min(self._offsets(rows, mask, lanes, stride, pitch).values(), default=NO_LANE) % (1 << 64)

    def _indexed(
        self, base: int, rows: int, mask: int, lanes: int, stride: int, pitch: int, size: int, vector: int, stores: int
    ) -> None:
        for lane, offset in self._offsets(rows, mask, lanes, stride, pitch).items() if lanes else ():
            to, source = (vector + lane * size, base + offset)[:: -1 if stores else 1]
            self.memory.write(to, self.memory.read(source, size))

    def _offsets(self, rows: int, mask: int, lanes: int, stride: int, pitch: int) -> dict[int, int]:
        """Of each active lane."""
        indices = np.frombuffer(self.memory.read(rows, 4 * lanes), "<i4").astype(np.int64)
        active = np.flatnonzero(np.frombuffer(self.memory.read(mask, lanes), np.uint8))
        offsets = indices[active] * signed(stride, 64) + active * signed(pitch, 64)
        return dict(zip(active.tolist(), offsets.tolist(), strict=True))


class _Encoded:
    """A routine's words, with zero for each symbolic immediate."""

    def __init__(self, routine: Routine) -> None:
        self.repeats, self.sums_per_pass = routine.repeats, routine.sums_per_pass
        self._words = [
            Instruction(opcode, tuple(0 if isinstance(each, Slot) else each for each in operands)).encode()
            for opcode, operands in routine.code
        ]
        self._holes = [
            (position, each.number, opcode is Opcode.SETLC)
            for position, (opcode, operands) in enumerate(routine.code)
            for each in operands
            if isinstance(each, Slot)
        ]

    def words(self, slots: list[int]) -> list[int]:
        words = self._words.copy()
        for position, slot, is_count in self._holes:
            words[position] |= IMMEDIATE.put(slots[slot] - is_count & 0xFFFF)
        return words


def _runs(by_row: Mapping[int, object]) -> Iterator[list[int]]:
    for _, run in groupby(enumerate(sorted(by_row)), lambda pair: pair[1] - pair[0]):
        yield [row for _, row in run]
