"""The helpers of compiled loops. The checks run on every port, so they must be quick to compile too."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numba.extending import register_jitable

from relower.compiled import Loop

# A helper is compiled once for each width of its arguments, so they are all widened.
wide = cast(Callable[[object], int], np.int64)
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True, "forceinline": True}


def inner(helper: Loop) -> Loop:
    """Compile `helper` only as part of its callers, with no entry from Python and no counting of references."""
    return cast(Loop, register_jitable(**_OPTIONS)(helper))
