"""Where ptxas always does a thing one way, or compiles in a fact of the card, the port follows or refuses."""

import re
from pathlib import Path

import pytest

from relower.arch import SM90, SM120
from relower.containers.cubin import read_cubin
from relower.errors import Reason
from relower.retarget import retarget
from relower.retarget.rules import RULES
from tests.retarget.builds import TARGETS, findings
from tools import meaning, nvdisasm, toolchain

each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def source(name):
    return Path(__file__).with_name(f"{name}.cu").read_text()


def instructions(image, sm):
    words = [word for function in read_cubin(image).functions for word in meaning.words_of(function.code)]
    return list(zip(words, nvdisasm.texts(words, sm), strict=True))


@pytest.mark.parametrize(("sm", "target"), [(86, SM90), (89, SM90), (80, SM120)])
def test_a_count_of_warps_that_is_not_the_targets_is_refused(sm, target, monkeypatch):
    original = toolchain.cubin(source("nwarpid"), sm)
    assert retarget(original, target).outcomes[0].refusal.reason is Reason.FACT_OF_SOURCE_CARD
    monkeypatch.setattr("relower.retarget.lowering.RULES", [each for each in RULES if each.name != "number of warp"])
    assert [each.code for _, each in findings(original, retarget(original, target).cubin)] == ["FactOfSourceCard"]


@pytest.mark.parametrize(("sm", "target"), [(80, SM90), (86, SM120)])
def test_cards_with_as_many_warps_are_ported(sm, target):
    original = toolchain.cubin(source("nwarpid"), sm)
    ported = retarget(original, target)
    assert not ported.outcomes[0].refusal
    assert findings(original, ported.cubin) == []


@each_target
@pytest.mark.parametrize("safe", [False, True])
def test_barriers_and_joins_keep_bit_109(target, safe):
    original = toolchain.cubin(source("bit109"), 86)
    ported = retarget(original, target, safe=safe).cubin
    assert findings(original, ported) == []
    for image in (ported, toolchain.cubin(source("bit109"), target.sm)):
        bits = [word >> 109 & 1 for word, text in instructions(image, target.sm) if re.match("BAR|BSYNC", text)]
        assert len(bits) >= 3
        assert all(bits)


SHUFFLE = """
__device__ __noinline__ int sum(int x) { return x > 9 ? x + __shfl_xor_sync(~0u, x, 1) : x; }
extern "C" __global__ void k(int* o) { for (int i = threadIdx.x; i < o[0]; i += 32) o[i + 1] = sum(o[i + 1]); }
"""


@each_target
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_branch_on_all_lanes_reads_a_filled_register(target, is_linked):
    original = toolchain.cubin(SHUFFLE, 86)
    if is_linked:
        relocatable = toolchain.assemble(toolchain.ptx(SHUFFLE, 86, "-rdc=true"), 86, "--compile-only")
        original = toolchain.run_on(toolchain.BIN / "nvlink", relocatable, ".cubin", "-arch=sm_86")
    assert any("~URZ" in text for _, text in instructions(original, 86))
    ported = retarget(original, target).cubin
    assert findings(original, ported) == []
    texts = [text for _, text in instructions(ported, target.sm)]
    branches = [at for at, text in enumerate(texts) if re.search(r"BRA\.(DIV|CONV)", text)]
    assert branches
    assert all(texts[at - 1] == f"UMOV {re.search('UR[0-9]+', texts[at])[0]}, 0xffffffff" for at in branches)


@each_target
def test_constants_cross_printf_only_in_registers_that_ptxas_trusts(target):
    parameters = [f"p{number}" for number in range(16)]
    text = f"""#include <cstdio>
    extern "C" __global__ void k(float* o, {", ".join("float " + each for each in parameters)}) {{
      float x = o[threadIdx.x]; printf("%f", x); {"".join(f"x = x * x + {each}; " for each in parameters)} *o = x; }}"""
    original = toolchain.cubin(text, 86)
    ported = retarget(original, target).cubin
    assert findings(original, ported) == []
    before, after = (
        {int(number) for _, text in instructions(*image) for number in re.findall(r"UR(\d+)", text)}
        for image in ((original, 86), (ported, target.sm))
    )
    assert after - before - {4, 5} <= {36, 37, 38, 39}
    assert after & {36, 37, 38, 39}
