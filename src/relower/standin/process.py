"""One process of the program: its memory, and the line to it. c/client.c is the other end."""

import os
import socket
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from relower.standin.status import Failure, Status, require

_GREETING, _REQUEST, _ORDER = struct.Struct("2Q"), struct.Struct("5Q"), struct.Struct("5Q")
_REGISTRATION = struct.Struct("4Q")
_WAS_INITIALISED, _TEXTS, _TEXT_ROOM = 16, 24, 1 << 20  # in the client's state
_PAGE = 4096  # or a part of one


class Action(IntEnum):
    RETURN, MAP, UNMAP, PRINT, CALL_BACK, FIND, FORWARD = range(7)


class Order(NamedTuple):
    action: Action
    a: int = 0
    b: int = 0
    c: int = 0
    d: int = 0


class Request(NamedTuple):
    number: int
    thread: int
    arguments: int  # their address
    caller: int
    registrations: int  # how many the log holds


class Process:
    def __init__(self, line: socket.socket) -> None:
        self._line = line
        greeting, files, _, _ = socket.recv_fds(line, _GREETING.size, 2)
        if len(files) != 2:
            raise ConnectionError
        self._memory, self._maps = files
        self._state, visible = _GREETING.unpack(greeting)
        self.visible_devices = self.text(visible) if visible else None
        self.is_fork_of_user = bool(self.word(self._state + _WAS_INITIALISED))
        self._texts: dict[str, int] = {}
        self._texts_used = self.word(self._state + _TEXTS) or 8  # a fork keeps its parent's

    def close(self) -> None:
        os.close(self._memory)
        os.close(self._maps)

    def mark_initialised(self) -> None:
        self.put(self._state + _WAS_INITIALISED, "Q", 1)

    def next_request(self) -> Request:
        return Request(*_REQUEST.unpack(self._receive(_REQUEST.size)))

    def send(self, order: Order, payload: bytes = b"") -> None:
        self._line.sendall(_ORDER.pack(*order) + payload)

    def ask(self, order: Order, payload: bytes = b"") -> bool:
        """Have something done in the middle of a call."""
        self.send(order, payload)
        return any(self._receive(8))

    def print(self, text: str, *, is_error: bool = False) -> None:
        """Through the C library's stream, as the driver does."""
        encoded = text.encode(errors="backslashreplace")
        self.ask(Order(Action.PRINT, 1 + is_error, len(encoded)), encoded)

    def _receive(self, size: int) -> bytes:
        if len(received := self._line.recv(size, socket.MSG_WAITALL)) < size:
            raise ConnectionError
        return received

    def read(self, offset: int, size: int) -> bytes:
        """A bad pointer fails the call."""
        try:
            content = os.pread(self._memory, size, offset)
            while len(content) < size and (more := os.pread(self._memory, size - len(content), offset + len(content))):
                content += more
        except (OSError, OverflowError, MemoryError):
            raise Failure(Status.INVALID_VALUE) from None
        require(len(content) == size)
        return content

    def write(self, address: int, content: bytes) -> None:
        rest = memoryview(content)
        try:
            while rest and (done := os.pwrite(self._memory, rest, address)):
                rest, address = rest[done:], address + done
        except (OSError, OverflowError):
            raise Failure(Status.INVALID_VALUE) from None
        require(not rest)

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def put(self, address: int, layout: str, *values: float | bytes) -> None:
        self.write(address, struct.pack(layout, *values))

    def offer(self, address: int, layout: str, *values: float) -> None:
        """For a result that the caller need not ask for."""
        if address:
            self.put(address, layout, *values)

    def put_text(self, address: int, room: int, text: str) -> None:
        require(room > 0)
        self.write(address, text.encode()[: room - 1] + b"\0")

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def string(self, address: int) -> bytes:
        parts = [self.read(address, _PAGE - address % _PAGE)]
        while 0 not in parts[-1]:
            address += len(parts[-1])
            parts.append(self.read(address, _PAGE))
        return b"".join(parts).partition(b"\0")[0]

    def text(self, address: int) -> str:
        return os.fsdecode(self.string(address))

    def lasting(self, text: str) -> int:
        """The address of a string that stays as long as the process."""
        if text not in self._texts:
            encoded = os.fsencode(text) + b"\0"
            require(self._texts_used + len(encoded) <= _TEXT_ROOM, Status.OUT_OF_MEMORY)
            self._texts[text] = self._state + _TEXTS + self._texts_used
            self._texts_used += len(encoded)
            self.write(self._texts[text], encoded)
            self.put(self._state + _TEXTS, "Q", self._texts_used)
        return self._texts[text]

    def registrations(self, first: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Each one's kind, module, host address and name."""
        size = _REGISTRATION.size
        return _REGISTRATION.iter_unpack(self.read(self.word(self._state) + first * size, (end - first) * size))

    def working_folder(self) -> str:
        (process,) = struct.unpack_from("i", self._line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return f"/proc/{process}/cwd"

    def file_at(self, address: int) -> str:
        """The file whose code or data lies there."""
        with open(self._maps, errors="replace", closefd=False) as maps:
            maps.seek(0)
            for span, *_, name in (line.rstrip("\n").split(maxsplit=5) for line in maps):
                start, end = (int(each, 16) for each in span.split("-"))
                if start <= address < end and name.startswith("/"):
                    return name
        return "the program"
