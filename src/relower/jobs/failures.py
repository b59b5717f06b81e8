"""Any failure as one line."""

import os
import traceback
from concurrent.futures import BrokenExecutor
from pathlib import Path

from relower.errors import RelowerError
from relower.interrupts import raise_if_interrupted


def one_line(error: Exception) -> str:
    raise_if_interrupted()  # a library may have turned Ctrl-C into this error
    if isinstance(error, RelowerError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, BrokenExecutor):
        return "a worker process was killed, perhaps for lack of memory: try --jobs 1"
    if os.environ.get("RELOWER_TRACEBACK"):
        raise error
    places = [f" at {Path(each.filename).name}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)]
    cause = f"{type(error).__name__}{''.join(places[-1:])}: {str(error).strip().partition(chr(10))[0]}"
    return f"a fault in relower itself ({cause}); please report it, with what RELOWER_TRACEBACK=1 prints"
