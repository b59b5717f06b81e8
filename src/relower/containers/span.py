"""Stretches of bytes that stay on disk until they are read. An output is a list of them, so no library is in memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, TypeAlias

from relower.errors import BadInput

SCRATCH_PREFIX, SCRATCH_SUFFIX = ".relower-", ".part.tmp"  # a later run clears what a killed one left of these
CHUNK = 1 << 20


class Store(Protocol):
    def read(self, offset: int, size: int) -> bytes: ...


@dataclass(frozen=True)
class Span:
    store: Store
    start: int
    size: int

    @staticmethod
    def of(source: Path | bytes) -> "Span":
        if isinstance(source, bytes):
            return Span(_Memory(source), 0, len(source))
        status = source.stat()
        return Span(_File(source, _identity(status)), 0, status.st_size)

    def __len__(self) -> int:
        return self.size

    def part(self, offset: int, size: int, what: str) -> "Span":
        offset, size = int(offset), int(size)
        if offset < 0 or size < 0 or offset + size > self.size:
            raise BadInput(f"truncated or damaged: {what} ends at byte {offset + size:,} of {self.size:,}")
        return Span(self.store, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        return self.part(offset, size, what).whole()

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer at the end."""
        return self.store.read(self.start + offset, min(size, self.size - offset)) if offset < self.size else b""

    def whole(self) -> bytes:
        return self.store.read(self.start, self.size)

    def find(self, needle: bytes, start: int = 0) -> int | None:
        step = 4096  # what is sought is often close
        while start < self.size:
            found = self.peek(start, step + len(needle) - 1).find(needle)
            if found >= 0:
                return start + found
            start, step = start + step, min(4 * step, CHUNK)
        return None


Piece: TypeAlias = Span | bytes


def length(pieces: Iterable[Piece]) -> int:
    return sum(len(piece) for piece in pieces)


def chunks(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        else:
            yield from (piece.peek(offset, CHUNK) for offset in range(0, len(piece), CHUNK))


def zeros(size: int) -> Span:
    return Span(_Zeros(), 0, size)


def align(value: int, alignment: int) -> int:
    return value + -value % alignment


def overlaid(original: Span, edits: Iterable[tuple[int, list[Piece]]]) -> list[Piece]:
    """`original`, with each edit's pieces in place of as many bytes at its offset."""
    pieces: list[Piece] = []
    position = 0
    for offset, replacement in sorted(edits, key=lambda edit: edit[0]):
        if offset < position:
            raise BadInput(f"damaged: two of its tables or fatbins overlap at byte {offset:,}")
        pieces += [original.part(position, offset - position, "a table"), *replacement]
        position = offset + length(replacement)
    return [*pieces, original.part(position, len(original) - position, "a table")]


class Spool:
    """A scratch file with no name, so nothing is left behind however the process ends."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def add(self, content: Iterable[bytes]) -> Span:
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(prefix=SCRATCH_PREFIX, suffix=SCRATCH_SUFFIX, dir=self._folder)  # noqa: SIM115
            start = self._file.seek(0, os.SEEK_END)
            self._file.writelines(content)
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._folder or tempfile.gettempdir())) from error
        return Span(self, start, self._file.tell() - start)

    def discard(self, last: Span) -> None:
        assert self._file is not None
        self._file.truncate(last.start)

    def read(self, offset: int, size: int) -> bytes:
        assert self._file is not None
        self._file.seek(offset)
        return self._file.read(size)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # a failed write was reported already
                self._file.close()


@dataclass(frozen=True, eq=False)
class _Memory:
    content: bytes

    def read(self, offset: int, size: int) -> bytes:
        return self.content[offset : offset + size]


class _Zeros:
    def read(self, offset: int, size: int) -> bytes:
        return bytes(size)


@dataclass(frozen=True, eq=False)
class _File:
    """Opened for each read: a package may have thousands of files, and Windows cannot replace an open one."""

    path: Path
    identity: tuple[int, int]

    def read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            if _identity(os.fstat(file.fileno())) != self.identity:
                raise OSError(f"{self.path} changed while it was being read")
            file.seek(offset)
            return file.read(size)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
