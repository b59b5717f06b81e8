"""Ported cubins, kept between runs under a digest of all that they depend on."""

import os
import pickle
import tempfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from relower.arch import Target
from relower.caches import cache_folder
from relower.errors import BadInput
from relower.jobs.porting.worker import Translation

_SIZE = "RELOWER_CACHE_MIB"
_DEFAULT_MIB = 2048
_CHECKSUM = sha256().digest_size


@cache
def _own_source() -> bytes:
    root, digest = Path(__file__).parents[2], sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.json")]):
        digest.update(sha256(path.relative_to(root).as_posix().encode() + path.read_bytes()).digest())
    return digest.digest()


class PortCache:
    """A port never fails for its sake: what cannot be read or written is ported again."""

    def __init__(self, *, safe: bool, wanted: bool) -> None:
        size = os.environ.get(_SIZE) or str(_DEFAULT_MIB)
        if not size.isdecimal():
            raise BadInput(f"{_SIZE} must be a whole number of MiB, and is {size!r}")
        self._most, self._safe, self._has_grown = (int(size) << 20) * wanted, safe, False

    def get(self, image: bytes, target: Target) -> Translation | None:
        with suppress(OSError):
            if self._most:
                path = self._path(image, target)
                content = path.read_bytes()
                if content[:_CHECKSUM] == _checksum(path, content[_CHECKSUM:]):
                    os.utime(path)
                    translation: Translation = pickle.loads(content[_CHECKSUM:])
                    return translation
        return None

    def put(self, image: bytes, target: Target, translation: Translation) -> None:
        with suppress(OSError):
            if self._most:
                path, content, self._has_grown = self._path(image, target), pickle.dumps(translation), True
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                    file.writelines([_checksum(path, content), content])
                os.replace(file.name, path)

    def trim(self) -> None:
        """Drop what was used longest ago, and with it what a killed run has left."""
        with suppress(OSError):
            entries = [(each.stat(), each) for each in os.scandir(_folder())] if self._has_grown else []
            size = 0
            for status, entry in sorted(entries, key=lambda each: -each[0].st_mtime_ns):
                if (size := size + status.st_size) > self._most:
                    os.unlink(entry)

    def _path(self, image: bytes, target: Target) -> Path:
        return _folder() / sha256(_own_source() + image + repr((target.sm, self._safe)).encode()).hexdigest()


def _folder() -> Path:
    return cache_folder("ports")


def _checksum(path: Path, content: bytes) -> bytes:
    return sha256(path.name.encode() + content).digest()
