from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from relower.backends.nvidia.compiler import NVIDIA, compile_kernel
from relower.containers.cubin import write_kernels
from relower.sass.targets import SM90, SM120, TARGETS
from tests.backends.connex.judges import read
from tests.backends.nvidia import random_programs
from tests.backends.nvidia.judges import as_bits, build, on_cpu, on_gpu, over_rows

MACHINES = pytest.mark.parametrize("machine", [SM120, SM90], ids=lambda machine: machine.name)
WITHOUT_FUNNEL = replace(NVIDIA, funnel_shift=False)
EDGES = [
    high << 32 | low
    for high, low in product([0, 1, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF], [0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
]
COUNTS = [0, 1, 31, 32, 33, 63]


def table(type, operations, pairs):
    """Programs, and their rows: `%a`, `%b`, and a column for each operation, which is given with its type."""
    lines = [f"%a = load {type}, ptr %row", "%at = getelementptr i64, ptr %row, i32 1", f"%b = load {type}, ptr %at"]
    for at, (result, text) in enumerate(operations, start=2):
        lines += [f"%r{at} = {text}", *as_bits(f"%r{at}", result), f"%p{at} = getelementptr i64, ptr %row, i32 {at}"]
        lines.append(f"store i64 %r{at}.bits, ptr %p{at}")
    body = "define void @body(ptr %row) {\n" + "\n".join(lines) + "\nret void\n}\n"
    rows = np.pad(np.array(pairs, np.uint64), ((0, 0), (0, len(operations))))
    return *over_rows(body, rows.shape[1]), rows


def assert_agrees(machine, type, operations, pairs):
    kernel, loop, rows = table(type, operations, pairs)
    np.testing.assert_array_equal(on_gpu(build(kernel, machine), rows), on_cpu(loop, rows))


@pytest.mark.parametrize("target", [NVIDIA, WITHOUT_FUNNEL], ids=["funnel", "no funnel"])
@pytest.mark.parametrize("machine", TARGETS, ids=lambda machine: machine.name)
def test_wide_shifts_and_compares_at_the_edges(machine, target):
    shifts = [("i64", f"{op} i64 %a, {count}") for op in ("shl", "lshr", "ashr") for count in ("%b", *COUNTS)]
    compares = [("i1", f"icmp {test} i64 %a, %b") for test in random_programs.INTEGER_TESTS]
    for operations, seconds in ((shifts, COUNTS), (compares, EDGES)):
        kernel, loop, rows = table("i64", operations, list(product([*EDGES, 0x923456789ABCDEF1], seconds)))
        cubin = write_kernels(machine.sm, [compile_kernel(read(kernel), machine, target=target)])
        np.testing.assert_array_equal(on_gpu(cubin, rows), on_cpu(loop, rows))


@MACHINES
@pytest.mark.parametrize("bits", [32, 64])
def test_integer_division(machine, bits):
    random = np.random.default_rng(bits)
    sized = random.integers(0, 1 << bits, (1500, 2), np.uint64) >> random.integers(0, bits, (1500, 2), np.uint64)
    edges = [1, 2, 3, (1 << bits - 1) - 1, 1 << bits - 1, (1 << bits - 1) + 1, (1 << bits) - 2, (1 << bits) - 1]
    overflow = (1 << bits - 1, (1 << bits) - 1)
    pairs = [(a, b) for a, b in [*sized.tolist(), *product([0, *edges], edges)] if b and (a, b) != overflow]
    ops = product(("udiv", "sdiv", "urem", "srem"), ("%b", 7, -10, 16))
    assert_agrees(machine, f"i{bits}", [(f"i{bits}", f"{op} i{bits} %a, {b}") for op, b in ops], pairs)


@MACHINES
@pytest.mark.parametrize(("type", "size"), [("half", 2), ("float", 4), ("double", 8)])
def test_division_and_roots_round_correctly(machine, type, size):
    random, real, bits = np.random.default_rng(size), np.finfo(f"f{size}"), f"u{size}"
    special = [0, 1, 2, 3, 1.5, 2 - real.eps, real.max, real.tiny, np.inf, np.nan]
    special = np.array([*special, *(real.smallest_subnormal * np.array([1, 3, 5]))], real.dtype)
    pairs = list(product(np.concatenate([special, -special]).view(bits).tolist(), repeat=2))
    pairs += random.integers(0, 1 << 8 * size, (1000, 2), np.uint64).tolist()
    # Quotients that are subnormal, and ordinary ones
    for scale in (real.tiny, 1):
        pairs += (random.uniform(0.1, 40, (700, 2)) * [scale, 1]).astype(real.dtype).view(bits).tolist()
    operations = [(type, f"fdiv {type} %a, %b"), (type, f"call {type} @llvm.sqrt.f{8 * size}({type} %a)")]
    assert_agrees(machine, type, operations, pairs)


@MACHINES
@pytest.mark.parametrize(("type", "size"), [("half", 2), ("float", 4), ("double", 8)])
def test_float_compares_and_extremes(machine, type, size):
    values = np.array([0, 1, -1, 2.5, np.inf, -np.inf, np.nan], f"f{size}").view(f"u{size}").tolist()
    operations = [("i1", f"fcmp {test} {type} %a, %b") for test in random_programs.FLOAT_TESTS]
    operations += [(type, f"call {type} @llvm.{op}num.f{8 * size}({type} %a, {type} %b)") for op in ("min", "max")]
    assert_agrees(machine, type, operations, list(product(values, repeat=2)))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    random_programs.check(seed)
