import numpy as np
import pytest

from relower.errors import Refused
from tests.emulate.sass.bench import (
    f32,
    i32,
    i64,
    same,
    u32,
    u64,
)
from tests.emulate.sass.cases import case
from tests.emulate.sass.cases.arithmetic import reversed_bits

LANES = np.arange(32)


def switched(data, keys):
    """The threads read only the first 16 words, and all that write one word write the same value."""
    expected = data.astype(i64)
    for thread, key in enumerate(keys):
        v = int(data[thread])
        stores = {2: (40, v), 5: (41, v * v), 7: (42, 1), 9: (43 + (v & 1), 9)}
        if key in stores:
            expected[stores[key][0]] = stores[key][1]
        o = data.tolist()
        values = {0: o[v & 7] * 3, 1: (o[9] % 2**32).bit_count() + v, 3: o[11] ^ o[v & 3], 4: reversed_bits(o[12])}
        values |= {6: o[13] << (v & 7), 7: v - o[14], 8: 32 - ((o[15] + v) % 2**32).bit_length()}
        expected[thread + 64] = values.get(key, v)
    return expected


@case("control")
def switch_thread(run):
    keys = run.random.permutation(32) % 12
    data = np.zeros(96, i32)
    data[:32] = keys << 8 | np.where(np.isin(keys, (2, 5)), 7, run.integers(32, 0, 256))
    same(run(data)[0], switched(data, keys.tolist()))


@case("control")
def switch_uniform(run):
    for key in range(-1, 11):
        data = np.zeros(96, i32)
        data[:32] = 7 if key in (2, 5) else run.integers(32, 0, 4096)
        same(run(data, key)[0], switched(data, [key] * 32))


@case("control")
def nested_break(run):
    data, n = run.integers(128, 0, 40), 6

    def thread(v):
        for i in range(n):
            j, is_odd = 0, v & 1
            while is_odd and j < v:
                if data[j] == i:
                    return v
                v, j = v - data[j + 1], j + 1
            v += data[i]
        return v * 3

    data[1] = 3
    same(run(data, n, block=64)[0][:64], [thread(v) for v in data[:64]])


@case("control")
def call_direct(run):
    data = run.integers(32)
    same(run(data)[0], 2 * data + 1)


@case("control")
def call_recursive(run):
    data = run.integers(64)
    same(run(data, block=64)[0], np.array([0, 1, 1, 2, 3, 5, 8, 13])[data & 7])


@case("control")
def call_indirect(run):
    data = run.integers(32)
    same(run(data)[0], np.where(data & 1, LANES * 3 ^ 5, 2 * LANES + 3))


@case("coop")
def grid_sync(run):
    _, out = run(np.zeros(192, i32), np.zeros(192, i32), grid=3, block=64, cooperative=True)
    same(out, np.arange(192)[::-1])


@case("cubsort")
def block_sort(run):
    keys = run.integers((2, 512))
    same(run(keys, grid=2, block=128)[0], np.sort(keys))


@case("cubsort")
def block_scan(run):
    data = run.integers(128, -99, 99).astype(f32)
    same(run(data, block=128)[0], data.cumsum())


def ballot(holds):
    return (holds.astype(i64) << LANES).sum()


@case("warp")
def warp_converged(run):
    data = run.integers(32, -9, 9)
    v = data.astype(i64)
    v = v + v[LANES ^ 1] + v[np.where(LANES < 2, LANES, LANES - 2)] + v[np.where(LANES < 16, 2 * LANES, LANES)]
    v = (v + v[3] + ballot(v > 4) + (v > 5).any() + v.all()).astype(i32)
    v = (v + v.sum(dtype=i64) + v.min() + np.bitwise_xor.reduce(v)).astype(i32)
    same(run(data)[0], v + np.array([ballot(v == each) for each in v]) - 1)


@case("warp")
def warp_divergent(run):
    # Only a group with lanes 0 and 1 ever leaves the loop, as only their votes change the low bits.
    for members in (2, 8, 32):
        v = data = run.integers(32, 3, 99) * 4 + np.where(members > LANES, 2, 0).astype(i32)
        masks = np.full(32, (1 << members) - 1, u32)
        while (looping := v & 3 != 0).any():
            v = np.where(looping, v[LANES ^ 1] + (ballot(v > 9) & masks), v).astype(i32)
        out, _ = run(data, masks, recorded=False)  # lane 15 reads a lane that takes no part
        same(np.delete(out, 15), np.delete(np.where(LANES < 16, v + np.roll(v, -1), v), 15))


@case("shared")
def barriers(run):
    for low in (-3, 2):
        data = run.integers(128, low, 4)
        same(run(data, 2, block=128)[0], data + (data > 0).sum() + (data > 1).all() + (data > 2).any())


@case("syscalls")
def use_printf(run):
    data = run.reals(3)
    run(data, block=3)
    assert run.device.printed == [f"{at} {value:f}\n" for at, value in enumerate(data)]


@case("syscalls")
def use_assert(run):
    same(run(LANES.astype(i32))[0], LANES + 1)
    with pytest.raises(Refused, match=r"thread \(5, 0, 0\).*assertion `x\[threadIdx.x\] >= 0` failed"):
        run(np.where(LANES == 5, -1, 1).astype(i32))


@case("syscalls")
def use_malloc(run):
    (pointers,) = run(np.zeros(2, u64), block=1, recorded=False)
    assert len(run.device.download(int(pointers[1]), 64)) == 64
    run(pointers[::-1].copy(), block=1, recorded=False)
    with pytest.raises(Refused, match="not allocated"):
        run(pointers[::-1].copy(), block=1)


@case("basic")
def geometry(run):
    # All threads write the same words, so only the sizes are defined, and the indices of a lone thread.
    same(run(np.zeros(12, u32), grid=(2, 3, 4), block=(5, 6, 7), recorded=False)[0][:6], [5, 6, 7, 2, 3, 4])
    same(run(np.full(12, 9, u32), block=1)[0], [1] * 6 + [0] * 6)


SPECIAL = {"laneid": 0, "warpid": 0, "lanemask_eq": 1, "lanemask_lt": 0, "lanemask_le": 1, "lanemask_gt": -2}
SPECIAL |= {"lanemask_ge": -1, "dynamic_smem_size": 384, "total_smem_size": 384}
# A card has its own values for these. The emulator's show that each build reads the right place.
SPECIAL |= {"nsmid": 4, "smid": 0, "gridid": 2**32 + 2, "envreg0": 0xE0, "envreg1": 0, "envreg2": 0, "envreg3": 0xE3}
SPECIAL |= {"envreg31": 0xFF}


@case("special", *(f"sr_{name}" for name in SPECIAL))
def special_register(run):
    (out,) = run(np.full(1, 77, i64 if run.kernel == "sr_gridid" else i32), block=1, shared=384)
    same(out, SPECIAL[run.kernel[3:]])
