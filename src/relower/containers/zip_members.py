"""Zip members, packed and unpacked with ISA-L. zipfile keeps the list of them, but cannot copy one that is packed."""

import struct
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from isal import igzip_lib, isal_zlib

from relower.containers.limits import Limits
from relower.containers.span import CHUNK, Span, chunks
from relower.errors import BadInput

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the magic, and the lengths of the name and the extra field
_COMPRESSION_OPTIONS = 0x6
_WORTH_A_THREAD = 8 * CHUNK
_PACKERS = 3  # threads, which keep up with one that hashes
_LAST_BLOCK = b"\x03\x00"  # an empty one
_STORED_BLOCK = struct.Struct("<xHh")  # the length, and its complement
_HISTORY = 8  # bytes


def list_members(path: Path, limits: Limits) -> list[zipfile.ZipInfo]:
    limits.check("wheel", path.stat().st_size)
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        problem = f"its {path.stat().st_size:,} bytes do not end with a list of members"
        raise BadInput(f"truncated or damaged: {problem}; download it again") from error


def unpacked(file: Span, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Never much more than the declared size."""
    content, size, checksum = chunks([_packed(file, member)]), 0, 0
    for chunk in _inflated(content) if member.compress_type == zipfile.ZIP_DEFLATED else content:
        size, checksum = size + len(chunk), isal_zlib.crc32(chunk, checksum)
        if size > member.file_size:
            break
        yield chunk
    if (size, checksum) != (member.file_size, member.CRC):
        raise BadInput(f"damaged: {member.filename} does not have its declared size and CRC; download it again")


def _inflated(packed: Iterator[bytes]) -> Iterator[bytes]:
    """Ends early if the stream is damaged."""
    decompressor = igzip_lib.IgzipDecompressor()
    with suppress(igzip_lib.IsalError):  # type: ignore[arg-type]  # its stub calls the class an instance
        for data in packed:
            yield decompressor.decompress(data, CHUNK)
            while not (decompressor.eof or decompressor.needs_input):
                yield decompressor.decompress(b"", CHUNK)
            if decompressor.eof:
                return


def _packed(file: Span, member: zipfile.ZipInfo) -> Span:
    magic, *lengths = _LOCAL_HEADER.unpack(file.read(member.header_offset, _LOCAL_HEADER.size, member.filename))
    if magic != b"PK\3\4":
        raise BadInput(f"damaged: {member.filename} is not where the list of members says; download it again")
    return file.part(member.header_offset + _LOCAL_HEADER.size + sum(lengths), member.compress_size, member.filename)


def ahead(content: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Make each next chunk on another core, since packing and hashing both release the interpreter."""
    if size < _WORTH_A_THREAD:
        yield from content
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, content, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, content, None)
            yield chunk


def like(member: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, member.date_time)
    entry.create_system, entry.external_attr = member.create_system, member.external_attr
    return entry


def copy_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, file: Span, member: zipfile.ZipInfo) -> None:
    entry.compress_type, entry.flag_bits = member.compress_type, member.flag_bits & _COMPRESSION_OPTIONS
    entry.CRC, entry.file_size = member.CRC, member.file_size
    _store(archive, entry, chunks([_packed(file, member)]))


def add_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, content: Iterable[bytes], size: int) -> None:
    entry.compress_type, entry.CRC, entry.file_size = zipfile.ZIP_DEFLATED, 0, size

    def blocks() -> Iterator[bytes]:
        for block in _in_blocks(content):
            entry.CRC = isal_zlib.crc32(block, entry.CRC)
            yield block

    packed = map(_deflated, blocks()) if size < _WORTH_A_THREAD else _in_threads(_deflated, blocks())
    _store(archive, entry, chain(packed, [_LAST_BLOCK]))


def _in_blocks(content: Iterable[bytes]) -> Iterator[bytes]:
    held: list[bytes] = []
    size = 0
    for chunk in content:
        held.append(chunk)
        if (size := size + len(chunk)) >= CHUNK:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def _deflated(block: bytes) -> bytes:
    """It ends on a byte and refers to no other, so blocks can be packed apart and joined."""
    # Without a history, what ISA-L writes depends on the compressor's address. So the first bytes are stored plainly.
    head, rest = block[:_HISTORY], memoryview(block)[_HISTORY:]
    compressor = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS, zdict=head)
    stored = _STORED_BLOCK.pack(len(head), ~len(head)) + head
    return b"".join([stored, compressor.compress(rest), compressor.flush(isal_zlib.Z_SYNC_FLUSH)])


def _in_threads(work: Callable[[bytes], bytes], blocks: Iterable[bytes]) -> Iterator[bytes]:
    """`Executor.map` would read all the blocks first."""
    coming: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(_PACKERS) as threads:
        for block in blocks:
            coming.append(threads.submit(work, block))
            if len(coming) > 2 * _PACKERS:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)


def _store(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, packed: Iterable[bytes]) -> None:
    output = archive.fp
    assert output is not None
    is_large = entry.file_size > zipfile.ZIP64_LIMIT // 2  # with room for data that deflate makes larger
    entry.header_offset, entry.compress_size = output.tell(), 0
    output.write(entry.FileHeader(is_large))
    start = output.tell()
    output.writelines(packed)
    archive.start_dir = output.tell()
    entry.compress_size = archive.start_dir - start
    output.seek(entry.header_offset)
    output.write(entry.FileHeader(is_large))
    output.seek(archive.start_dir)
    archive.filelist.append(entry)
