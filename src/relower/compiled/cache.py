"""Compiled loops on disk, under a name that cannot go stale.

Numba freezes imported constants and callees into a loop but watches only the loop's own file. So each module's loops
are cached under a digest of its source and of all the package's source that it imports.
"""

import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from relower.caches import cache_folder

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (relower[\w.]*) import (?:\(([^)]*)\)|(.*))", re.MULTILINE)


class _CheckedEntries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would load like any other, and might port a kernel wrongly."""

    def reduce(self, result: object) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(result))
        return zlib.crc32(content), content

    def rebuild(self, context: object, entry: tuple[int, bytes]) -> Any:
        checksum, content = entry
        if zlib.crc32(content) != checksum:
            raise ValueError("a damaged entry")
        return super().rebuild(context, pickle.loads(content))


class _ForgivingCache(caching.FunctionCache):  # type: ignore[misc]
    """What cannot be loaded is compiled again, and what cannot be saved is used all the same."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: object, context: object) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, result: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


def cache_for(loop: Callable[..., object]) -> Any:
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_directory(loop.__module__))
    try:
        return _ForgivingCache(loop)
    finally:
        numba.config.CACHE_DIR = theirs


def is_cached(module: str) -> bool:
    return any(_cache_directory(module).rglob("*.nbc"))


@cache
def _cache_directory(module: str) -> Path:
    digest = hashlib.sha256(f"{module} {_ROOT} {numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    pending, seen = [module], {module}
    while pending:
        source = _source(pending.pop())
        digest.update(source.encode())
        for package, listed, inline in _IMPORT.findall(source):
            imported = {package, *(f"{package}.{name}" for name in re.findall(r"\w+", listed + inline))}
            pending += sorted(imported - seen)
            seen |= imported
    return cache_folder(f"loops/{digest.hexdigest()[:16]}")


@cache
def _source(module: str) -> str:
    stem = _ROOT.joinpath(*module.split("."))
    return "".join(path.read_text("utf-8") for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.exists())
