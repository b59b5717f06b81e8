import numpy as np

from tests.emulate.sass.bench import (
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    same,
    u32,
    u64,
)
from tests.emulate.sass.cases import case

T = np.arange(32)


@case("basic")
def saxpy(run):
    x, y = run.reals((2, 5000))
    same(run(4990, 2.5, x, y, grid=40, block=128)[1], np.where(np.arange(5000) < 4990, 2.5 * x.astype(f64) + y, y))


@case("basic")
def indexed_param(run):
    table = run.integers(64)
    (out,) = run(np.zeros(96, i32), table.tobytes(), i8(-3), i16(-300), block=96)
    same(out, table[np.arange(96) & 63] + table[0] - 303)


@case("basic")
def copy_widths(run):
    a, c, d = run.integers((200, 4)), run.integers(200, -(2**15), 2**15, i16), run.integers(200, -128, 128, i8)
    _, b, _, out = run(a, np.zeros_like(a), c, d, 200, grid=2, block=48)
    same(b, a)
    same(out, d + (c >> 3))


@case("async")
def cp_async(run):
    x = run.integers((512, 4))
    for count in (0, 5):
        _, out = run(x, np.zeros((256, 4), i32), count, block=128)
        partner = np.arange(128) ^ 1
        same(out, np.vstack([x[partner], x[256 + partner] * (partner < count)[:, None]]))


def atomic_buffers(run):
    integers = run.integers(128, -40, 40), run.integers(1000, 0, 40, u32), run.integers(96, -40, 40, i64)
    return *integers, run.reals(32), run.reals(32, f64), run.reals((1000, 2), f16)


@case("atomics")
def red_global(run):
    i, u, wide, f, d, h = before = atomic_buffers(run)
    after = run(*before)
    same(after[0], np.hstack([i[:32] + T, np.minimum(i[32:64], T), i[64:] + 1]))
    counted = np.where(u[64:96] >= 9, 0, u[64:96] + 1)
    same(after[1], np.hstack([np.maximum(u[:32], T), u[32:64] | T, counted, u[96:999], u[999] + 32]))
    same(after[2], np.hstack([wide[:32] + T, np.maximum(wide[32:64], T), wide[64:]]))
    same(after[3], f + 1)
    same(after[4], d + 1)
    same(after[5][:32], h[:32] + T.astype(u32).view(f16).reshape(32, 2))


@case("atomics")
def atom_global(run):
    i, u, wide, f, d, h = before = atomic_buffers(run)
    i[32:40], wide[:8] = T[:8], T[:8]
    wide[:64] = abs(wide[:64])
    after = run(*before, np.zeros(32, f64))
    same(after[0][:96], np.hstack([i[:32] + T, np.where(i[32:64] == T, 1, i[32:64]), np.minimum(i[64:96], T)]))
    same(after[1][:32], T)
    same(after[2], np.hstack([np.where(wide[:32] == T, 2, wide[:32]), wide[32:64] + T, np.minimum(wide[64:], T)]))
    same(after[5][:32], h[:32] + h[999])
    first = (i[:32] + u[:32] + i[32:64] + i[64:96]).astype(u32)
    same(after[6], first + ((wide[:32] + wide[32:64]).astype(f32) + f + d) + wide[64:] + h[:32, 0])


@case("atomics")
def atom_shared(run):
    # CUDA leaves the order open. This is the emulator's: one instruction at a time, lowest lane first.
    data = run.integers(32, 0, 4096) & 0x7DF
    data[:4] = 1
    a, v = np.bincount(data & 63, minlength=64), data.astype(i64)
    for t in T:
        v[t] += a[data[t] >> 6]
        a[data[t] >> 6] = max(a[data[t] >> 6], t)
    v += a[T]
    a[T] = np.where(a[T] == data, 3, a[T])
    v += a[T ^ 1]
    same(run(data)[0], v + data[T ^ 1] + np.bincount(v & 63, 1 + v, minlength=64)[T])


@case("atomics")
def atom_generic(run):
    i, f, d = run.integers(96, 0, 3), run.reals(32), run.reals(32, f64)
    homes = [run.device.upload(each.tobytes()) for each in (i, f, d)]
    pointers = [(home + np.arange(len(each)) * each.itemsize) for home, each in zip(homes, (i, f, d), strict=True)]
    out = run(*pointers, np.zeros(32, i32), recorded=False)[3]
    same(out, (i[:32] + i[32:64]).astype(f32) + f + d)
    after = [
        np.frombuffer(run.device.download(home, x.nbytes), x.dtype) for home, x in zip(homes, (i, f, d), strict=True)
    ]
    same(after[0], np.hstack([i[:32] + T, np.where(i[32:64] == 1, T, i[32:64]), i[64:] + T]))
    same(after[1], f + 1)
    same(after[2], d + 1)


@case("generic")
def generic_select(run):
    data, t = run.integers(64, -999, 999), np.arange(64)
    same(run(data, 0, block=1)[0][0], 2 * data[0] + 1)
    same(run(data, 1, block=64)[0], t + 2 + data[1])
    same(run(data, 2, block=64)[0], data[t & 7] + 1 + data[2] + (t & 7 == 2))


def pointer(run, kernel, *arguments):
    return run(np.zeros(1, u64), *arguments, kernel=kernel, block=1, recorded=False)[0]


@case("generic", "address_space", "shared_to_generic", "local_to_generic")
def address_space(run):
    pointers = [np.array([run.device.upload(b"word")], u64)]
    pointers += [pointer(run, f"{space}_to_generic") for space in ("shared", "local", "constant")]
    answers = [run(each, np.zeros(4, i32), kernel="address_space", block=1, recorded=False)[1] for each in pointers]
    same(np.array(answers), np.eye(4))


@case("generic")
def constant_to_generic(run):
    same(np.frombuffer(run.device.download(int(pointer(run, run.kernel)[0]), 16), i32), [1, 2, 3, 4])


@case("generic")
def param_to_generic(run):
    same(np.frombuffer(run.device.download(int(pointer(run, run.kernel, 4321)[0]), 4), i32), 4321)


@case("globals")
def use_constant(run):
    data, weights = run.reals(64), np.pad(f32([1, 2, 3]), (0, 61))
    same(run(data, 1, block=64)[0], ((data.astype(f64) * 3 + weights).astype(f32) + 2).astype(f64) + 0.25)


@case("globals")
def use_device(run):
    same(run(np.zeros(1, f32), block=1)[0], 4)
    same(np.sort(run(np.zeros(32, f32))[0] - np.pad([4, 5, 6], (0, 29))), T + 1)


@case("local")
def local_array(run):
    x = run.integers((40, 32))
    a = x.copy()
    a[a[0] & 31, T] = T
    same(run(x, np.zeros(32, i32))[1], a[a[1] & 31, T])


@case("local")
def spills(run):
    x = run.reals((32, 32), scale=0.3)
    a = x.copy()
    for at in list(range(32)) * 2:
        a[at] = a[at].astype(f64) * a[at + 7 & 31] + 1
    same(run(x, np.zeros_like(x), 2)[1], a)


@case("local")
def stack_alloc(run):
    data = run.integers(20, 0, 1000)
    same(run(data, 20, block=1)[0][0], data[data[0] % 20])


@case("memorder")
def cache_policy(run):
    data = run.integers(8192, 0, 2**32, u32)
    rows = data.reshape(-1, 32).copy()
    rows[13:18, 0] = rows[1:13, 0].sum() + rows[12, 1]
    same(run(data, block=1)[0][:4096], rows.ravel()[:4096])


@case("memorder")
def memory_order(run):
    data = run.integers((12, 32), 0, 2**32, u32)
    same(run(data)[0], np.vstack([data[:5], [data[1:5].sum(0)] * 7]))


@case("shared")
def shared_static(run):
    x, t = run.integers(1024, -50, 50).astype(f32), np.arange(256)
    v = x.reshape(256, 4)[t ^ 1].T
    same(
        run(x, np.zeros(256, f32), block=256)[1],
        x[255 - t] + x[256 + (t ^ 3)] + v[0] * v[1] + v[2] * v[3] + x[7] + x[0],
    )


@case("shared")
def shared_dynamic(run):
    x = run.integers(256)
    same(run(x, np.zeros(1, i32), block=256, shared=1024)[1], x.sum())
