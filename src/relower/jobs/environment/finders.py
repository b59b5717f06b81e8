"""One finder for each way in which installers list a package's files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from enum import Enum, auto
from pathlib import Path

from packaging.utils import canonicalize_name

from relower.containers.record import read_record
from relower.errors import BadInput
from relower.jobs.environment.editables import is_editable, source_places
from relower.jobs.names import is_state_folder, without_scratch

STATE_SUFFIX = ".relower"  # of the folders in which originals are kept


class Origin(Enum):
    WHEEL = auto()
    SETUPTOOLS = auto()
    EDITABLE = auto()
    CONDA = auto()
    EXTENSION = auto()  # that torch built at run time
    LOOSE = auto()  # files that the user names


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    info: Path  # its .dist-info or .egg-info folder, its record in conda-meta, or an extension's folder
    root: Path  # where the names of its files start
    origin: Origin
    lister: Callable[["Package"], list[str]]

    @property
    def record(self) -> Path:
        return self.info / "RECORD"

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)

    @property
    def state(self) -> Path:
        """Where an in-place port keeps the originals."""
        return self.info.with_suffix(STATE_SUFFIX)

    def files(self) -> list[str]:
        return self.lister(self)

    def owns(self, name: str) -> bool:
        """Whether uninstalling it removes that file. The original of any other is kept beside the file."""
        return self.origin not in (Origin.EXTENSION, Origin.LOOSE) and not (
            self.origin == Origin.EDITABLE and os.path.isabs(name)
        )


def packages_in(folder: Path) -> Iterator[Package]:
    for metadata in (*sorted(folder.glob("*.dist-info/METADATA")), *sorted(folder.glob("*.egg-info/PKG-INFO"))):
        headers = BytesHeaderParser().parsebytes(metadata.read_bytes().partition(b"\n\n")[0])
        if headers["Name"]:
            known = str(headers["Name"]), str(headers.get("Version", "")), metadata.parent, folder
            if not (metadata.parent / "RECORD").is_file():
                yield Package(*known, Origin.SETUPTOOLS, _under_top_level)
            elif is_editable(metadata.parent):
                yield Package(*known, Origin.EDITABLE, _with_source_tree)
            else:
                yield Package(*known, Origin.WHEEL, _in_record)


def _in_record(package: Package) -> list[str]:
    """pip, uv and the like."""
    names = [row[0] for row in read_record(package.record.read_bytes())]
    return list(dict.fromkeys(name for name in names if not name.startswith(f"{package.state.name}/")))


def _with_source_tree(package: Package) -> list[str]:
    listed = _in_record(package)
    places = source_places(package.info, [package.root / name for name in listed])
    return list(dict.fromkeys([*listed, *(str(path) for place in places for path in files_under(place))]))


def _under_top_level(package: Package) -> list[str]:
    """setup.py lists at most a package's top folders."""
    top_level, root = package.info / "top_level.txt", package.root
    tops = top_level.read_text("utf-8", "replace").split() if top_level.is_file() else []
    places = [place for top in tops if top.isidentifier() for place in (root / top, *root.glob(f"{top}.*"))]
    return sorted(path.relative_to(root).as_posix() for place in places for path in files_under(place))


def torch_extensions(python: tuple[int, int]) -> Iterator[Package]:
    """What `torch.utils.cpp_extension.load` has built for this Python."""
    if named := os.environ.get("TORCH_EXTENSIONS_DIR"):
        roots = [Path(named).absolute()]
    else:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "torch_extensions")
        roots = sorted(cache.glob(f"py{python[0]}{python[1]}_*"))
    for folder in (folder for root in roots for folder in sorted(root.glob("*/"))):
        if (folder / "build.ninja").is_file():
            yield Package(str(folder), "(built by torch)", folder, folder, Origin.EXTENSION, _built_libraries)


def _built_libraries(package: Package) -> list[str]:
    return sorted(path.name for path in package.root.iterdir() if path.suffix in (".so", ".pyd"))


def loose_files(path: Path) -> Package:
    """A file, or those in a folder. A link that is named stands for its file."""
    if not path.exists():
        raise BadInput("no such file or folder")
    real = path.resolve()
    root = real if real.is_dir() else real.parent
    names = [file.relative_to(root).as_posix() for file in files_under(real)]
    return Package(str(path), "", real, root, Origin.LOOSE, lambda _: names)


def files_under(place: Path) -> Iterator[Path]:
    """A file itself, or those in a folder, without hidden folders, environments and relower's backups."""
    if place.is_file():
        yield place
    for folder, folders, names in os.walk(place) if not is_state_folder(place.name) else ():
        wanted = (name for name in folders if not name.startswith(".") and not is_state_folder(name))
        folders[:] = sorted(name for name in wanted if not Path(folder, name, "pyvenv.cfg").exists())
        yield from (path for name in without_scratch(names) if (path := Path(folder, name)).is_file())
