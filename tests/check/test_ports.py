"""Real ports pass, and planted faults do not."""

from functools import cache

import pytest

from relower.arch import SM90, SM100, SM103, SM120
from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from tests.targets import SAMPLED
from tools import mutants, native_code, toolchain


@pytest.mark.parametrize("safe", [False, True], ids=["tuned", "safe"])
@pytest.mark.parametrize("target", [SM90, SM120, *SAMPLED], ids=lambda target: target.name)
def test_ports_pass(target, safe):
    verdicts = [
        verdict
        for blob in (*native_code.kernels(86), *native_code.images("cpm-kernels", 86))
        for verdict in check_cubin(
            read_cubin(retarget(blob, target, safe=safe).cubin), read_cubin(blob), known_forms=True
        )
    ]
    assert [(each.name, each.findings) for each in verdicts if each.findings] == []
    assert sum(not each.traps for each in verdicts) > 140


@cache
def subjects(target=SM120):
    modes = (False, True) if target is SM120 else (False,)
    blobs = native_code.kernels(86)
    return [each for blob in blobs for safe in modes for each in mutants.subjects(blob, target, safe=safe)]


# The others need code that only sm_80 or a large library has, or may change nothing.
LEFT_TO_THE_BENCHMARK = (
    "unchanged word: HFMA2.MMA",
    "dropped insertion: spill or reload",
    "one flipped bit",
    "stall below its floor: CREDUX",
)
ONLY_ON_SM100 = ("unchanged word: REDUX.MIN or MAX", "stall below its floor: fp64")


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        *(
            (each, SM100 if each in ONLY_ON_SM100 else SM120)
            for each in mutants.KINDS
            if each not in LEFT_TO_THE_BENCHMARK
        ),
        ("dropped scoreboard of fp64 or IMMA", SM103),
        ("stall below its floor: HMMA", SM103),
        ("stall below its floor: arithmetic", SM100),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_planted_faults_are_caught(kind, target):
    planted = mutants.sample(kind, subjects(target), 4)
    assert planted
    for each in planted:
        verdicts = check_cubin(each.cubin(), each.subject.source, known_forms=True)
        assert [number for number, verdict in enumerate(verdicts) if verdict.findings] == [each.subject.number], each


def test_a_fault_is_found_in_a_later_batch(monkeypatch):
    monkeypatch.setattr("relower.containers.cubin.batches.BATCH_BYTES", 1)
    (planted,) = mutants.sample("wrong constant", [each for each in subjects() if each.number > 1], 1)
    verdicts = check_cubin(planted.cubin(), planted.subject.source, known_forms=True)
    assert [number for number, verdict in enumerate(verdicts) if verdict.findings] == [planted.subject.number]


def test_changed_module_data_is_found():
    source = "__constant__ int table[2] = {0x12345678, 7}; __global__ void k(int* a) { *a = table[*a]; }"
    original = toolchain.cubin(source, 86)
    ported = retarget(original, SM120).cubin.replace(bytes.fromhex("78563412"), bytes(4))
    (verdict,) = check_cubin(read_cubin(ported), read_cubin(original), known_forms=True)
    assert [(each.code, each.detail) for each in verdict.findings] == [
        ("WrongInterface", "the data in .nv.constant3 differs")
    ]
