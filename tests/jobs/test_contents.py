"""Stubs are told from kernels that work, alike in PTX and in every architecture's machine code."""

import pytest

from relower.containers.activity import Activity
from relower.containers.fatbin import read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.jobs.survey.contents import Contents
from tests.jobs.builds import built

BODIES = {
    "": Activity.EMPTY,
    "__trap();": Activity.STUB,
    "assert(0);": Activity.STUB,
    'printf("%d", threadIdx.x);': Activity.STUB,
    "while (clock64() < 9);": Activity.STUB,
    "*p = 1;": Activity.WORKS,
    "atomicAdd(p, 1);": Activity.WORKS,
    "atomicCAS(p, 1, 2);": Activity.WORKS,
    "assert(*p);": Activity.WORKS,
    "surf1Dwrite(1, (cudaSurfaceObject_t)p, 0);": Activity.WORKS,
    "callee(p);": Activity.WORKS,
}
SOURCE = "#include <cassert>\n#include <cstdio>\n__device__ __noinline__ void callee(int* p) { *p = 1; }\n" + "".join(
    f'extern "C" __global__ void k{n}(int* p) {{ {body} }}\n' for n, body in enumerate(BODIES)
)


@pytest.mark.parametrize("name", ["compute_80", "sm_80", "sm_87", "sm_90", "sm_120"])
def test_each_kind_of_body(name):
    (image,) = read_fatbin(Span.of(built(SOURCE, name)), 0, Limits()).images
    assert Contents().kernels(image) == {f"k{n}": activity for n, activity in enumerate(BODIES.values())}
