"""Put another release of a wheel in the place of the installed one, with a way back that needs no network.

Its backups belong to no package, so no installer removes them.
"""

import filecmp
import os
from collections.abc import Set
from pathlib import Path, PurePosixPath

from relower.containers.record import read_record, write_record
from relower.errors import BadInput, Refused
from relower.jobs.environment.finders import STATE_SUFFIX, Package
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.transaction import Transaction

SWAP_SUFFIX = f".upgraded{STATE_SUFFIX}"


def swaps_in(environment: Environment) -> dict[str, Path]:
    """The folder with the backups of each wheel that has been swapped."""
    folders = (folder for site in reversed(environment.sites) for folder in sorted(site.glob(f"*{SWAP_SUFFIX}")))
    return {folder.name.removesuffix(SWAP_SUFFIX): folder for folder in folders}


def swap_of(root: Path, key: str) -> Transaction:
    return Transaction(root, root / f"{key}{SWAP_SUFFIX}")


def set_aside_if_reinstalled(swap: Transaction) -> Path | None:
    """An installer has since put in a release of its own, which is then not ours to take away."""
    try:
        swap.require_unchanged()
    except Refused:
        if any(swap.holds_ours(name) for name in swap.names if name.endswith(".dist-info/RECORD")):
            raise
        return swap.set_aside()
    return None


def enter_swap(swap: Transaction, root: Path, old: Package | None, new: Package, shared: Set[str]) -> None:
    """`new` lies unpacked elsewhere. `shared` has the files that other packages list too, which stay as they are."""
    record = f"{new.info.name}/RECORD"
    rows = {row[0]: row for row in read_record(new.record.read_bytes())}
    if old is None or not (old.info / "REQUESTED").exists():
        rows.pop(f"{new.info.name}/REQUESTED", None)
    for name in rows:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise BadInput(f"{new.name} {new.version} installs {name}, outside site-packages; upgrade it by hand")
        if name == record or ((root / name).is_file() and filecmp.cmp(root / name, new.root / name, shallow=False)):
            continue
        if name not in shared:
            swap.move_in(name, new.root / name)
        elif not name.endswith("__init__.py"):
            raise BadInput(f"{new.name} {new.version} installs {name}, as another package does; upgrade it by hand")
    dropped = [name for name in (old.files() if old else []) if name not in rows and os.path.lexists(root / name)]
    # Python rewrites its caches as it pleases, so they cannot be journalled. They pass to the new release.
    kept = [name for name in dropped if name in shared or "__pycache__" in PurePosixPath(name).parts]
    new.record.write_bytes(write_record([*rows.values(), *([name, "", ""] for name in kept)]))
    swap.move_in(record, new.record)
    for name in dropped:
        if name not in kept:
            swap.remove(name)
