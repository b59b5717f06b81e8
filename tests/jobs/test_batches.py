"""Cubins that are ported together come out as each would alone."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from relower.arch import SM90, SM100, SM120, SM121
from relower.check import check_cubin, check_ports
from relower.containers.cubin import batches, read_cubin
from relower.errors import Refused
from relower.jobs.checked import checked_port, checked_ports
from relower.jobs.porting import translator
from relower.retarget import retarget
from tests.containers.samples import cubin, with_unknown_instruction
from tests.jobs.commands import in_empty_folder, run, save  # noqa: F401
from tools import mutants, native_code

TARGETS = (SM120, SM121, SM90)


def alone(blob, target):
    try:
        return checked_port(blob, target, safe=False).cubin
    except Refused as refusal:
        return str(refusal)


@pytest.mark.parametrize("size", [1, 20_000, 1 << 30])
def test_the_size_of_a_batch_changes_no_byte(monkeypatch, size):
    blobs = [
        *native_code.kernels(86)[::2],
        with_unknown_instruction(cubin(86, 2)),
        cubin(75),
        *native_code.kernels(80)[:3],
    ]
    expected = [[alone(blob, target) for target in TARGETS] for blob in blobs]
    monkeypatch.setattr(batches, "BATCH_BYTES", size)
    results = checked_ports(blobs, TARGETS, safe=False)
    assert [[str(each) if isinstance(each, Refused) else each.cubin for each in row] for row in results] == expected


@pytest.mark.parametrize("kind", ["wrong constant", "stall below its floor: arithmetic"])
def test_a_fault_is_found_among_sound_ports_of_the_same_source(kind):
    blobs = native_code.kernels(86)[:4]
    (planted,) = mutants.sample(kind, [each for blob in blobs for each in mutants.subjects(blob, safe=False)], 1)
    source, faulty = planted.subject.source, planted.cubin()
    others = [read_cubin(blob) for blob in blobs]
    sources = [*others, source, source, source]
    ports = [read_cubin(retarget(each, SM120).cubin) for each in (*others, source)] + [replace(faulty, sm=121), faulty]
    verdicts = check_ports(ports, sources)
    assert [any(each.findings for each in row) for row in verdicts] == [False] * 5 + [True] * 2
    assert verdicts[-1] == check_cubin(faulty, source, known_forms=True)


def test_a_folder_shares_tasks_and_a_damaged_cubin_spoils_no_other(monkeypatch):
    tasks, run_task = [], translator.run_task
    monkeypatch.setattr(translator, "run_task", lambda task, safe: tasks.append(task) or run_task(task, safe))
    blobs = [cubin(86, 2) + bytes(padding) for padding in range(40)]
    for number, blob in enumerate(blobs):
        save(f"in/{number}.cubin", blob)
    save("in/damaged.cubin", blobs[0].replace(b"\x04\x37\x04\x00", b"\x09\x37\x04\x00"))
    assert "damaged.cubin" in run("port", "in", "--to", "120", "--jobs", "1", "--no-cache", code=2).stderr
    assert len(tasks) < 12
    written = [Path(f"relowered/{number}.sm_120.cubin").read_bytes() for number in range(len(blobs))]
    assert written == [alone(blob, SM120) for blob in blobs]


def test_each_loop_is_compiled_once_for_all_targets():
    checked_ports(native_code.kernels(86), (SM120, SM100, SM90), safe=False)
    modules = [module for name, module in list(sys.modules.items()) if re.fullmatch(r"relower\..*_loops", name)]
    loops = [each.dispatcher for module in modules for each in vars(module).values() if hasattr(each, "dispatcher")]
    assert sum(bool(each.signatures) for each in loops) > 20
    assert [each.py_func.__name__ for each in loops if len(each.signatures) > 1] == []
