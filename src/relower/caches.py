"""A folder for what is worth keeping between runs, also for a user who has no home."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(part: str) -> Path:
    """It exists, and can be written."""
    with suppress(OSError, RuntimeError):  # the second if the user has no home at all
        if (usual := user_cache_path("relower") / part).is_absolute():
            return _writable(usual)
    try:
        return _writable(_private_folder() / part)
    except OSError as error:
        raise OSError("there is no folder to keep relower's cache in; name one with XDG_CACHE_HOME") from error


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


@cache
def _private_folder() -> Path:
    """The cache holds code, so nobody else may have written there."""
    if sys.platform != "win32":
        lasting = Path(tempfile.gettempdir(), f"relower-cache-{os.geteuid()}")
        with suppress(FileExistsError):
            lasting.mkdir(0o700)
        status = lasting.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            return lasting
    passing = tempfile.mkdtemp(prefix="relower-cache-")
    atexit.register(shutil.rmtree, passing, ignore_errors=True)
    return Path(passing)
