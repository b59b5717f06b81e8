"""Our sm_90 port of a wheel's kernel gives the same bytes as the wheel's own sm_90 code, and as its sm_86 code.

CI runs those of autoawq-kernels. `make twins` runs them all, and downloads the other two wheels.
"""

import os
import re
from contextlib import suppress
from functools import cache

import pytest

from relower.arch import SM90
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.twin_cases import AWQ, TWINS
from tools.native_code import linked_kernels

CHOSEN = [name for name, twin in TWINS.items() if twin.wheel == AWQ or os.environ.get("RELOWER_ALL_TWINS")]


@cache
def ported(image):
    result = retarget(image, SM90)
    assert not any(outcome.refusal for outcome in result.outcomes)
    return result.cubin


@pytest.mark.parametrize("name", CHOSEN)
def test_port_and_native_code_agree(name):
    wheel, pattern, launch = TWINS[name]
    kernel = min(each for each in linked_kernels(wheel, 86) if re.search(pattern, each))
    original, native = (linked_kernels(wheel, sm)[kernel] for sm in (86, 90))
    records = []
    for seed, image in enumerate((native, ported(original), original)):
        bench = Bench(Emulator(seed, patience=2_000_000), image, kernel)
        launch(bench)
        records.append(bench.record)
    assert records[1] == records[0]
    assert records[2] == records[0]

    idle = Bench(Idle(), native, kernel)
    with suppress(AssertionError):  # of a case that knows its answer
        launch(idle)
    assert idle.record != records[0]


class Idle(Emulator):
    """Shows what the buffers hold if the kernel writes nothing."""

    def launch(self, *arguments, **options):
        return 0.0
