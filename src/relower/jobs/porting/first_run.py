"""Compile the loops on two cores the first time: those of the equivalence check take as long as all the others."""

import gc
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace

import numpy as np

from relower.arch import TARGETS, Target
from relower.check import check_cubin
from relower.check.equivalence import value_loops
from relower.check.equivalence.differences import find_differences
from relower.check.machines import MACHINES
from relower.check.program import Program
from relower.compiled.cache import is_cached
from relower.containers.cubin import read_cubin
from relower.containers.fatbin import Packed
from relower.errors import RelowerError
from relower.retarget import retarget


def compile_loops(sample: Packed, target: Target) -> None:
    """Leave them in the cache. What is wrong with the sample is said when it is ported."""
    if is_cached(value_loops.__name__):
        return
    with suppress(RelowerError), tempfile.TemporaryFile() as file:
        file.write(blob := sample.unpack())
        file.seek(0)
        with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=file, stderr=subprocess.DEVNULL) as other:
            try:
                check_cubin(read_cubin(retarget(blob, target).cubin), known_forms=False)
                other.wait()
            finally:
                other.kill()


if __name__ == "__main__":
    gc.disable()  # Numba makes millions of objects, and this process is short-lived
    program = replace(Program.of(read_cubin(sys.stdin.buffer.read())), machine=MACHINES[TARGETS[0].sm])
    find_differences(program, program, np.empty(0, np.int64))  # of no function, which is enough for Numba
    os._exit(0)  # the port is waiting, so they are not taken apart either
