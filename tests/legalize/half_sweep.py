"""Half precision on the simulated Connex-S beside NumPy. Run this module for the sweep of 2^28 pairs."""

import operator
from functools import cache

import numpy as np

from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import assert_same, compiled
from tests.backends.connex.programs import ir, load, loop, store

LANES = 1024
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
OPERATIONS = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "fcmp olt": operator.lt,
}


@cache
def elementwise(operation, source="VH", result="VH"):
    """A loop that stores the %z that `operation` makes of %x and %y."""
    body = f"{load('x', 'a', source)}{load('y', 'b', source)} {operation} | {store('z', 'c', result)}"
    text = ir("ptr %a, ptr %b, ptr %c, i64 %n", loop(body))
    kernel = compiled(text.replace("<32 x", f"<{LANES} x").replace("%i, 32", f"%i, {LANES}"))
    assert not kernel.uses_host_for_vectors, kernel.remarks
    return kernel


def apply(kernel, a, b, dtype):
    a, b, count = np.resize(a, -len(a) // LANES * -LANES), np.resize(b, -len(b) // LANES * -LANES), len(a)
    return run_kernel(kernel, [a, b, np.zeros(len(a), dtype), len(a)]).results["arg2"][:count]


def compare(condition, a, b):
    return apply(elementwise(f"%t = fcmp {condition} VH %x, %y | %z = zext V1 %t to V8", result="V8"), a, b, np.bool_)


def assert_fma_equals_numpy(a, b, c):
    """A double holds the product exactly, and enough of the sum that rounding it again changes nothing."""
    kernel = elementwise(f"{load('w', 'c', 'VH')} %z = call VH @llvm.fma(VH %x, VH %y, VH %w)")
    a, b, c = (np.resize(each, -len(each) // LANES * -LANES) for each in (a, b, c))
    actual = run_kernel(kernel, [a, b, c, len(a)]).results["arg2"]
    with np.errstate(all="ignore"):
        assert_same({"fma": actual}, {"fma": (a.astype(float) * b + c).astype(np.float16)})


def assert_equals_numpy(name, a, b):
    ours = (
        compare("olt", a, b) if name == "fcmp olt" else apply(elementwise(f"%z = {name} VH %x, %y"), a, b, np.float16)
    )
    with np.errstate(all="ignore"):
        assert_same({name: ours}, {name: OPERATIONS[name](a, b)})


def main():
    """Every half, with every half whose fraction is one of the lowest 16, the highest 16, or 31 k + 16 for k < 32."""
    fractions = np.r_[0:16, 1008:1024, 16:1008:31]
    seconds = (np.arange(64)[:, None] << 10 | fractions).astype(np.uint16).view(np.float16)
    assert len(np.unique(seconds.view(np.uint16))) == 1 << 12
    for name in OPERATIONS:
        for some in seconds:
            assert_equals_numpy(name, np.tile(EVERY_HALF, len(some)), np.repeat(some, len(EVERY_HALF)))
        print(f"{name}: {seconds.size * len(EVERY_HALF):,} pairs equal NumPy", flush=True)


if __name__ == "__main__":
    main()
