"""Keep a package's RECORD true through a transaction."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from relower.containers.record import Fingerprint, read_record, write_record
from relower.jobs.environment.finders import Package
from relower.jobs.environment.transaction import Transaction


def transaction_of(package: Package) -> Transaction:
    """Its backups belong to the package, so uninstalling that removes them."""
    return Transaction(package.root, package.state, [RecordUpkeep(package)] if package.record.is_file() else [])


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
