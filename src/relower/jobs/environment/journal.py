"""Replace an installed package's files so that a crash at any point leaves each whole, and the change can be undone.

The journal is written before anything that it describes. It names every content that a file may have, so the next
run tells from the files alone how far this one got.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from relower.containers.record import Fingerprint, read_record, write_record
from relower.containers.span import Piece, Span, chunks
from relower.errors import BadInput, Reason, Refused
from relower.jobs.environment.packages import Package
from relower.jobs.outputs import blaming, require_room, synced, whole_file

FORMAT = 1


@dataclass
class _Entry:
    original: str  # hashes, as RECORD writes them
    ported: list[str]
    link: str | None  # where the file pointed, if it was a symbolic link; it then has no backup


class Journal:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._path = package.state / "undo.json"
        self._record = package.record.relative_to(package.site).as_posix()
        self._entries = self._load()

    @property
    def exists(self) -> bool:
        return self._package.state.exists()

    def require_unchanged(self) -> dict[str, str]:
        """The hash of each file in the journal, all of which must be ours or the original."""
        hashes = {name: _hash(self._file(name)) for name in self._entries}
        for name, entry in self._entries.items():
            if hashes[name] not in (entry.original, *entry.ported):
                detail = f"{name} has changed since it was ported, so nothing was touched; reinstall the package"
                raise Refused(Reason.CHANGED_SINCE, detail)
        return hashes

    def replace(self, contents: Mapping[str, list[Piece]]) -> None:
        """Replace files and bring RECORD up to date. With no contents, finish what a killed run left."""
        self._discard_staged()
        try:
            self._stage(contents)
            for name in (*contents, self._record):
                if self._staged(name).exists():
                    with blaming(self._file(name)):
                        self._staged(name).replace(self._file(name))
        finally:
            self._tidy()

    def undo(self) -> list[Path]:
        hashes = self.require_unchanged()
        changed = [name for name, entry in self._entries.items() if hashes[name] != entry.original]
        changed.sort(key=lambda name: name == self._record)  # last, so that it lists the backups while they matter
        for name in changed:
            if _hash(self._original(name)) != self._entries[name].original:
                detail = f"the original of {name} is missing or has changed, so nothing was touched; reinstall it"
                raise Refused(Reason.CHANGED_SINCE, detail)
        for folder in {self._file(name).parent for name in changed}:
            require_room(folder, 0)
        self._discard_staged()
        for name in changed:
            with blaming(self._file(name)):
                self._restore(name)
        self._tidy()
        return [self._file(name) for name in changed if name != self._record]

    def _stage(self, contents: Mapping[str, list[Piece]]) -> None:
        """All that can run out of room happens here, before the first file is replaced."""
        has_record = self._package.record.is_file()
        for name in (*contents, *[self._record] * has_record):
            file = self._file(name)
            if name not in self._entries:
                self._entries[name] = _Entry(_hash(file), [], os.readlink(file) if file.is_symlink() else None)
        self._save()
        for name in self._entries:
            self._back_up(name)
        fingerprints = {name: self._write_staged(name, chunks(content)) for name, content in contents.items()}
        if has_record and (record := self._new_record(fingerprints)) != self._package.record.read_bytes():
            self._write_staged(self._record, [record])
        self._save()

    def _back_up(self, name: str) -> None:
        file, backup, entry = self._file(name), self._backup(name), self._entries[name]
        if entry.link is not None or backup.exists() or _hash(file) != entry.original:
            return
        try:
            os.link(file, backup)  # takes no room, and keeps the file shared with an installer's cache
        except OSError:
            with whole_file(backup, like=file) as copy:
                copy.writelines(chunks([Span.of(file)]))

    def _write_staged(self, name: str, content: Iterable[bytes]) -> Fingerprint:
        staged, fingerprint = self._staged(name), Fingerprint()
        with blaming(self._file(name)):
            with synced(staged) as file:
                file.writelines(fingerprint.passing(content))
            shutil.copymode(self._file(name), staged)
        if fingerprint.hash not in self._entries[name].ported:
            self._entries[name].ported.append(fingerprint.hash)
        return fingerprint

    def _new_record(self, staged: Mapping[str, Fingerprint]) -> bytes:
        """With the backups and the journal in it, so that uninstalling the package removes them."""
        now = {name: staged.get(name) or _fingerprint(self._file(name)) for name in self._entries}
        by_place = {self._place(name): now[name] for name in self._entries if name != self._record}
        rows = []
        for row in read_record(self._package.record.read_bytes()):
            file = self._file(row[0])
            target = os.path.realpath(file) if file.is_symlink() and row[0] not in now else None
            fingerprint = by_place.get(target) if target else now.get(row[0])
            if not row[0].startswith(f"{self._package.state.name}/"):
                rows.append(fingerprint.row(row[0]) if fingerprint and row[0] != self._record else row)
        for backup in filter(Path.exists, map(self._backup, self._entries)):
            rows.append(_fingerprint(backup).row(backup.relative_to(self._package.site).as_posix()))
        return write_record([*rows, [self._path.relative_to(self._package.site).as_posix(), "", ""]])

    def _restore(self, name: str) -> None:
        link, staged = self._entries[name].link, self._staged(name)
        if link is not None:
            staged.symlink_to(link)
            staged.replace(self._file(name))
        elif self._backup(name).stat().st_dev == self._file(name).stat().st_dev:
            self._backup(name).replace(self._file(name))  # works on a full disk
        else:
            shutil.copy2(self._backup(name), staged)
            staged.replace(self._file(name))

    def _tidy(self) -> None:
        """Remove every trace if no file differs from its original."""
        self._discard_staged()
        if self.exists and all(_hash(self._file(name)) == entry.original for name, entry in self._entries.items()):
            shutil.rmtree(self._package.state)

    def _discard_staged(self) -> None:
        for staged in (*map(self._staged, self._entries), *self._package.state.glob(".relower-*.tmp")):
            if os.path.lexists(staged):
                staged.unlink()

    def _load(self) -> dict[str, _Entry]:
        if not self._path.exists():
            return {}
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] != FORMAT:
                raise BadInput(f"{self._path} has format {stored['format']}, from another relower; upgrade this one")
            return {
                name: _Entry(str(entry["original"]), list(entry["ported"]), entry["link"] and str(entry["link"]))
                for name, entry in stored["files"].items()
            }
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{self._path} is damaged; reinstall the package") from error

    def _save(self) -> None:
        stored = {"format": FORMAT, "files": {name: asdict(entry) for name, entry in self._entries.items()}}
        content = json.dumps(stored, indent=1).encode()
        if not self._path.exists() or self._path.read_bytes() != content:
            with whole_file(self._path) as file:
                file.write(content)

    def _file(self, name: str) -> Path:
        return self._package.site / name

    def _place(self, name: str) -> str:
        return os.path.join(os.path.realpath(self._file(name).parent), self._file(name).name)

    def _original(self, name: str) -> Path:
        link = self._entries[name].link
        return self._backup(name) if link is None else self._file(name).parent / link

    def _backup(self, name: str) -> Path:
        return self._package.state / f"{_key(name)}.original"

    def _staged(self, name: str) -> Path:
        return self._file(name).with_name(f".relower-{_key(name)}.tmp")


def _key(name: str) -> str:
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def _fingerprint(path: Path) -> Fingerprint:
    return Fingerprint.of(chunks([Span.of(path)]))


def _hash(path: Path) -> str:
    return _fingerprint(path).hash if path.is_file() else "missing"
