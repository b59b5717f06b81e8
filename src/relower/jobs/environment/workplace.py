"""The folder that marks a change to a whole environment as unfinished, and holds its downloads."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from relower.jobs.environment.packages import Environment
from relower.jobs.outputs import sync_folder, whole_file
from relower.jobs.ownership import make_folders

if sys.platform != "win32":
    import fcntl


class Workplace:
    def __init__(self, environment: Environment) -> None:
        self.folder = environment.site / ".relower-unfinished"
        self._list = self.folder / "swapping"

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    @property
    def swapping(self) -> list[str]:
        """The wheels that may be swapped only in part. They work only together, so all of them go back."""
        return self._list.read_text("utf-8", "replace").split() if self._list.exists() else []

    def open(self) -> None:
        make_folders(self.folder)

    def announce(self, wheels: Iterable[str]) -> None:
        with whole_file(self._list) as file:
            file.write("\n".join(wheels).encode())
        sync_folder(self.folder)
        sync_folder(self.folder.parent)

    @contextmanager
    def held(self) -> Iterator[tuple[int, ...]]:
        """Yields the descriptors that a child must inherit. If it outlives a killed relower, the next one waits."""
        if sys.platform == "win32":
            yield ()
            return
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # some file systems lock nothing
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield (descriptor,)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        if self.exists:
            self._list.unlink(missing_ok=True)
            with self.held():
                shutil.rmtree(self.folder)
