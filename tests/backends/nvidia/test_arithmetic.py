from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from relower.arch import SM90, SM120, TARGETS
from relower.backends.nvidia.compiler import NVIDIA, compile_kernel
from relower.containers.cubin import write_kernels
from tests.backends.connex.judges import read
from tests.backends.nvidia import random_programs
from tests.backends.nvidia.judges import as_bits, build, on_cpu, on_gpu, over_rows
from tests.targets import sampled

MACHINES = pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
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


@MACHINES
@pytest.mark.parametrize(("type", "size"), [("half", 2), ("float", 4), ("double", 8)])
def test_every_float_operation_takes_every_sign(machine, type, size):
    """Only some instructions are known to take a sign as a modifier, and building refuses an unknown form."""
    suffix, other = f"f{8 * size}", "fptrunc double {0} to half" if size == 8 else f"fpext {type} {{0}} to double"
    operations = [(type, f"fneg {type} %a"), (type, f"call {type} @llvm.fabs.{suffix}({type} %b)")]
    operations.append((type, f"fneg {type} %r3"))
    for a, b in (("%r2", "%r3"), ("%r3", "%r4"), ("%r4", "-2.5"), ("-2.5", "%r2")):
        operations += [(type, f"{op} {type} {a}, {b}") for op in ("fadd", "fsub", "fmul", "fdiv")]
        operations += [("i1", f"fcmp ule {type} {a}, {b}"), (other.split()[-1], other.format(a))]
        for name, count in {"minnum": 2, "maxnum": 2, "fma": 3, "sqrt": 1, "floor": 1, "round": 1}.items():
            arguments = ", ".join(f"{type} {each}" for each in (a, b, a)[:count])
            operations.append((type, f"call {type} @llvm.{name}.{suffix}({arguments})"))
    values = np.array([0.25, 0.5, -1, 2.5, -7.5, np.inf, np.nan], f"f{size}").view(f"u{size}").tolist()
    assert_agrees(machine, type, operations, list(product(values, repeat=2)))


@pytest.mark.parametrize(("type", "size"), [("half", 2), ("float", 4), ("double", 8)])
def test_float_classes(type, size):
    real = np.finfo(f"f{size}")
    edges = np.array([0, real.tiny, np.inf, np.nan], real.dtype).view(f"u{size}").tolist()
    near = [
        (each + step + sign) % (1 << 8 * size)
        for each in edges
        for step in (-1, 0, 1)
        for sign in (0, 128 << 8 * size - 8)
    ]
    masks = [*(1 << bit for bit in range(10)), 0, 0x108, 0x207]
    operations = [("i1", f"call i1 @llvm.is.fpclass.f{8 * size}({type} %a, i32 {mask})") for mask in masks]
    assert_agrees(SM120, type, operations, [(each, 0) for each in near])


@pytest.mark.parametrize("bits", [65, 128])
def test_integers_past_64_bits(bits):
    wide = f"i{bits}"
    lines = [f"%{v}.wide = sext i64 %{v} to {wide}\n%{v}.big = mul {wide} %{v}.wide, -77777777777777777" for v in "ab"]
    lines += [f"%count = and {wide} %b.wide, {63 if bits == 65 else 127}"]
    texts = [f"{op} {wide} %a.big, %b.big" for op in ("add", "sub", "mul", "xor")] + [f"udiv {wide} %a.big, 10"]
    texts += [f"{op} {wide} %a.big, %count" for op in ("shl", "lshr", "ashr")]
    lines += [f"%w{at} = {text}\n%h{at} = lshr {wide} %w{at}, {bits - 64}" for at, text in enumerate(texts)]
    operations = [("i64", f"trunc {wide} %{part}{at} to i64") for at in range(len(texts)) for part in "wh"]
    operations += [("i1", f"icmp {test} {wide} %a.big, %b.big") for test in random_programs.INTEGER_TESTS]
    *programs, rows = table("i64", operations, list(product(EDGES, [*EDGES[:8], *COUNTS, 64, 65])))
    kernel, loop = (each.replace("%r2 = ", "\n".join([*lines, "%r2 = "])) for each in programs)
    np.testing.assert_array_equal(on_gpu(build(kernel, SM120), rows), on_cpu(loop, rows))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    random_programs.check(seed)
