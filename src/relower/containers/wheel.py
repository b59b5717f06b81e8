"""Wheels: read member by member, and written again with the untouched members still packed."""

import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import IO

from isal import isal_zlib

from relower.containers.kinds import BINARIES, HEAD, identify
from relower.containers.limits import Limits
from relower.containers.record import Fingerprint, write_record
from relower.containers.span import CHUNK, Piece, Span, Spool, chunks, length
from relower.containers.wheel_name import WheelName, with_header
from relower.errors import BadInput

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ENCRYPTED, _COMPRESSION_OPTIONS = 0x1, 0x6
_LARGEST_METADATA = 64 << 20
_SIGNATURES = ("RECORD.jws", "RECORD.p7s")


class Wheel:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.file = Span.of(path)
        limits.check("wheel", len(self.file))
        self._path = path
        self._fingerprints: dict[str, Fingerprint] = {}
        with self._opened() as archive:
            self._members = archive.infolist()
            self._dist_info = self._find_dist_info()
            limits.check("members", len(self._members))
            limits.check("unpacked", sum(member.file_size for member in self._members))
            self._check_members()
            self._metadata, self._wheel = (self._read_metadata(archive, name) for name in ("METADATA", "WHEEL"))
        self.name = WheelName.read(path.name, self._metadata, self._wheel)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            cause = str(error).replace("File is not a zip file", "the list of members at its end is missing")
            raise BadInput(f"truncated or damaged at {len(self.file):,} bytes: {cause}; download it again") from error

    def _find_dist_info(self) -> str:
        folders = {member.filename.partition("/")[0] for member in self._members}
        found = sorted(folder for folder in folders if folder.endswith(".dist-info"))
        if not found:
            raise BadInput("a zip file but not a wheel: it has no .dist-info folder; unpack it and port the folder")
        if len(found) > 1:
            raise BadInput(f"not a valid wheel: it has both {found[0]} and {found[1]}")
        return found[0]

    def _check_members(self) -> None:
        names = Counter(member.filename for member in self._members)
        for member in self._members:
            name = member.orig_filename
            path = PureWindowsPath(name)
            if not name or "\\" in name or "\0" in name or path.anchor or ".." in path.parts:
                raise BadInput(f"not a valid wheel: the member {name!r} would be installed outside its place")
            if names[name] > 1:
                raise BadInput(f"not a valid wheel: it has two members named {name}")
            if member.flag_bits & _ENCRYPTED:
                raise BadInput(f"not a valid wheel: {name} is encrypted")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadInput(f"not a valid wheel: {name} is packed with method {member.compress_type}, not deflate")
            self.file.part(member.header_offset, member.compress_size, name)
        for required in ("METADATA", "WHEEL", "RECORD"):
            if f"{self._dist_info}/{required}" not in names:
                raise BadInput(f"not a valid wheel: it has no {self._dist_info}/{required}")

    def _read_metadata(self, archive: zipfile.ZipFile, name: str) -> bytes:
        member = archive.getinfo(f"{self._dist_info}/{name}")
        if member.file_size > _LARGEST_METADATA:
            raise BadInput(f"not a valid wheel: its {name} has {member.file_size:,} bytes")
        with archive.open(member) as stream:
            return stream.read(member.file_size)

    def binaries(self, spool: Spool) -> Iterator[tuple[str, Span]]:
        """Check and hash every member, and unpack into `spool` those that may hold GPU code."""
        with self._opened() as archive:
            for member in self._members:
                fingerprint = self._fingerprints[member.filename] = Fingerprint()
                with archive.open(member) as stream:
                    head = stream.read(HEAD)
                    content = fingerprint.passing(chain([head], iter(lambda: stream.read(CHUNK), b"")))
                    span = spool.add(content) if identify(head) in BINARIES else None
                    for _ in content:
                        pass
                if fingerprint.size != member.file_size:
                    raise BadInput(f"damaged: {member.filename} does not have its declared {member.file_size:,} bytes")
                if span is not None:
                    yield member.filename, span

    def sources(self) -> Iterator[tuple[str, bytes]]:
        """The Python files."""
        with self._opened() as archive:
            for member in self._members:
                if member.filename.endswith(".py") and member.file_size <= _LARGEST_METADATA:
                    with archive.open(member) as stream:
                        yield member.filename, stream.read(member.file_size)

    def write(self, output: IO[bytes], name: WheelName, replaced: Mapping[str, list[Piece]]) -> None:
        """Write the wheel under a new name, with some members replaced. `binaries` must have run to its end."""
        replaced = {**replaced, **self._renamed_metadata(name)}
        record = f"{self._dist_info}/RECORD"
        dropped = {record, *(f"{self._dist_info}/{signature}" for signature in _SIGNATURES)}
        rows = []
        with zipfile.ZipFile(output, "w") as archive:
            for member in self._members:
                if member.filename in dropped:
                    continue
                entry = _like(member, self._moved(member.filename, name))
                if member.filename in replaced:
                    fingerprint = _add(archive, entry, replaced[member.filename])
                else:
                    fingerprint = self._fingerprints[member.filename]
                    self._copy(archive, entry, member)
                if not member.is_dir():
                    rows.append(fingerprint.row(entry.filename))
            entry = _like(next(each for each in self._members if each.filename == record), self._moved(record, name))
            _add(archive, entry, [write_record([*rows, [entry.filename, "", ""]])])

    def _renamed_metadata(self, name: WheelName) -> dict[str, list[Piece]]:
        if name.version != self.name.version:
            return {f"{self._dist_info}/METADATA": [with_header(self._metadata, "Version", str(name.version))]}
        if name.build != self.name.build:
            return {f"{self._dist_info}/WHEEL": [with_header(self._wheel, "Build", name.build)]}
        return {}

    def _moved(self, member: str, name: WheelName) -> str:
        folder, slash, rest = member.partition("/")
        if name.version == self.name.version:
            return member
        for suffix in (".dist-info", ".data"):
            if folder.lower() == self._dist_info.lower().removesuffix(".dist-info") + suffix:
                return f"{name.stem}{suffix}{slash}{rest}"
        return member

    def _copy(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, member: zipfile.ZipInfo) -> None:
        header = self.file.read(member.header_offset, _LOCAL_HEADER.size, member.filename)
        start = member.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header))
        entry.compress_type, entry.flag_bits = member.compress_type, member.flag_bits & _COMPRESSION_OPTIONS
        entry.CRC, entry.file_size = member.CRC, member.file_size
        _store(archive, entry, chunks([self.file.part(start, member.compress_size, member.filename)]))


def _like(member: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, member.date_time)
    entry.create_system, entry.external_attr = member.create_system, member.external_attr
    return entry


def _add(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, pieces: list[Piece]) -> Fingerprint:
    fingerprint = Fingerprint()
    entry.compress_type, entry.CRC, entry.file_size = zipfile.ZIP_DEFLATED, 0, length(pieces)

    def deflated() -> Iterator[bytes]:
        compressor = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS)
        for chunk in fingerprint.passing(chunks(pieces)):
            entry.CRC = isal_zlib.crc32(chunk, entry.CRC)
            yield compressor.compress(chunk)
        yield compressor.flush()

    _store(archive, entry, deflated())
    return fingerprint


def _store(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, packed: Iterable[bytes]) -> None:
    """Add data that is packed already, which zipfile has no call for. It still writes the list of members."""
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
