"""Turn the paths that a user gives into files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from relower.containers.binary import read_binary
from relower.containers.conda import CondaPackage, is_conda_package
from relower.containers.kinds import BINARIES, Kind
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.containers.wheel import Wheel
from relower.containers.zip_members import list_members
from relower.errors import BadInput
from relower.jobs.names import is_state_folder, without_scratch
from relower.jobs.survey.gpu_files import GpuFile, found_file, kind_of

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Iterable[StrPath]


@dataclass(frozen=True)
class Input:
    path: Path
    place: Path  # where its output goes, under the output folder
    was_named: bool  # and not just found in a folder
    links: list[Path] = field(default_factory=list)  # the places of symbolic links to it in that folder

    @property
    def name(self) -> str:
        return str(self.path)

    def open(self, limits: Limits) -> Wheel | CondaPackage | GpuFile | None:
        """None for a file that was only found, and has no GPU code."""
        is_expected = self.was_named or self.path.suffix in (".whl", ".conda")
        kind = kind_of(self.path)
        if kind == Kind.ZIP:
            try:
                members = list_members(self.path, limits)
                return (CondaPackage if is_conda_package(members) else Wheel)(self.path, limits, members)
            except BadInput:  # jar, npz and pt files are zip files too
                if is_expected:
                    raise
                return None
        if is_expected:
            return GpuFile(self.name, read_binary(Span.of(self.path), limits))
        return found_file(self.name, Span.of(self.path), limits) if kind in BINARIES else None


def as_paths(given: Paths) -> list[Path]:
    return [Path(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def expand(path: Path, skip: Path | None = None) -> list[Input]:
    """A file, or the files in a folder. `skip` is the output folder, which may be inside it."""
    if path.is_dir():
        return _in_folder(path, skip.resolve() if skip else None)
    if path.is_file():
        return [Input(path, Path(path.name), was_named=True)]
    if path.exists():
        raise BadInput("not a regular file; save it as one first")
    raise BadInput("a link to a file that does not exist" if path.is_symlink() else "no such file or folder")


def _in_folder(root: Path, skip: Path | None) -> list[Input]:
    paths = list(_walk(root, skip))
    real = {path.resolve(): Input(path, path.relative_to(root), False) for path in paths if not path.is_symlink()}
    for link in filter(Path.is_symlink, paths):
        found = real.setdefault(link.resolve(), Input(link, link.relative_to(root), False))
        if found.path != link:
            found.links.append(link.relative_to(root))
    return list(real.values())


def _walk(root: Path, skip: Path | None) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=fail):  # follows no link to a folder
        wanted = (name for name in folders if not is_state_folder(name))
        folders[:] = sorted(name for name in wanted if Path(os.path.realpath(Path(folder, name))) != skip)
        yield from (path for name in without_scratch(names) if (path := Path(folder, name)).is_file())
