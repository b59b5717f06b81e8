import math
import operator

import numpy as np
import pytest

from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import assert_same, compiled
from tests.backends.connex.programs import ir
from tests.backends.connex.random_programs import FLOAT_CONDITIONS
from tests.legalize.half_sweep import (
    EVERY_HALF,
    OPERATIONS,
    apply,
    assert_equals_numpy,
    assert_fma_equals_numpy,
    compare,
    elementwise,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def halves(bits):
    return np.asarray(bits, np.uint16).view(np.float16)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


# Both signs of: the ends of every kind of number, and the operands that other implementations get wrong.
SIZES = [
    field << 10 | fraction
    for field in (0, 1, 2, 11, 14, 15, 16, 29, 30, 31)
    for fraction in (0, 1, 2, 3, 511, 512, 1023)
]
EDGES = halves([sign | size for sign in (0, 0x8000) for size in [*SIZES, 0x1200, 0x02E7, 0x3BE9]])


@pytest.mark.parametrize("name", OPERATIONS)
def test_edge_cases_and_a_million_pairs(name):
    assert_equals_numpy(name, *pairs(EDGES))
    assert_equals_numpy(name, *halves(np.random.default_rng(0).integers(0, 1 << 16, (2, 1 << 20))))


def test_the_quotient_of_every_pair_of_significands():
    assert_equals_numpy("fdiv", *pairs(halves(range(0x3C00, 0x4000))))


@pytest.mark.parametrize("condition", FLOAT_CONDITIONS)
def test_comparisons(condition):
    a, b = pairs(EDGES)
    unordered = np.isnan(a) | np.isnan(b)
    holds = condition == "ord" if condition in ("ord", "uno") else getattr(operator, condition[1:])(a, b)
    assert (compare(condition, a, b) == np.where(unordered, condition[0] == "u", holds)).all()


@pytest.mark.parametrize(("name", "function"), [("minnum", np.fmin), ("maxnum", np.fmax)])
def test_minimum_and_maximum(name, function):
    a, b = pairs(EDGES)
    np.testing.assert_array_equal(
        apply(elementwise(f"%z = call VH @llvm.{name}(VH %x, VH %y)"), a, b, a.dtype), function(a, b)
    )


def converted(opcode, source, result, values, dtype):
    return apply(elementwise(f"%z = {opcode} {source} %x to {result}", source, result), values, values, dtype)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8"])
def test_conversions_of_integers(dtype):
    limits, type, sign = np.iinfo(dtype), f"V{8 * int(dtype[1])}", "s" if dtype[0] == "i" else "u"
    numbers = np.r_[np.arange(-70000, 70000).astype(dtype), np.array([limits.min, limits.max], dtype)]
    assert_same({0: converted(f"{sign}itofp", type, "VH", numbers, np.float16)}, {0: numbers.astype(np.float16)})
    whole = np.trunc(EVERY_HALF.astype(float))
    fitting = EVERY_HALF[(whole >= limits.min) & (whole <= limits.max)]
    assert_same({0: converted(f"fpto{sign}i", "VH", type, fitting, dtype)}, {0: fitting.astype(dtype)})


def test_conversions_of_floats():
    singles = EVERY_HALF.astype(np.float32)
    assert_same({0: converted("fpext", "VH", "VF", EVERY_HALF, np.float32)}, {0: singles})
    middles = ((singles[:-1] + singles[1:]) / 2).view(np.uint32)
    noise = np.random.default_rng(0).integers(0, 1 << 32, 1 << 17, np.uint32)
    values = np.r_[middles - 1, middles, middles + 1, singles.view(np.uint32), noise].view(np.float32)
    assert_same({0: converted("fptrunc", "VF", "VH", values, np.float16)}, {0: values.astype(np.float16)})


@pytest.mark.parametrize("lanes", [32, 128, 1024])
def test_a_sum_is_exact_and_rounded_once(lanes):
    body = "%r = call reassoc half @llvm.vector.reduce.fadd(half %start, VH %v) | ret half %r"
    kernel, random = (
        compiled(ir("VH %v, half %start", body, "half").replace("<32 x", f"<{lanes} x")),
        np.random.default_rng(0),
    )
    cases = [
        [-0.0],
        [0.0, -0.0],
        [1, -1],
        [np.inf, 1],
        [-np.inf, 1],
        [np.inf, -np.inf],
        [np.nan, 1],
        [65504],
        [2.0**-24],
    ]
    cases += [[65504, 2.0**-24, -65504, 0], [2048, 1, 2.0**-24, 0] + [0] * lanes]
    cases += [
        halves(random.integers(0, top, lanes) | random.integers(0, 2, lanes) << 15) for top in range(999, 0x7C00, 500)
    ]
    for case in cases:
        for start in (-0.0, 3.0):
            vector = np.resize(np.float16(case), lanes)
            numbers = [start, *vector.tolist()]
            plain = sum(numbers, -0.0)
            expected = np.array(math.fsum(numbers) if math.isfinite(plain) and any(numbers) else plain).astype(
                np.float16
            )
            assert_same({0: run_kernel(kernel, [vector, start]).results["return"]}, {0: expected})


@pytest.mark.parametrize(("name", "function"), [("sqrt", np.sqrt), ("rint", np.rint), ("roundeven", np.rint)])
def test_roots_and_rounding_of_every_half(name, function):
    kernel = elementwise(f"%z = call VH @llvm.{name}(VH %x)")
    assert_same({name: apply(kernel, EVERY_HALF, EVERY_HALF, np.float16)}, {name: function(EVERY_HALF)})


def test_fma_rounds_once():
    random = np.random.default_rng(0)
    a, b, c = halves(random.integers(0, 1 << 16, (3, 1 << 18)))
    assert_fma_equals_numpy(a, b, c)
    nearly_cancelling = halves((-a * b).view(np.uint16) + random.integers(-2, 3, len(a)).astype(np.uint16))
    assert_fma_equals_numpy(a, b, nearly_cancelling)
    assert_fma_equals_numpy(*(each.ravel() for each in np.meshgrid(*[EDGES[::2]] * 3)))
