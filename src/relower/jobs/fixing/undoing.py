"""Put a whole environment back, or only as far as an interrupted change had got."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from relower.errors import BadInput, Refused
from relower.jobs.environment.finders import STATE_SUFFIX, Package
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.swaps import SWAP_SUFFIX, set_aside_if_reinstalled, swap_of, swaps_in
from relower.jobs.environment.transaction import Transaction, locked
from relower.jobs.environment.upkeep import Changes, reinstalled, state_folders
from relower.jobs.environment.workplace import Workplace
from relower.jobs.names import naming
from relower.jobs.progress import Progress


@dataclass
class Undone:
    restored: dict[str, int] = field(default_factory=dict)  # the number of files, by package
    errors: list[Exception] = field(default_factory=list)


@contextmanager
def locked_whole(environment: Environment, progress: Progress) -> Iterator[None]:
    """With every lock that a port of one of its packages takes."""
    with ExitStack() as locks:
        places = {environment.site, *(package.info.parent for package in environment.packages())}
        for place in sorted({place.resolve() for place in places}):
            locks.enter_context(locked(place, progress))
        yield


def changed_packages(environment: Environment) -> list[str]:
    return list(dict.fromkeys([*swaps_in(environment), *(name for name, _ in _ported(environment))]))


def recover(environment: Environment, progress: Progress) -> None:
    """Swaps go back. Each ported file is whole, so only the lists of files are brought up to date."""
    workplace = Workplace(environment)
    for wheel in reversed(workplace.swapping):
        with naming(wheel):
            _swap_back(environment, wheel, progress)
    for _, opened in _ported(environment):
        with suppress(BadInput, Refused):  # the next change to that package says so
            for transaction in opened():
                transaction.settle()
    workplace.close()


def undo_all(environment: Environment, progress: Progress) -> Undone:
    """What cannot be restored does not hold up the rest. The caller holds the locks."""
    undone, workplace, wheels = Undone(), Workplace(environment), list(swaps_in(environment))
    ported = list(_ported(environment))
    progress.begin("Restoring", len(wheels) + len(ported))

    @contextmanager
    def counting(name: str) -> Iterator[list[int]]:
        counts: list[int] = []
        try:
            with naming(name):
                yield counts
        except Exception as error:
            undone.errors.append(error)
        if sum(counts):
            undone.restored[name] = undone.restored.get(name, 0) + sum(counts)
        progress.advance(1)

    if wheels:
        workplace.open()
        workplace.announce(wheels)
    for wheel in reversed(wheels):
        with counting(wheel) as counts:
            counts.append(_swap_back(environment, wheel, progress))
    for name, opened in ported:
        with counting(name) as counts:
            for transaction in opened():
                if aside := transaction.set_aside_if_outdated():
                    progress.say(reinstalled(name, aside))
                else:
                    counts.append(len(transaction.undo()))
    if not any(isinstance(error, OSError) for error in undone.errors):  # a refusal has touched nothing
        workplace.close()
    return undone


def _swap_back(environment: Environment, wheel: str, progress: Progress) -> int:
    if (folder := swaps_in(environment).get(wheel)) is None:
        return 0
    swap = swap_of(folder.parent, wheel)
    if aside := set_aside_if_reinstalled(swap):
        progress.say(reinstalled(wheel, aside))
        return 0
    return len(swap.undo())


def _ported(environment: Environment) -> Iterator[tuple[str, Callable[[], list[Transaction]]]]:
    """A record is read only when it is asked for, since it may be damaged."""
    packages = {package.state: package for package in (*environment.distributions(), *environment.packages())}
    for package in packages.values():
        if state_folders(package):
            yield package.name, partial(_transactions, package)
    homes = {site: site for site in environment.sites} | {environment.prefix / "conda-meta": environment.prefix}
    for home, root in homes.items():  # conda, for one, removes a package and leaves its backups
        for folder in sorted(set(home.glob(f"*{STATE_SUFFIX}/")) - packages.keys()):
            if not folder.name.endswith(SWAP_SUFFIX):
                yield folder.stem, partial(_orphan, root, folder)


def _transactions(package: Package) -> list[Transaction]:
    return Changes(package).transactions


def _orphan(root: Path, folder: Path) -> list[Transaction]:
    return [Transaction(root, folder)]
