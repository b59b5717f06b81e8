"""NVIDIA's compilers that packages carry and call at run time. One that is older than a card cannot compile for it."""

import mmap
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

_NAMES = {
    "NVRTC": re.compile(r"libnvrtc(-[0-9a-f]+)?\.so[.\d]*|nvrtc64_[\d_]+\.dll"),
    "nvJitLink": re.compile(r"libnvJitLink(-[0-9a-f]+)?\.so[.\d]*|nvJitLink_[\d_]+\.dll"),
    "ptxas": re.compile(r"ptxas(-\w+)?(\.exe)?"),
}
_ANY = re.compile("|".join(pattern.pattern for pattern in _NAMES.values()))
_BANNER = re.compile(rb"release (\d{1,2}\.\d{1,2}), V\d")  # which `--version` prints


def compilers_among(root: Path, names: Iterable[str]) -> dict[str, Version]:
    """The newest release of each, by its CUDA. None is started."""
    found: dict[str, Version] = {}
    for path in (root / name for name in names if _ANY.fullmatch(name.rpartition("/")[2])):
        if path.is_file() and path.stat().st_size and (release := _release(path)):
            kind = next(kind for kind, pattern in _NAMES.items() if pattern.fullmatch(path.name))
            found[kind] = max(release, found.get(kind, release))
    return found


def _release(path: Path) -> Version | None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        banner = _BANNER.search(content)
        return Version(banner[1].decode()) if banner else None
