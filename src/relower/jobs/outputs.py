"""The gate that every output and report passes. A file appears whole or not at all; a stream is written through."""

import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from relower.containers.span import SCRATCH_PREFIX, SCRATCH_SUFFIX
from relower.errors import BadInput
from relower.interrupts import raise_if_interrupted
from relower.jobs.ownership import take_mode, take_place

if sys.platform != "win32":
    import fcntl

_UNFINISHED = f"{SCRATCH_PREFIX}{{}}{SCRATCH_SUFFIX}"
_MOST_LINKS = 40  # as Linux follows


class Outputs:
    """Those of one command. Each is claimed before the work, and later written with `whole_file`."""

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self._inputs = set(map(_identity, inputs)) - {None}
        self._claimed: set[Path] = set()
        self._swept: set[Path] = set()

    def is_input(self, path: Path) -> bool:
        return _identity(path) in self._inputs

    def claim(self, path: Path | None, size: int = 0, *, overwrite: bool = True) -> None:
        """Fails unless `size` bytes can go to `path` without harm to an input or another output."""
        if path is None:
            return
        if self.is_input(path):
            raise BadInput(f"{path} is an input, and would be overwritten; name another output")
        if is_stream(path):
            return
        place = _followed(path)
        if place in self._claimed or not self._claimed.isdisjoint(place.parents):
            raise BadInput(f"{path} is another output's place too; give each its own")
        if path.is_dir():
            raise BadInput(f"{path} is a directory: name a file")
        if os.path.lexists(path) and not overwrite:
            raise BadInput(f"{path} exists; remove it, pass --overwrite, or choose another folder with -o")
        if not (folder := nearest_folder(path.parent)).is_dir():
            raise BadInput(f"{folder}: the output must be in a folder, and this is a file")
        if place.parent not in self._swept:
            self._swept.add(place.parent)
            clear_unfinished(place.parent)
        require_room(place.parent if path.is_symlink() else path.parent, size)
        self._claimed.add(place)

    def release(self, path: Path) -> None:
        """For one that was not written after all."""
        self._claimed.discard(_followed(path))


def claim_outputs(*outputs: Path | None, inputs: Iterable[Path] = ()) -> None:
    """For a command that knows all its outputs at the start."""
    gate = Outputs(inputs)
    for output in outputs:
        gate.claim(output)


def is_stream(path: Path) -> bool:
    """A FIFO, a device, or one of this process's open files, as /dev/stdout is."""
    return descriptor_of(path) is not None or (path.exists() and not (path.is_file() or path.is_dir()))


def descriptor_of(path: Path) -> int | None:
    """It may be a regular file that the shell opened, whose earlier content a rename would lose."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / os.readlink(path)
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def nearest_folder(path: Path) -> Path:
    """`path` or the closest of its parents that exists: scratch files go there, on the output's disk."""
    return next(folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder))


def require_room(path: Path, size: int) -> None:
    """Fail now, not after minutes of work, if `size` bytes cannot be written under `path`."""
    folder = nearest_folder(path)
    with blaming(folder):
        if not os.access(folder, os.W_OK | os.X_OK):
            tempfile.TemporaryFile(dir=folder).close()  # for the cause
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


def sync_folder(folder: Path) -> None:
    """Its new names then outlast a power cut."""
    if sys.platform != "win32":
        with blaming(folder), _opened(folder, os.O_RDONLY) as descriptor:
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # some file systems have no such call
                    raise


@contextmanager
def whole_file(path: Path, like: Path | None = None) -> Iterator[IO[bytes]]:
    """What the block writes reaches `path` when it ends. A link stays, and what it leads to is written.

    The file keeps the owner and the permissions of the one that it replaces, unless it takes the permissions of `like`.
    """
    with blaming(path), _through(path) if is_stream(path) else _renamed(_followed(path), like) as file:
        yield file
        if not isinstance(sys.exception(), KeyboardInterrupt):  # else it tells what was done before Ctrl-C
            raise_if_interrupted()


def clear_unfinished(folder: Path) -> None:
    """Remove what killed runs were writing. A live run holds its file locked, or on Windows open."""
    for path in folder.glob(_UNFINISHED.format("*")):
        with suppress(OSError):
            if sys.platform == "win32":
                path.unlink()
            else:
                with _opened(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK) as descriptor:
                    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


@contextmanager
def _through(path: Path) -> Iterator[IO[bytes]]:
    """By way of a scratch file: a zip is written with seeks, and a failed output should send nothing."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        descriptor = descriptor_of(path)
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            shutil.copyfileobj(file, stream)


@contextmanager
def _renamed(path: Path, like: Path | None) -> Iterator[IO[bytes]]:
    missing = [folder for folder in path.parents if not folder.exists()]
    staged = path.with_name(_UNFINISHED.format(secrets.token_hex(8)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _held(staged):
            with staged.open("wb") as file:
                if path.exists():
                    take_place(staged, path)  # before it has content that others must not read
                yield file
                file.flush()
                os.fsync(file.fileno())
            if like:
                take_mode(staged, like)
            staged.replace(path)
    except BaseException:
        with suppress(OSError):
            staged.unlink()
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
        raise


@contextmanager
def _held(staged: Path) -> Iterator[None]:
    """Make it, and keep `clear_unfinished` off it."""
    if sys.platform == "win32":
        yield
        return
    while True:
        with _opened(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            with suppress(OSError):  # where nothing can be locked, nothing is cleared either
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if staged.exists():  # else it was cleared before it was locked
                yield
                return


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> tuple[int, int] | None:
    """Of a regular file: a terminal may be both read and written."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
