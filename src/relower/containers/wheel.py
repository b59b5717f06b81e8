"""Wheels: read member by member, and written again with the untouched members still packed."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import IO

from relower.containers.kinds import BINARIES, HEAD, identify
from relower.containers.limits import Limits
from relower.containers.record import Fingerprint, write_record
from relower.containers.span import Piece, Span, Spool, chunks, length
from relower.containers.wheel_name import WheelName, with_header
from relower.containers.zip_members import add_member, ahead, copy_member, like, list_members, unpacked
from relower.errors import BadInput

_ENCRYPTED = 0x1
_LARGEST_TEXT = 64 << 20
_SIGNATURES = ("RECORD.jws", "RECORD.p7s")


class Wheel:
    def __init__(self, path: Path, limits: Limits, members: list[zipfile.ZipInfo] | None = None) -> None:
        self.file = Span.of(path)
        self._fingerprints: dict[str, Fingerprint] = {}
        self._members = members or list_members(path, limits)
        self._dist_info = self._find_dist_info()
        limits.check("members", len(self._members))
        limits.check("unpacked", sum(member.file_size for member in self._members))
        self._check_members()
        self._metadata, self._wheel = self._read_text("METADATA"), self._read_text("WHEEL")
        self.name = WheelName.read(path.name, self._metadata, self._wheel)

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
        self._in_dist_info("RECORD")

    def _in_dist_info(self, name: str) -> zipfile.ZipInfo:
        for member in self._members:
            if member.filename == f"{self._dist_info}/{name}":
                return member
        raise BadInput(f"not a valid wheel: it has no {self._dist_info}/{name}")

    def _read_text(self, name: str) -> bytes:
        member = self._in_dist_info(name)
        if member.file_size > _LARGEST_TEXT:
            raise BadInput(f"not a valid wheel: its {name} has {member.file_size:,} bytes")
        return b"".join(unpacked(self.file, member))

    def binaries(self, spool: Spool, *, largest_first: bool = False) -> Iterator[tuple[str, Span]]:
        """Check and hash every member, and unpack into `spool` those that may hold GPU code."""
        for member in sorted(self._members, key=lambda each: -each.compress_size) if largest_first else self._members:
            fingerprint = self._fingerprints[member.filename] = Fingerprint()
            content = fingerprint.passing(ahead(unpacked(self.file, member), member.file_size))
            head = next(content, b"")
            if identify(head[:HEAD]) in BINARIES:
                yield member.filename, spool.add(chain([head], content))
            for _ in content:
                pass

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the members, in the wheel's own order."""
        return {member.filename: place for place, member in enumerate(self._members)}

    def sources(self) -> Iterator[tuple[str, bytes]]:
        """The Python files."""
        for member in self._members:
            if member.filename.endswith(".py") and member.file_size <= _LARGEST_TEXT:
                yield member.filename, b"".join(unpacked(self.file, member))

    def write(self, output: IO[bytes], name: WheelName, replaced: Mapping[str, list[Piece]]) -> None:
        """Write the wheel under a new name, with some members replaced. `binaries` must have run to its end."""
        with self.writing(output, name, replaced.keys()) as contents:
            contents.update(replaced)

    @contextmanager
    def writing(self, output: IO[bytes], name: WheelName, awaited: Iterable[str]) -> Iterator[dict[str, list[Piece]]]:
        """The same in two steps. The block gives new content to some of `awaited`; the others are written before it."""
        record, replaced = self._in_dist_info("RECORD"), self._renamed_metadata(name)
        dropped = {record.filename, *(f"{self._dist_info}/{signature}" for signature in _SIGNATURES)}
        members = [member for member in self._members if member.filename not in dropped]
        late = {*awaited, *(each.filename for each in members if each.filename.startswith(f"{self._dist_info}/"))}
        with zipfile.ZipFile(output, "w") as archive:
            rows = [self._store(archive, each, name, None) for each in members if each.filename not in late]
            yield replaced
            assert late.issuperset(replaced)
            rows += [
                self._store(archive, each, name, replaced.get(each.filename))
                for each in members
                if each.filename in late
            ]
            entry = like(record, self._moved(record.filename, name))
            content = write_record([*filter(None, rows), [entry.filename, "", ""]])
            add_member(archive, entry, [content], len(content))

    def _store(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: WheelName, content: list[Piece] | None
    ) -> list[str]:
        """Returns its row of RECORD. A folder has none."""
        entry = like(member, self._moved(member.filename, name))
        if content is None:
            fingerprint = self._fingerprints[member.filename]
            copy_member(archive, entry, self.file, member)
        else:
            fingerprint = Fingerprint()
            add_member(archive, entry, fingerprint.passing(chunks(content)), length(content))
        return [] if member.is_dir() else fingerprint.row(entry.filename)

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
