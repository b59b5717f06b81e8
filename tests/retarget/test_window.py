"""Generic pointers that end up as shared addresses: each port equals the original, or is refused."""

from pathlib import Path

import numpy as np
import pytest

from relower.emulate.sass import Emulator
from relower.errors import Reason
from relower.retarget import analysis, retarget
from relower.retarget.window import Window
from tests.emulate.sass.bench import Bench, i32, same
from tests.retarget.builds import TARGETS, findings
from tools import toolchain

LOAD = 'int v; asm volatile("ld.shared.b32 %0, [%1];" : "=r"(v) : "r"(a) : "memory");'
KERNEL = """
extern "C" __global__ void {name}(int* out, unsigned zero) {{
  __shared__ __align__(1024) int tile[512];
  __shared__ volatile size_t kept[32];
  for (int i = threadIdx.x; i < 512; i += 32) tile[i] = i;
  __syncthreads();
  size_t p = (size_t)&tile[threadIdx.x];
  unsigned s = __cvta_generic_to_shared(&tile[threadIdx.x]), a;
  {body};
  {load}
  out[threadIdx.x] = v;
}}
"""
HELPERS = f"""
__device__ __noinline__ size_t same(size_t x, unsigned zero) {{ return x + zero; }}
__device__ __noinline__ int fetch(unsigned a) {{ {LOAD} return v; }}
"""
# Each leaves the address of the thread's own element in `a`.
RIGHT = {
    "truncated": "a = p",
    "added_to": "a = (unsigned)p + zero * 4",
    "masked_and_added_to": "a = ((unsigned)p & 0xffffff) + zero",
    "swizzled": "a = ((unsigned)p & 0xffffff) ^ (zero & 0x70)",
    "shuffled": "a = __shfl_sync(~0u, (unsigned)p, threadIdx.x + zero)",
    "chosen_of_two": "a = zero ? (unsigned)(size_t)&tile[zero * 3] : (unsigned)p",
    "low_bits_as_index": "a = s - 4 * threadIdx.x + (((unsigned)p + zero) & 0x7f)",
    "converted_after_memory": "kept[threadIdx.x] = p; a = __cvta_generic_to_shared((void*)kept[threadIdx.x + zero])",
    "converted_after_a_call": "a = __cvta_generic_to_shared((void*)same(p, zero))",
    "converted_after_division": "a = __cvta_generic_to_shared((void*)((p >> zero + 2) << zero + 2))",
}
DOUBTFUL = {
    "shifted": "a = (((unsigned)p & 0xffffff) >> zero + 2) << zero + 2",
    "xor_of_unknown": "a = ((unsigned)p & 0xffffff) ^ zero",
    "through_shared_memory": "kept[threadIdx.x] = p; a = kept[threadIdx.x + zero]",
    "through_global_memory": "volatile int* g = out; g[threadIdx.x] = p; a = g[threadIdx.x + zero]",
    "through_local_memory": "volatile unsigned l[4]; l[zero] = p; a = l[2 * zero]",
    "in_sixteen_bits": "auto h = (volatile unsigned short*)out; h[threadIdx.x] = p; a = h[threadIdx.x + zero]",
    "maybe_null_in_memory": "kept[threadIdx.x] = zero ? 0 : p; a = kept[threadIdx.x + zero]",
    "either_kind": "a = threadIdx.x & zero + 1 ? (unsigned)p : s",
    "after_a_call": "a = same(p, zero) ^ zero",
    "both_kinds_in_one_callee": "out[32] = fetch(p) + fetch(s); a = s",
    "converted_twice": 'size_t q; asm("cvta.to.shared.u64 %0, %1;" : "=l"(q) : "l"((size_t)s + 4 * blockIdx.x)); a = q',
}


def build(bodies, sm, *, is_linked=False):
    source = HELPERS + "".join(KERNEL.format(name=name, body=body, load=LOAD) for name, body in bodies.items())
    if not is_linked:
        return toolchain.cubin(source, sm)
    relocatable = toolchain.assemble(toolchain.ptx(source, 86, "-rdc=true"), sm, "--compile-only")
    return toolchain.run_on(toolchain.BIN / "nvlink", relocatable, ".cubin", f"-arch=sm_{sm}")


def refusals(ported):
    return {each.name: each.refusal.reason for each in ported.outcomes if each.refusal and each.is_kernel}


@pytest.fixture
def blind(monkeypatch):
    """A port that adds the base to every access."""

    def see_nothing(addresses, *_):
        return Window(np.empty(0, np.int64), np.zeros(len(addresses.program.functions), bool))

    monkeypatch.setattr(analysis, "find_window", see_nothing)


each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


@each_target
@pytest.mark.parametrize("safe", [False, True])
def test_an_address_has_the_base_once(target, safe):
    original = build(RIGHT, 86)
    ported = retarget(original, target, safe=safe)
    assert refusals(ported) == {}
    assert findings(original, ported.cubin) == []
    for name in RIGHT:
        for image in (ported.cubin, build(RIGHT, target.sm)):
            (out,) = Bench(Emulator(), image, name)(np.zeros(32, i32), 0, block=32)
            same(out, np.arange(32))


@each_target
def test_loads_copies_and_swizzles(target):
    source = Path(__file__).with_name("generic_as_shared.cu").read_text()
    ported = retarget(toolchain.cubin(source, 86), target).cubin
    assert findings(toolchain.cubin(source, 86), ported) == []
    lanes, data = np.arange(32), np.arange(7, 135, dtype=i32)
    for name, more, expected in (
        ("lds", [], lanes),
        ("cpasync", [data], data[:32]),
        ("masked", [], lanes ^ (lanes & 8) // 2),
    ):
        same(Bench(Emulator(), ported, name)(np.zeros(32, i32), *more, block=32)[0], expected)


@each_target
def test_an_address_of_either_kind_is_right_all_the_same(target):
    """Each also follows a pointer that may be to shared, local or global memory."""
    follow = (
        "; int own[2] = {1, 2}; volatile int* any[] = {tile + 7, own + zero, out + 40};"
        "a += 4 * (*any[threadIdx.x % 3 + zero] + atomicAdd(threadIdx.x & 1 ? tile + 9 : out + 41, zero))"
    )
    # The second conversion takes the window off an offset, which leaves no address on the source either.
    bodies = {name: body + follow for name, body in DOUBTFUL.items() if name != "converted_twice"}
    original = build(bodies, 86)
    ported = retarget(original, target)
    assert refusals(ported) == {}
    assert findings(original, ported.cubin) == []
    lanes = np.arange(32)
    for name in bodies:
        (out,) = Bench(Emulator(), ported.cubin, name)(np.full(42, 3, i32), 0, block=32)
        same(out[:32], lanes + np.array([7, 1, 3])[lanes % 3] + np.where(lanes & 1, 9, 3))


def test_such_a_kernel_is_refused_if_it_may_print_from_shared_memory():
    body = DOUBTFUL["either_kind"] + '; printf("%s", (char*)tile)'
    assert refusals(retarget(build({"k": body}, 86), TARGETS[0])) == {"k": Reason.SHARED_POINTER}


@pytest.mark.parametrize("name", [*DOUBTFUL, "truncated", "added_to", "swizzled", "shuffled"])
def test_the_check_sees_a_second_base_by_itself(name, blind):
    original = build({name: (RIGHT | DOUBTFUL)[name]}, 86)
    found = findings(original, retarget(original, TARGETS[0]).cubin)
    assert [finding.code for _, finding in found] == ["WrongSharedAddress"]


@each_target
def test_pointers_are_followed_into_linked_functions(target):
    bodies = {"passed": "out[threadIdx.x] = fetch(p); return", "returned": RIGHT["converted_after_a_call"]}
    original = build(bodies, 86, is_linked=True)
    ported = retarget(original, target).cubin
    assert findings(original, ported) == []
    for name in bodies:
        same(Bench(Emulator(), ported, name)(np.zeros(32, i32), 0, block=32)[0], np.arange(32))


@pytest.mark.parametrize(
    ("name", "expected"), [("after_a_call", set()), ("both_kinds_in_one_callee", {Reason.EXTERNAL_CALL})]
)
def test_doubt_crosses_linked_functions(name, expected, request):
    """A callee that touches no memory takes a pointer with or without the base."""
    original = build({name: DOUBTFUL[name]}, 86, is_linked=True)
    ported = retarget(original, TARGETS[0])
    assert set(refusals(ported).values()) == expected
    assert findings(original, ported.cubin) == []
    if not expected:
        same(Bench(Emulator(), ported.cubin, name)(np.zeros(32, i32), 0, block=32)[0], np.arange(32))
    request.getfixturevalue("blind")
    assert "WrongSharedAddress" in [
        finding.code for _, finding in findings(original, retarget(original, TARGETS[0]).cubin)
    ]
