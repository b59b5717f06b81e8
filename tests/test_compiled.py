"""Compiled loops do what Python does with the same source."""

import os
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

from relower.compiled import apart, blank_table, compiled, inner, local, lowest_bit, put, union, vector
from tests.containers.samples import cubin
from tests.jobs.commands import PROGRAM


class Both(NamedTuple):
    narrow: object
    wide: object


class Tally:
    total: int
    least: int


@apart
def mixed(row, at):
    return row[0] * 3 - row[at % len(row)] // 2 + (row[1] < 0)


@compiled
def widen(arrays, flags):
    for at in range(len(arrays.narrow)):
        arrays.wide[at] = mixed(arrays.narrow[at], at)
        flags[at] = arrays.narrow[at, 2] & 256
        arrays.narrow[at, 2] = -at


@inner
def count(tally, number):
    tally.total, tally.least = tally.total + number, min(tally.least, number)


@compiled
def by_lowest_bit(numbers, tallies):
    seen = local(64)
    for at in range(len(numbers)):
        seen[lowest_bit(numbers[at])] += 1
        count(tallies[lowest_bit(numbers[at])], numbers[at])
    return seen[0]


@compiled
def fetch(rows, row, column):
    return rows[row, column]


@compiled
def in_vectors(rows, shifts, numbers, unions):
    for at in range(len(rows)):
        row, shift = vector(rows[at]), vector(shifts[at])
        put(rows[at], row << shift >> 3 ^ numbers[at] | (shift == 7) & row >> shift)
        unions[at] = union(row & shift << 27)


@pytest.mark.parametrize("width", [1, 5, 24])
def test_vectors_compute_as_numpy_does_in_32_bits(width):
    chance = np.random.default_rng(2)
    rows, shifts = (chance.integers(*span, (200, width), np.int32) for span in ((-1 << 31, 1 << 31), (0, 32)))
    numbers, unions, old = chance.integers(-1 << 40, 1 << 40, 200), np.zeros(200, np.int64), rows.copy()
    in_vectors(rows, shifts, numbers, unions)
    assert (rows == old << shifts >> 3 ^ numbers.astype(np.int32)[:, None] | (shifts == 7) * (old >> shifts)).all()
    assert (unions == np.bitwise_or.reduce(old & shifts << 27, axis=1).view(np.uint32)).all()


@pytest.mark.parametrize(("kind", "width"), [(np.int16, 3), (np.uint16, 3), (np.int32, 5), (np.uint32, 5)])
def test_numbers_are_loaded_whole_and_stored_cut(kind, width):
    narrow = np.random.default_rng(1).integers(0, 1 << 32, (50, width)).astype(kind)
    expected, flags = Both(narrow.astype(np.int64), np.zeros(50, np.int64)), np.zeros((2, 50), np.bool_)
    widen.__wrapped__(expected, flags[0])
    widen(actual := Both(narrow, np.zeros(50, np.int64)), flags[1])
    assert actual.wide.tolist() == expected.wide.tolist()
    assert flags[1].tobytes() == flags[0].tobytes()
    assert narrow.tolist() == expected.narrow.astype(kind).tolist()


def test_records_and_locals_start_as_zeros_in_each_call():
    for _ in range(2):
        tallies = blank_table(Tally, 64)
        assert by_lowest_bit(np.array([3, -5, 12, -4, -1 << 63]), tallies) == 2
        assert tallies[[0, 1, 2, 63]].tolist() == [(-2, -5), (0, 0), (8, -4), (-1 << 63, -1 << 63)]


@pytest.mark.parametrize("place", [(2, 0), (0, 3), (-1, 0), (1, -1)])
def test_the_tests_notice_an_index_outside_any_axis(place):
    rows = np.arange(6).reshape(2, 3)
    assert fetch(rows, 1, 2) == 5
    with pytest.raises(IndexError):
        fetch(rows, *place)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(TypeError, match="gaps"):
        fetch(np.arange(12).reshape(4, 3)[::2], 1, 2)


def test_numba_switched_off_is_said_in_one_line(tmp_path):
    (tmp_path / "k.cubin").write_bytes(cubin(86))
    command, environment = [*PROGRAM, "port", "k.cubin", "--to", "120", "--no-cache"], {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 3
    assert "unset NUMBA_DISABLE_JIT" in line
