"""sm_87 starts every function with the same instructions, and only exactly those are dropped."""

import pytest

from relower.arch import SM120
from relower.containers.cubin import read_cubin
from relower.errors import Reason
from relower.retarget import retarget
from relower.sass import prologue
from tests.containers.cubin.support import LINKED, kernels, linked
from tests.retarget.builds import findings
from tools import toolchain

BYTES = 16 * prologue.LENGTH


@pytest.mark.parametrize("toolkit", ["11.8", "12.9", "13.0"])
def test_each_toolkit_writes_it(toolkit):
    original = kernels("basic", 87, toolkit)
    ported = retarget(original, SM120)
    assert [each.refusal for each in ported.outcomes] == [None] * len(read_cubin(original).functions)
    assert findings(original, ported.cubin) == []


def test_linked_functions_have_it_too():
    original = linked(LINKED, 87)
    ported = retarget(original, SM120)
    assert [each.refusal for each in ported.outcomes if each.refusal] == []
    assert sum(not each.is_kernel for each in ported.outcomes) == 3
    assert findings(original, ported.cubin) == []


def test_an_empty_kernel_is_still_a_stub():
    (outcome,) = retarget(toolchain.cubin("__global__ void k() {}", 87), SM120).outcomes
    assert outcome.is_stub


def changed(offset, word):
    original = toolchain.cubin("__global__ void k(int* p) { *p = 1; }", 87)
    start = original.index(read_cubin(original).functions[0].code) + offset
    word = word(int.from_bytes(original[start : start + 16], "little"))
    return original[:start] + word.to_bytes(16, "little") + original[start + 16 :]


@pytest.mark.parametrize("offset", range(0, BYTES, 0x50))
def test_any_other_start_is_refused(offset):
    (outcome,) = retarget(changed(offset, lambda word: word ^ 1 << 16), SM120).outcomes
    assert outcome.refusal.reason is Reason.UNKNOWN_INSTRUCTION


def test_code_that_reads_its_mark_is_refused():
    move_from_ur2 = 0x000FE20008000F000000000200017C02
    (outcome,) = retarget(changed(BYTES, lambda _: move_from_ur2), SM120).outcomes
    assert outcome.refusal.reason is Reason.FACT_OF_SOURCE_CARD
