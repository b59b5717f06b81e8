"""The C library of the machine that relower runs on."""

import ctypes
import ctypes.util
from functools import cache


@cache
def c_library() -> ctypes.CDLL:
    """Its mathematics, and through that the rest."""
    return ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")
