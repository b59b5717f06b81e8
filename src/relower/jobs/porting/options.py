"""What the user asked of a port."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from relower.arch import Target
from relower.containers.limits import Limits
from relower.jobs.cards import targets_beside


@dataclass(frozen=True)
class Options:
    targets: tuple[Target, ...]
    partial: bool = False
    force: bool = False
    safe: bool = False
    only_target: bool = False
    overwrite: bool = False
    remove_signature: bool = False
    include: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    jobs: int | None = None
    executor: Executor | None = None
    keep_version: bool = False
    cache: bool = True
    hashes: bool = False  # whether the report has them
    to_all: bool = False  # beside `targets`, every one that a file's processor can meet

    def targets_for(self, processors: Collection[str]) -> list[Target]:
        wanted = {*self.targets, *(targets_beside(processors) if self.to_all else ())}
        return sorted(wanted, key=lambda target: target.sm)

    def includes(self, name: str) -> bool:
        """Whether a file inside a wheel, package or folder is wanted, by its path there or by its name."""
        forms = (name, name.rpartition("/")[2])
        return not self.include or any(fnmatchcase(form, pattern) for pattern in self.include for form in forms)
