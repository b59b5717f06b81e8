"""Change a package's files so that its RECORD stays true, and uninstalling it removes no more than it should."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from relower.containers.record import Fingerprint, read_record, write_record
from relower.containers.span import Piece
from relower.jobs.environment.finders import STATE_SUFFIX, Origin, Package
from relower.jobs.environment.transaction import Transaction, prepare_all
from relower.jobs.progress import Progress

_UNOWNED = (Origin.EXTENSION, Origin.LOOSE)


def transaction_of(package: Package) -> Transaction:
    """Its backups belong to the package, so uninstalling that removes them."""
    return Transaction(package.root, package.state, [RecordUpkeep(package)] if package.record.is_file() else [])


def state_folders(package: Package) -> list[Path]:
    """Those that exist."""
    own = [package.state] if package.origin not in _UNOWNED and package.state.exists() else []
    return own + [_beside(package, name) for name in _ported_elsewhere(package)]


class Changes:
    """The transactions of one package: its own, and one for each file that it only points to."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._own = [] if package.origin in _UNOWNED else [transaction_of(package)]
        self._others = {name: self._other(name) for name in _ported_elsewhere(package)}

    @property
    def transactions(self) -> list[Transaction]:
        return [each for each in (*self._own, *self._others.values()) if each.exists or each.has_pending]

    @property
    def exist(self) -> bool:
        return any(each.exists for each in self.transactions)

    def replace(self, name: str, content: list[Piece]) -> None:
        if self._package.owns(name):
            self._own[0].replace(name, content)
        else:
            self._others.setdefault(name, self._other(name)).replace(Path(name).name, content)

    def commit(self) -> None:
        transactions = self.transactions
        prepare_all(transactions, Progress())
        for transaction in transactions:
            transaction.finish()

    def _other(self, name: str) -> Transaction:
        folder = _beside(self._package, name)
        return Transaction(folder.parent, folder)


def open_changes(name: str, package: Package, progress: Progress) -> Changes:
    """For more changes, which must start from the files that the earlier ones left."""
    changes = Changes(package)
    for transaction in changes.transactions:
        if aside := transaction.set_aside_if_outdated():
            progress.say(reinstalled(name, aside))
        transaction.require_unchanged()
    return changes


def reinstalled(name: str, aside: Path) -> str:
    return f"{name} was reinstalled since relower changed it. Its old backups are now in {aside}: remove it at will."


def _beside(package: Package, name: str) -> Path:
    return package.root / (name + STATE_SUFFIX)


def _ported_elsewhere(package: Package) -> list[str]:
    names = package.files() if package.origin in (Origin.EDITABLE, *_UNOWNED) else []
    return [name for name in names if not package.owns(name) and os.path.exists(_beside(package, name))]


@dataclass(frozen=True)
class RecordUpkeep:
    package: Package

    @property
    def name(self) -> str:
        return self._listed(self.package.record)

    def content(self, changed: Mapping[str, Fingerprint | None], kept: Mapping[Path, Fingerprint | None]) -> bytes:
        by_place = {_place(self.package.root / name): fingerprint for name, fingerprint in changed.items()}
        own = f"{self.package.state.name}/"
        old = [row for row in read_record(self.package.record.read_bytes()) if not row[0].startswith(own)]
        rows = []
        for row in old:
            file = self.package.root / row[0]
            is_link = file.is_symlink() and row[0] not in changed
            if fingerprint := by_place.get(os.path.realpath(file)) if is_link else changed.get(row[0]):
                rows.append(fingerprint.row(row[0]))
            elif row[0] not in changed:
                rows.append(row)
        listed = {row[0] for row in old}
        rows += [fingerprint.row(name) for name, fingerprint in changed.items() if fingerprint and name not in listed]
        rows += [
            fingerprint.row(self._listed(path)) if fingerprint else [self._listed(path), "", ""]
            for path, fingerprint in kept.items()
            if path.parent == self.package.state
        ]
        return write_record(rows)

    def _listed(self, path: Path) -> str:
        return path.relative_to(self.package.root).as_posix()


def _place(file: Path) -> str:
    return os.path.join(os.path.realpath(file.parent), file.name)
