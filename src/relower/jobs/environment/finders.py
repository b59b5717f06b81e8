"""One finder for each way in which installers list a package's files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from relower.containers.record import read_record


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    info: Path  # its .dist-info or .egg-info folder
    root: Path  # where the names of its files start
    lister: Callable[["Package"], list[str]]

    @property
    def record(self) -> Path:
        return self.info / "RECORD"

    @property
    def state(self) -> Path:
        """Where an in-place port keeps the originals."""
        return self.info.with_suffix(".relower")

    def files(self) -> list[str]:
        return self.lister(self)


def _from_wheel(name: str, version: str, info: Path) -> Package | None:
    """pip, uv and the like."""
    return Package(name, version, info, info.parent, _in_record) if (info / "RECORD").is_file() else None


def _in_record(package: Package) -> list[str]:
    names = [row[0] for row in read_record(package.record.read_bytes())]
    return list(dict.fromkeys(name for name in names if not name.startswith(f"{package.state.name}/")))


def _from_setuptools(name: str, version: str, info: Path) -> Package:
    """setup.py, and conda's packages that were built with it. They list at most their top folders."""
    return Package(name, version, info, info.parent, _under_top_level)


def _under_top_level(package: Package) -> list[str]:
    top_level, root = package.info / "top_level.txt", package.root
    tops = top_level.read_text("utf-8", "replace").split() if top_level.is_file() else []
    paths = [path for top in tops if top.isidentifier() for path in (*(root / top).rglob("*"), *root.glob(f"{top}.*"))]
    return sorted(path.relative_to(root).as_posix() for path in paths if path.is_file())


_FINDERS = (_from_wheel, _from_setuptools)  # the first that knows a package has it


def packages_in(folder: Path) -> Iterator[Package]:
    for metadata in (*sorted(folder.glob("*.dist-info/METADATA")), *sorted(folder.glob("*.egg-info/PKG-INFO"))):
        headers = BytesHeaderParser().parsebytes(metadata.read_bytes().partition(b"\n\n")[0])
        if headers["Name"]:
            known = str(headers["Name"]), str(headers.get("Version", "")), metadata.parent
            yield next(package for finder in _FINDERS if (package := finder(*known)))
