"""Write files so that each appears whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def nearest_folder(path: Path) -> Path:
    """`path` or the closest of its parents that exists: scratch files go there, on the output's disk."""
    return next(folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder))


def require_room(path: Path, size: int) -> None:
    """Fail now, not after minutes of work, if `size` bytes cannot be written under `path`."""
    folder = nearest_folder(path)
    with blaming(folder):
        tempfile.TemporaryFile(dir=folder).close()
    if (free := shutil.disk_usage(folder).free) < size:
        raise OSError(errno.ENOSPC, f"about {size:,} bytes are needed, and {free:,} are free", str(folder))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Errors of writing name no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def synced(path: Path) -> Iterator[IO[bytes]]:
    """A new file that is on the disk when the block ends."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def whole_file(path: Path, like: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that replaces `path` by a rename when the block ends, with the permissions of `like`."""
    missing = [folder for folder in path.absolute().parents if not folder.exists()]
    staged = path.with_name(f".relower-{secrets.token_hex(8)}.tmp")
    try:
        with blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with synced(staged) as file:
                yield file
            if like:
                shutil.copymode(like, staged)
            staged.replace(path)
    except BaseException:
        with suppress(OSError):
            staged.unlink()
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
        raise
