"""Add, replace and remove files so that a crash at any point leaves each whole, and the change can be undone."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol, TypeAlias

from filelock import FileLock, Timeout

from relower.caches import cache_folder
from relower.containers.record import Fingerprint
from relower.containers.span import Piece, Span, chunks
from relower.errors import Reason, Refused
from relower.jobs.environment.journal import MISSING, History, Journal
from relower.jobs.outputs import blaming, require_room, sync_folder, synced
from relower.jobs.ownership import make_folders, take_owner, take_place
from relower.jobs.progress import Progress

Content: TypeAlias = list[Piece] | Path | None  # a file that is moved into place; None for a removal


class Ledger(Protocol):
    """A file that describes the others. It changes last, and goes back last."""

    @property
    def name(self) -> str: ...

    def content(self, changed: Mapping[str, Fingerprint | None], kept: Mapping[Path, Fingerprint | None]) -> bytes:
        """`changed` has None for a file that is gone. `kept` has the backups, and with None the journal."""


class Transaction:
    """Names are paths from `root`. The journal and the backups lie in `folder`, and outlast any number of commits."""

    def __init__(self, root: Path, folder: Path, ledgers: Sequence[Ledger] = ()) -> None:
        self._root, self._folder, self._ledgers = root, folder, {ledger.name: ledger for ledger in ledgers}
        self._journal = Journal.load(folder / "undo.json")
        self._histories = self._journal.files
        self._pending: dict[str, Content] = {}

    @property
    def exists(self) -> bool:
        return self._folder.exists()

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    @property
    def is_staged(self) -> bool:
        return any(map(os.path.lexists, map(self._staged, self._histories)))

    @property
    def names(self) -> list[str]:
        """Of the files that it has changed, or was about to."""
        return list(self._histories)

    def add(self, name: str, content: list[Piece]) -> None:
        if os.path.lexists(self._file(name)):
            raise FileExistsError(f"{self._file(name)} exists")
        self._pending[name] = content

    def replace(self, name: str, content: list[Piece]) -> None:
        self._file(name).lstat()
        self._pending[name] = content

    def remove(self, name: str) -> None:
        self._file(name).lstat()
        self._pending[name] = None

    def move_in(self, name: str, file: Path) -> None:
        """Add or replace, with a file that keeps its own permissions."""
        self._pending[name] = file

    def holds_ours(self, name: str) -> bool:
        """Whether the file is as a commit wrote it."""
        return name in self._histories and _hash(self._file(name)) in set(self._histories[name].ported) - {MISSING}

    def require_unchanged(self) -> dict[str, str]:
        """The hash of each file in the journal, all of which must be ours or the original."""
        self._require_journal()
        hashes = {name: _hash(self._file(name)) for name in self._histories}
        for name, history in self._histories.items():
            if hashes[name] not in (history.original, *history.ported):
                raise self._refusal(f"{name} has changed since it was ported")
        return hashes

    def set_aside_if_outdated(self) -> Path | None:
        """A reinstall that knew nothing of the backups leaves them behind. Returns where they went."""
        is_foreign = False
        for name, history in self._histories.items():
            if (now := _hash(self._file(name))) != history.original:
                if now in history.ported:
                    return None
                is_foreign = True
        return self.set_aside() if is_foreign else None

    def set_aside(self) -> Path:
        """Start afresh, and keep the backups."""
        places = (self._folder.with_name(f"{self._folder.name}.old{number}") for number in count(1))
        aside = next(place for place in places if not os.path.lexists(place))
        self._discard_staged()
        with blaming(self._folder):
            self._folder.rename(aside)
        self._histories.clear()
        self._journal.folders.clear()
        self._journal.emptied.clear()
        return aside

    def commit(self) -> None:
        """Make the changes and bring the ledgers up to date. With no changes, finish what a killed run left."""
        self.prepare()
        self.finish()

    def prepare(self) -> None:
        """The first half of a commit, which changes no file. `finish` or `abandon` follows."""
        self._require_journal()
        self._discard_staged()
        try:
            self._stage(self._pending)
        except BaseException:
            self.abandon()
            raise

    def finish(self) -> None:
        try:
            for name in (*self._pending, *self._ledgers):
                with blaming(self._file(name)):
                    if self._pending.get(name, []) is None:
                        self._file(name).unlink()
                        self._remove_if_empty(Path(name).parents[:-1])
                    elif name in self._pending or self._staged(name).exists():
                        self._staged(name).replace(self._file(name))
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Drop what is not done yet."""
        self._pending = {}
        self._require_journal()
        self._tidy()

    def settle(self) -> None:
        """After a kill: drop what was only staged, and make the ledgers tell of what was done."""
        self.require_unchanged()
        self.abandon()
        if self.exists:
            self.commit()

    def undo(self) -> list[Path]:
        """Returns the files that it put back or took away, without the ledgers."""
        changed = [name for name, now in self.require_unchanged().items() if self._differs(name, now)]
        changed.sort(key=self._ledgers.__contains__)  # so that they list the backups while those matter
        for name in changed:
            if not self._can_restore(name):
                raise self._refusal(f"the original of {name} is missing or has changed")
        for folder in {self._file(name).parent for name in changed}:
            require_room(folder, 0)
        self._discard_staged()
        for name in changed:
            with blaming(self._file(name)):
                self._restore(name)
        self._tidy()
        return [self._file(name) for name in changed if name not in self._ledgers]

    def _require_journal(self) -> None:
        """Backups that it does not name may be the only originals."""
        named = (name for name, each in self._histories.items() if each.link is None and each.original != MISSING)
        if set(self._folder.glob("*.original")) - set(map(self._backup, named)):
            raise self._refusal(f"the undo record {self._journal.path.name} is missing or incomplete")

    def _refusal(self, cause: str) -> Refused:
        way_out = f"reinstall the package, and then remove {self._folder} if it is still there"
        return Refused(Reason.CHANGED_SINCE, f"{cause}, so nothing was touched; {way_out}")

    def _stage(self, pending: Mapping[str, Content]) -> None:
        """All that can run out of room happens here, before the first file changes."""
        for name in (*pending, *self._ledgers):
            self._enter(name, is_removed=name in pending and pending[name] is None)
        self._journal.save()
        for name in self._histories:
            self._back_up(name)
        staged = {name: None if new is None else self._write_staged(name, new) for name, new in pending.items()}
        if self._ledgers:
            earlier = (name for name in self._histories if name not in staged and name not in self._ledgers)
            changed = {name: _fingerprint(self._file(name)) for name in earlier} | staged
            backups = filter(Path.exists, map(self._backup, self._histories))
            kept = {path: _fingerprint(path) for path in backups} | {self._journal.path: None}
            for name, ledger in self._ledgers.items():
                if (content := ledger.content(changed, kept)) != self._file(name).read_bytes():
                    self._write_staged(name, [content])
        self._journal.save()
        sync_folder(self._folder)

    def _enter(self, name: str, *, is_removed: bool) -> None:
        file = self._file(name)
        if name not in self._histories:
            self._histories[name] = History(_hash(file), [], os.readlink(file) if file.is_symlink() else None)
        if is_removed and MISSING not in self._histories[name].ported:
            self._histories[name].ported.append(MISSING)
        for folder in (folder.as_posix() for folder in Path(name).parents[:-1] if is_removed):
            if folder not in self._journal.folders:
                self._journal.emptied.setdefault(folder, stat.S_IMODE(self._file(folder).stat().st_mode))
        missing = (folder.as_posix() for folder in Path(name).parents if not self._file(folder).exists())
        self._journal.folders += [folder for folder in missing if folder not in self._journal.folders]

    def _back_up(self, name: str) -> None:
        file, backup, history = self._file(name), self._backup(name), self._histories[name]
        if history.link is not None or history.original == MISSING or backup.exists():
            return
        if _hash(file) == history.original:
            try:
                os.link(file, backup)  # takes no room, and keeps the file shared with an installer's cache
            except OSError:
                _copy(file, self._folder / self._staged(name).name, backup)

    def _write_staged(self, name: str, content: list[Piece] | Path) -> Fingerprint:
        staged, fingerprint = self._staged(name), Fingerprint()
        with blaming(self._file(name)):
            make_folders(staged.parent)
            if isinstance(content, Path):
                shutil.move(content, staged)
                with staged.open("r+b") as file:
                    os.fsync(file.fileno())
                fingerprint = Fingerprint.of(chunks([Span.of(staged)]))
            else:
                with synced(staged) as file:
                    file.writelines(fingerprint.passing(chunks(content)))
            if os.path.lexists(self._file(name)) and not isinstance(content, Path):
                take_place(staged, self._file(name))
            else:
                take_owner(staged, staged.parent.resolve())
        if fingerprint.hash not in self._histories[name].ported:
            self._histories[name].ported.append(fingerprint.hash)
        return fingerprint

    def _differs(self, name: str, hash_now: str) -> bool:
        history = self._histories[name]
        return hash_now != history.original or (history.link is not None and not os.path.lexists(self._file(name)))

    def _can_restore(self, name: str) -> bool:
        history = self._histories[name]
        if history.link is None:
            return _hash(self._backup(name)) == history.original
        is_restored_too = os.path.normpath(Path(name).parent / history.link) in map(os.path.normpath, self._histories)
        return is_restored_too or _hash(self._file(name).parent / history.link) == history.original

    def _restore(self, name: str) -> None:
        file, history, staged = self._file(name), self._histories[name], self._staged(name)
        for folder in (each for each in reversed(Path(name).parents) if each.as_posix() in self._journal.emptied):
            place = self._file(folder)
            if not os.path.lexists(place) or _is_empty_folder(place):  # as a killed run may have left it
                make_folders(place)
                take_owner(place, place.parent.resolve())
                place.chmod(self._journal.emptied[folder.as_posix()])
        if history.link is not None:
            staged.symlink_to(history.link)
            take_owner(staged, file if os.path.lexists(file) else file.parent.resolve())
            staged.replace(file)
        elif history.original == MISSING:
            file.unlink()
        elif self._backup(name).stat().st_dev == file.parent.stat().st_dev:
            self._backup(name).replace(file)  # works on a full disk
        else:
            _copy(self._backup(name), staged, file)

    def _tidy(self) -> None:
        """Remove every trace if no file differs from its original."""
        self._discard_staged()
        if self.exists and not any(self._differs(name, _hash(self._file(name))) for name in self._histories):
            if any(_hash(self._backup(name)) not in (each.original, MISSING) for name, each in self._histories.items()):
                self.set_aside()  # the journal is wrong about a backup, which may be the only original
                return
            self._remove_if_empty(sorted(self._journal.folders, key=len, reverse=True))
            for backup in map(self._backup, self._histories):  # before the journal, which tells that they are spare
                backup.unlink(missing_ok=True)
            shutil.rmtree(self._folder)

    def _remove_if_empty(self, folders: Iterable[str | Path]) -> None:
        for folder in map(self._file, folders):
            if _is_empty_folder(folder):
                folder.rmdir()

    def _discard_staged(self) -> None:
        for staged in (*map(self._staged, self._histories), *self._folder.glob(".relower-*.tmp")):
            if os.path.lexists(staged):
                staged.unlink()

    def _file(self, name: str | Path) -> Path:
        return self._root / name

    def _backup(self, name: str) -> Path:
        return self._folder / f"{_key(name)}.original"

    def _staged(self, name: str) -> Path:
        return self._file(name).with_name(f".relower-{_key(name)}.tmp")


def prepare_all(transactions: Sequence[Transaction], progress: Progress) -> None:
    """All, or none."""
    progress.begin("Writing", len(transactions))
    with ExitStack() as on_failure:
        for transaction in transactions:
            transaction.prepare()
            on_failure.callback(transaction.abandon)
            progress.advance(1)
        on_failure.pop_all()


@contextmanager
def locked(site: Path, progress: Progress) -> Iterator[None]:
    """One change at a time in an environment. The lock lives outside it, so an undo leaves it exactly as it was."""
    lock = FileLock(cache_folder("locks") / hashlib.sha256(os.fsencode(site.resolve())).hexdigest()[:32])
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say(f"Waiting for another relower to finish with {site}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _copy(source: Path, staged: Path, destination: Path) -> None:
    """With its owner and its dates."""
    with synced(staged) as file:
        file.writelines(chunks([Span.of(source)]))
    take_place(staged, source)
    status = source.stat()
    os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
    staged.replace(destination)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and not any(path.iterdir())


def _key(name: str) -> str:
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def _fingerprint(path: Path) -> Fingerprint | None:
    return Fingerprint.of(chunks([Span.of(path)])) if path.is_file() else None


def _hash(path: Path) -> str:
    return fingerprint.hash if (fingerprint := _fingerprint(path)) else MISSING
