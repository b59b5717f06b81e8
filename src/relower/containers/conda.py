"""`.conda` packages: a zip of two tar.zst files, one with the files and one with their description."""

import io
import json
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO

import zstandard

from relower.containers.kinds import BINARIES, HEAD, identify
from relower.containers.limits import Limits
from relower.containers.span import CHUNK, Piece, Span, Spool, chunks, length
from relower.containers.zip_members import like, list_members
from relower.errors import BadInput

_LARGEST_TEXT = 64 << 20
_PATHS, _INDEX = "info/paths.json", "info/index.json"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zstandard.ZstdError, EOFError, NotImplementedError, RuntimeError)


def is_conda_package(members: list[zipfile.ZipInfo]) -> bool:
    names = [member.filename for member in members]
    return "metadata.json" in names and any(name.endswith(".tar.zst") for name in names)


class CondaPackage:
    """A port keeps its name, version and build, since other packages pin all three."""

    def __init__(self, path: Path, limits: Limits, members: list[zipfile.ZipInfo] | None = None) -> None:
        self.file, self._path, self._limits = Span.of(path), path, limits
        self._members = members or list_members(path, limits)
        self._files, self._info = self._part("pkg"), self._part("info")
        self._old_hashes: dict[str, str] = {}
        texts = dict(self._texts(self._info, (_PATHS, _INDEX)))
        try:
            self._paths, index = json.loads(texts[_PATHS]), json.loads(texts[_INDEX])
            self.name, self.version = str(index["name"]), str(index["version"])
            self._entries = [entry for entry in self._paths["paths"] if isinstance(entry["_path"], str)]
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise BadInput(f"not a valid conda package: its {_INDEX} or {_PATHS} is missing or damaged") from error

    def _part(self, prefix: str) -> zipfile.ZipInfo:
        found = [each for each in self._members if each.filename.startswith(prefix) and each.filename.endswith(".zst")]
        if len(found) != 1:
            raise BadInput(f"not a valid conda package: it has {len(found)} {prefix}-*.tar.zst")
        return found[0]

    def binaries(self, spool: Spool) -> Iterator[tuple[str, Span]]:
        """Unpack into `spool` the files that may hold GPU code."""
        for member, content in self._walk(self._files):
            head = next(content, b"")
            if identify(head[:HEAD]) in BINARIES:
                span = spool.add(chain([head], content))
                self._old_hashes[member.name] = _hash([span])
                yield member.name, span

    def sources(self) -> Iterator[tuple[str, bytes]]:
        """The Python files."""
        return self._texts(self._files, (".py",))

    def write(self, output: IO[bytes], replaced: Mapping[str, list[Piece]]) -> None:
        """With some files replaced. `binaries` must have run to its end."""
        changed = {self._old_hashes[name]: (_hash(content), length(content)) for name, content in replaced.items()}
        for entry in self._entries:  # a link is listed with the hash of what it leads to
            if entry["_path"] in replaced or (
                entry["_path"] not in self._old_hashes and entry.get("sha256") in changed
            ):
                content = changed[self._old_hashes.get(entry["_path"]) or entry["sha256"]]
                entry["sha256"], entry["size_in_bytes"] = content
        listed: Mapping[str, list[Piece]] = {_PATHS: [json.dumps(self._paths, indent=2).encode()]}
        edits = {self._files: replaced, self._info: listed}
        with self._reading() as old, zipfile.ZipFile(output, "w") as new:
            for member in self._members:
                with new.open(like(member, member.filename), "w", force_zip64=True) as part:
                    if member in edits:
                        self._repack(member, edits[member], part)
                    else:
                        part.write(old.open(member.filename).read(_LARGEST_TEXT))

    def _repack(self, part: zipfile.ZipInfo, replaced: Mapping[str, list[Piece]], output: IO[bytes]) -> None:
        with zstandard.ZstdCompressor().stream_writer(output, closefd=False) as packed:
            for member, content in self._walk(part):
                if member.name in replaced:
                    member.size, content = length(replaced[member.name]), chunks(replaced[member.name])
                    member.pax_headers = {key: text for key, text in member.pax_headers.items() if key != "size"}
                for chunk in chain([member.tobuf()], content, [bytes(-member.size % tarfile.BLOCKSIZE)]):
                    packed.write(chunk)
            packed.write(bytes(tarfile.RECORDSIZE))

    def _texts(self, part: zipfile.ZipInfo, endings: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        for member, content in self._walk(part):
            if member.name.endswith(endings) and member.size <= _LARGEST_TEXT:
                yield member.name, b"".join(content)

    def _walk(self, part: zipfile.ZipInfo) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
        size = 0
        with self._reading() as archive, archive.open(part.filename) as packed:
            stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            with tarfile.open(fileobj=stream, mode="r|", bufsize=CHUNK) as files:
                for count, member in enumerate(files, start=1):
                    self._limits.check("members", count)
                    self._limits.check("unpacked", size := size + member.size)
                    yield member, _content(files.extractfile(member) if member.isfile() else None)
            while packed.read(CHUNK):  # to its checksum
                pass

    @contextmanager
    def _reading(self) -> Iterator[zipfile.ZipFile]:
        with _naming_damage(), zipfile.ZipFile(self._path) as archive:
            yield archive


def _content(file: IO[bytes] | None) -> Iterator[bytes]:
    with _naming_damage():
        yield from iter(partial((file or io.BytesIO()).read, CHUNK), b"")


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise BadInput(f"truncated or damaged: {error}; download it again") from error


def _hash(content: list[Piece]) -> str:
    digest = sha256()
    for chunk in chunks(content):
        digest.update(chunk)
    return digest.hexdigest()
