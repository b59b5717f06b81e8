from pathlib import Path

import pytest

from relower.jobs.porting import cache, translator
from tests.containers.samples import cubin, entry, fatbin, library, with_unknown_instruction
from tests.jobs.commands import in_empty_folder, port, run, save  # noqa: F401


def two_cubins():
    return library(fatbin(86), fatbin(entry(with_unknown_instruction(cubin(86, 2)), 86)))


@pytest.fixture(autouse=True)
def ported(monkeypatch, tmp_path):
    """Counts the cubins that were really ported, into a cache of the test's own."""
    loads, run_task = [], translator.run_task
    monkeypatch.setattr(translator, "run_task", lambda task, safe: loads.extend(task) or run_task(task, safe))
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "ports")
    monkeypatch.setenv("RELOWER_CACHE_MIB", "1")
    (tmp_path / "ports").mkdir()
    return loads


def entries():
    return sorted(Path("ports").iterdir())


def test_a_second_port_does_no_work_and_says_the_same(ported):
    first = port(two_cubins(), "--partial")
    assert port(two_cubins(), "--partial") == first
    assert len(ported) == 2


@pytest.mark.parametrize("other", [["--safe"], ["--to", "sm_90"], ["--no-cache"]])
def test_other_options_are_other_work(ported, other):
    port(library())
    port(library(), *other)
    assert len(ported) == 2


def test_another_relower_is_other_work(ported, monkeypatch):
    port(library())
    monkeypatch.setattr(cache, "_own_source", lambda: b"edited")
    port(library())
    assert len(ported) == 2


def test_no_cache_keeps_nothing():
    port(library(), "--no-cache")
    assert entries() == []


@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "swap"])
def test_a_damaged_entry_is_never_used(ported, damage):
    expected = port(two_cubins(), "--partial")
    contents = [path.read_bytes() for path in entries()]
    for path, own, other in zip(entries(), contents, reversed(contents), strict=True):
        flipped = own[:500] + bytes([own[500] ^ 1]) + own[501:]
        path.write_bytes({"flip": flipped, "cut": own[:-1], "empty": b"", "swap": other}[damage])
    assert port(two_cubins(), "--partial") == expected
    assert len(ported) == 4


def test_what_was_used_longest_ago_makes_room(ported):
    port(library())
    Path("ports", "old").write_bytes(bytes((1 << 20) - 100))
    port(two_cubins(), "--partial")  # which uses the first entry again
    assert len(entries()) == 2 == len(ported)
    assert not Path("ports", "old").exists()


def test_a_folder_that_cannot_be_used_is_no_fault():
    Path("ports").rmdir()
    Path("ports").touch()
    assert port(library())[0] == port(library(), "--no-cache")[0]


def test_a_size_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("RELOWER_CACHE_MIB", "2G")
    assert "RELOWER_CACHE_MIB" in run("port", save("k.so", library()), "--to", "sm_120", code=2).stderr
