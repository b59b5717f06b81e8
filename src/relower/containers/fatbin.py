"""Fatbins: one module's images for several architectures, each raw, LZ4 or zstd, alone or in a concatenated group."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import lz4.block
import zstandard

from relower.containers.cubin import is_specific
from relower.containers.limits import Limits
from relower.containers.span import Piece, Span, align, chunks, length
from relower.errors import BadInput, Reason, Refused

SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, header size; then the size of the entries
HEADER_SIZE = 16
LARGEST = (1 << 31) - 1  # the driver takes the size as a signed 32-bit number

PTX, CUBIN, GROUP = 1, 2, 0x100

_HOST = 0x7D  # pointer size, producer and operating system
_LINUX_64 = 0x11
_DEBUG = 0x2
LZ4, ZSTD = 0x2000, 0x8000
SPECIFIC, FAMILY = 1 << 20, 1 << 21  # sm_120a, sm_120f
_WITH_COMPAT = 1 << 24
_KNOWN_FLAGS = _HOST | _DEBUG | LZ4 | ZSTD | SPECIFIC | FAMILY | _WITH_COMPAT

_ENTRY = struct.Struct("<HHIQIIHHIIIQQQ")
_PAIR = struct.Struct("<II")
_ZSTD_LEVEL = 15
_LONGEST_IDENTIFIER = 1 << 16


class _EntryHeader(NamedTuple):
    kind: int
    version: int
    size: int  # in a group: where the image starts in the unpacked stream
    payload_size: int
    packed_size: int
    options_at: int
    minor: int
    major: int
    sm: int
    identifier_at: int
    identifier_size: int
    flags: int
    scrambling: int
    unpacked_size: int


@dataclass(frozen=True)
class Packed:
    """An image as it is stored, fit to be sent to another process."""

    content: bytes
    compression: int
    size: int  # of all that `content` unpacks to
    part: tuple[int, int]  # where the image starts and ends in that

    def unpack(self) -> bytes:
        try:
            whole = self._decompress()
        except (lz4.block.LZ4BlockError, zstandard.ZstdError, OverflowError, ValueError) as error:
            raise BadInput(f"damaged: an image does not unpack to its declared {self.size:,} bytes") from error
        if len(whole) != self.size:
            raise BadInput(f"damaged: an image does not unpack to its declared {self.size:,} bytes")
        return whole[self.part[0] : self.part[1]]

    def _decompress(self) -> bytes:
        if self.compression == LZ4:
            return bytes(lz4.block.decompress(self.content, uncompressed_size=self.size))
        if self.compression == ZSTD:
            # Streamed, because the one-shot call believes the size in the frame, whatever limit it is given.
            return zstandard.ZstdDecompressor().stream_reader(self.content).read(self.size + 1)
        return self.content


@dataclass(frozen=True)
class Image:
    kind: int
    sm: int
    flags: int
    identifier: bytes
    stored: Span
    stored_size: int  # once unpacked; in a group, with its neighbours
    part: tuple[int, int]
    is_compile_only: bool = False  # its options tell the driver to compile it for a link, as nvcc -rdc does

    @property
    def size(self) -> int:
        return self.part[1] - self.part[0]

    @property
    def is_readable(self) -> bool:
        return self.kind in (PTX, CUBIN) and not self.flags & ~_KNOWN_FLAGS

    @property
    def suffix(self) -> str:
        return "a" if self.flags & SPECIFIC else "f" if self.flags & FAMILY else ""

    @property
    def name(self) -> str:
        return f"{'compute' if self.kind == PTX else 'sm'}_{self.sm}{self.suffix}"

    def packed(self) -> Packed:
        return Packed(self.stored.whole(), self.flags & (LZ4 | ZSTD), self.stored_size, self.part)


@dataclass(frozen=True)
class Entry:
    span: Span  # header and payload
    images: tuple[Image, ...]  # several only in a group


@dataclass(frozen=True)
class Fatbin:
    offset: int  # in its file
    span: Span
    entries: tuple[Entry, ...]

    @property
    def images(self) -> list[Image]:
        return [image for entry in self.entries for image in entry.images]


def read_fatbin(file: Span, offset: int, limits: Limits) -> Fatbin:
    """Read the headers of the fatbin at `offset`. Nothing is unpacked."""
    header = file.read(offset, HEADER_SIZE, "a fatbin's header")
    if not header.startswith(SIGNATURE):
        raise BadInput(f"damaged: byte {offset:,} does not start a version 1 fatbin")
    span = file.part(offset, HEADER_SIZE + int.from_bytes(header[8:], "little"), "a fatbin")
    if len(span) > LARGEST:
        raise BadInput(f"a fatbin of {len(span):,} bytes is past the format's limit of 2 GiB")
    entries: list[Entry] = []
    position, count = HEADER_SIZE, 0
    while position < len(span):
        entries.append(_read_entry(span, position, limits))
        position += len(entries[-1].span)
        count += max(1, len(entries[-1].images))
        limits.check("entries", count)
    return Fatbin(offset, span, tuple(entries))


def _read_entry(fatbin: Span, position: int, limits: Limits) -> Entry:
    header = _EntryHeader(*_ENTRY.unpack(fatbin.read(position, _ENTRY.size, "a fatbin entry's header")))
    if header.size < _ENTRY.size:
        raise BadInput(f"damaged: a fatbin entry's header claims to have {header.size} bytes")
    span = fatbin.part(position, header.size + header.payload_size, "a fatbin entry")
    stored, size = span.part(header.size, header.payload_size, "an image"), header.payload_size
    if header.flags & (LZ4 | ZSTD):
        stored, size = stored.part(0, header.packed_size, "a packed image"), header.unpacked_size
    limits.check("image", size)
    head = span.part(0, header.size, "a fatbin entry's header")
    identifier, is_compile_only = _identifier(head, header), _is_compile_only(head, header)
    image = Image(header.kind, header.sm, header.flags, identifier, stored, size, (0, size), is_compile_only)
    return Entry(span, tuple(_members(head, header, image, limits)) if header.kind == GROUP else (image,))


def _identifier(head: Span, header: _EntryHeader) -> bytes:
    if not header.identifier_size:
        return b""
    return head.part(header.identifier_at, header.identifier_size, "an identifier").peek(0, _LONGEST_IDENTIFIER)


def _is_compile_only(head: Span, header: _EntryHeader) -> bool:
    pair = head.peek(header.options_at, _PAIR.size) if header.kind == PTX and header.options_at else b""
    if len(pair) < _PAIR.size:
        return False
    offset, size = _PAIR.unpack(pair)
    return not {b"--compile-only", b"-c"}.isdisjoint(head.peek(offset, min(size, _LONGEST_IDENTIFIER)).split())


def _members(head: Span, header: _EntryHeader, group: Image, limits: Limits) -> Iterator[Image]:
    """A group's options hold its members' headers, back to back. Their lengths follow from their strings."""
    count, _ = _PAIR.unpack(head.read(header.options_at, _PAIR.size, "a group's header"))
    limits.check("entries", count)
    position = header.options_at + _PAIR.size
    for _ in range(count):
        member = _EntryHeader(*_ENTRY.unpack(head.read(position, _ENTRY.size, "a group's header")))
        rest = head.part(position, len(head) - position, "a group's header")
        if member.size + member.payload_size > group.stored_size:
            raise BadInput("damaged: an image lies outside its group")
        yield replace(
            group,
            kind=member.kind,
            sm=member.sm,
            flags=member.flags | group.flags,
            identifier=_identifier(rest, member),
            part=(member.size, member.size + member.payload_size),
            is_compile_only=_is_compile_only(rest, member),
        )
        ends = [_ENTRY.size, member.identifier_at + member.identifier_size + 1]
        if member.options_at:
            ends.append(sum(_PAIR.unpack(rest.read(member.options_at, _PAIR.size, "a group's header"))) + 1)
        position += align(max(ends), 8)


def bare(cubin: Span, sm: int, *, specific: bool = False) -> Fatbin:
    """A lone cubin, seen as a fatbin of one. An entry beside it takes its flags, and none would mean 32 bits."""
    image = Image(CUBIN, sm, _LINUX_64 | SPECIFIC * specific, b"", cubin, len(cubin), (0, len(cubin)))
    return Fatbin(0, cubin, (Entry(cubin, (image,)),))


@dataclass(frozen=True)
class NewImage:
    """A cubin packed for a fatbin. LZ4 is the compression that every driver reads."""

    content: Piece
    size: int
    sm: int
    abi: int
    compat: bytes
    is_specific: bool

    @staticmethod
    def pack(cubin: bytes, sm: int, compat: bytes) -> "NewImage":
        abi, low_flags = cubin[8], cubin[48]
        # NVIDIA's writer repeats .nv.compat in the entry for exactly these cubins.
        repeats_compat = abi >= 8 and low_flags & 0x2
        content = lz4.block.compress(cubin, store_size=False)
        return NewImage(content, len(cubin), sm, abi, compat * bool(repeats_compat), is_specific(cubin))

    def unpack(self) -> bytes:
        content = self.content if isinstance(self.content, bytes) else self.content.whole()
        return Packed(content, LZ4, self.size, (0, self.size)).unpack()

    def entry(self, source: Image) -> list[Piece]:
        """The entry to stand beside `source`, under the same identifier."""
        identifier = _terminated(source.identifier) if source.identifier else b""
        options_at = _ENTRY.size + len(identifier)
        # NVIDIA's writer puts an empty string before the record, and does not count its terminator.
        options = _PAIR.pack(options_at + _PAIR.size, len(self.compat)) + _terminated(b"\0" + self.compat)
        strings = identifier + (options if self.compat else b"")
        header = _EntryHeader(
            kind=CUBIN,
            version=0x0101,
            size=_ENTRY.size + len(strings),
            payload_size=align(len(self.content), 8),
            packed_size=len(self.content),
            options_at=options_at if self.compat else 0,
            minor=self.abi,
            major=1,
            sm=self.sm,
            identifier_at=_ENTRY.size if identifier else 0,
            identifier_size=len(source.identifier),
            flags=source.flags & _HOST | LZ4 | SPECIFIC * self.is_specific | (_WITH_COMPAT if self.compat else 0),
            scrambling=0,
            unpacked_size=self.size,
        )
        return [_ENTRY.pack(*header) + strings, self.content, bytes(-len(self.content) % 8)]


def squeezed(entry: list[Piece], compression: int) -> bytes:
    """The same entry packed as tightly as that compression can, unless it is no larger as it is."""
    whole = b"".join(chunks(entry))
    header = _EntryHeader(*_ENTRY.unpack_from(whole))
    if header.kind == GROUP or not (image := _read_entry(Span.of(whole), 0, Limits()).images[0]).is_readable:
        return whole
    content = image.packed().unpack()
    if compression == ZSTD:
        packed = zstandard.compress(content, _ZSTD_LEVEL)
    else:
        packed = lz4.block.compress(content, mode="high_compression", store_size=False)
    if (size := align(len(packed), 8)) >= header.payload_size:
        return whole
    flags = header.flags & ~(LZ4 | ZSTD) | compression
    header = header._replace(flags=flags, payload_size=size, packed_size=len(packed), unpacked_size=len(content))
    return _ENTRY.pack(*header) + whole[_ENTRY.size : header.size] + packed.ljust(size, b"\0")


def filling(size: int, entries: list[bytes]) -> list[Piece] | None:
    """A fatbin of just this size, if the entries fit. The last one, which must be packed, takes the padding."""
    *others, last = entries
    if (spare := size - HEADER_SIZE - length(entries)) < 0:
        return None
    header = _EntryHeader(*_ENTRY.unpack_from(last))
    padded = _ENTRY.pack(*header._replace(payload_size=header.payload_size + spare))
    return assemble([*others, padded, last[_ENTRY.size :], bytes(spare)])


def _terminated(text: bytes) -> bytes:
    return text.ljust(align(len(text) + 1, 8), b"\0")


def assemble(entries: list[Piece]) -> list[Piece]:
    size = length(entries)
    if HEADER_SIZE + size > LARGEST:
        raise Refused(
            Reason.UNSUPPORTED_FILE, "a fatbin would grow past the format's limit of 2 GiB; try --only-target"
        )
    return [SIGNATURE + size.to_bytes(8, "little"), *entries]
