"""Every computing intrinsic of NVVM's, beside the same IR built by LLVM's NVPTX back end and ptxas."""

from itertools import product

import numpy as np
import pytest

from relower.arch import SM90, SM120
from tests.backends.nvidia.judges import HEADER, THREAD, build, on_gpu
from tests.backends.nvidia.test_arithmetic import table
from tests.targets import sampled
from tools.cuda_ir import peer_cubin

ROUNDINGS = ("rn", "rz", "rm", "rp")
INTEGERS = {"i": "i32", "ui": "i32", "ll": "i64", "ull": "i64"}
REALS = {"f": "float", "d": "double"}


def of_reals(letter):
    """The result's type, the name, and how many operands it has."""
    type = REALS[letter]
    for way in ROUNDINGS:
        yield from ((result, f"{letter}2{name}.{way}", 1) for name, result in INTEGERS.items())
        for name, flush in product(("add", "mul", "fma"), ("", ".ftz")[: 1 + (letter == "f")]):
            yield type, f"{name}.{way}{flush}.{letter}", 2 + (name == "fma")
    plain = ["round", "floor", "ceil", "trunc", "rcp.rn", "sqrt.rn", "rsqrt.approx", "rcp.approx.ftz"]
    yield from ((type, f"{name}.{letter}", 1) for name in plain)
    yield type, f"div.rn.{letter}", 2
    if letter == "d":
        yield from (("float", f"d2f.{way}", 1) for way in ROUNDINGS)
        yield from [("i32", "d2i.lo", 1), ("i32", "d2i.hi", 1), (type, "rsqrt.approx.ftz.d", 1)]
        return
    yield type, "saturate.f", 1
    for name, flush in product(("sin", "cos", "ex2", "lg2", "sqrt", "rsqrt", "div"), ("", ".ftz")):
        yield type, f"{name}.approx{flush}.f", 1 + (name == "div")


def of_integers(type):
    for name in (name for name, each in INTEGERS.items() if each == type):
        yield from ((REALS[letter], f"{name}2{letter}.{way}", 1) for letter, way in product(REALS, ROUNDINGS))
        yield type, f"mulhi.{name}", 2
        if type == "i32":
            yield from [(type, f"mul24.{name}", 2), (type, f"sad.{name}", 3)]
    if type == "i32":
        yield from [(type, "prmt", 3), ("double", "lohi.i2d", 2)]


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
@pytest.mark.parametrize(("type", "size"), [("float", 4), ("double", 8), ("i32", 4), ("i64", 8)])
def test_equals_what_ptxas_builds(machine, type, size):
    calls = list(of_integers(type) if type[0] == "i" else of_reals(type[0]))
    operations = [
        (result, f"call {result} @llvm.nvvm.{name}({', '.join(f'{type} %{each}' for each in 'aba'[:count])})")
        for result, name, count in calls
    ]
    real, random = np.finfo(f"f{size}"), np.random.default_rng(0)
    special = [0, 0.5, 1, 2.5, 140, real.max, real.tiny, real.tiny / 3, np.inf, np.nan]
    special = np.array([*special, *np.negative(special)], real.dtype).view(f"u{size}").tolist()
    pairs = [*product(special, repeat=2), *random.integers(0, 1 << 8 * size, (56, 2), np.uint64).tolist()]
    pairs += random.normal(0, 9, (56, 2)).astype(real.dtype).view(f"u{size}").tolist()
    kernel, _, rows = table(type, operations, pairs)
    ours, theirs = (on_gpu(cubin, rows) for cubin in (build(kernel, machine), peer_cubin(kernel, machine.sm)))
    assert [name for (_, name, _), wrong in zip(calls, (ours != theirs).any(0)[2:], strict=True) if wrong] == []


@pytest.mark.parametrize(("above", "flush"), [("1.0", ""), ("1.0", ".ftz"), ("2.0", "")])
def test_a_quotient_by_an_approximate_root(above, flush):
    kernel = f"""{HEADER}define ptx_kernel void @k(ptr %numbers) {{
        {THREAD}
        %own = getelementptr float, ptr %numbers, i32 %thread
        %x = load float, ptr %own
        %root = call float @llvm.nvvm.sqrt.approx{flush}.f(float %x)
        %r = fdiv float {above}, %root
        store float %r, ptr %own
        ret void
    }}"""
    numbers = np.float32([0, 1e-40, np.inf, *np.random.default_rng(0).uniform(0, 99, 61)])
    np.testing.assert_array_equal(on_gpu(build(kernel, SM120), numbers), on_gpu(peer_cubin(kernel, 120), numbers))
