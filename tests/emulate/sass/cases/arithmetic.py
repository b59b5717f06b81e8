import numpy as np

from relower.containers.cubin import read_cubin
from tests.emulate.sass.bench import (
    close,
    directed,
    eight_bit_floats,
    f16,
    f32,
    f64,
    from_bfloat,
    i8,
    i16,
    i32,
    i64,
    nearest_code,
    same,
    to_bfloat,
    u8,
    u16,
    u32,
    u64,
)
from tests.emulate.sass.cases import case

EDGES = [0, 1, -1, 2**31 - 1, -(2**31), 31, 32, 255]


def parts(words, kind):
    return np.ascontiguousarray(words).view(kind).reshape(len(words), -1).astype(i64)


def packed(numbers, kind):
    return numbers.astype(kind).view(i32).ravel()


def each(function, *columns):
    """A function of Python's unbounded integers, by element."""
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return np.array([function(*row) % 2**64 for row in rows], u64).view(i64)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def reversed_bits(word):
    return int(f"{word % 2**32:032b}"[::-1], 2)


def signed_field(word, start, length):
    start, length = start & 255, length & 255
    field = word >> start & (1 << length) - 1
    return field - (field >> length - 1 << length) if length else 0


@case("intmath")
def int_ops(run):
    for bound in (2**31, 40):
        x = run.integers((3, 32), -bound, bound)
        x[0, :8], x[2, 4:12] = EDGES, EDGES
        x[1, x[1] == 0] = 5
        p, q = -12345, 1000003
        _, out = run(x, np.zeros((32, 32), i32), p, q)
        (a, b, c), (u, v, w) = x.astype(i64), x.view(u32).astype(i64)
        both = np.hstack([parts(x[0], u8), parts(x[1], u8)])
        expected = [
            *(np.minimum(a, b), np.maximum(u, v), np.minimum(a, 77), np.maximum(a, p), np.minimum(u, q)),
            *(abs(a), np.bitwise_count(u), 32 - each(int.bit_length, v), each(reversed_bits, w)),
            packed(np.take_along_axis(both, w[:, None] >> np.arange(0, 16, 4) & 7, 1), u8),
            each(lambda low, high, by: (high << 32 | low) << (by & 31) >> 32, u, v, w),
            a * b >> 32,
            (parts(x[0], i8) * parts(x[1], i8)).sum(1) + c,
            (parts(x[0], i16) * parts(x[1], i8)[:, :2]).sum(1) + c,
            abs(a - b) + c,
            packed(abs(parts(x[0], u8) - parts(x[1], u8)), u8),
            *(each(quotient, a, b), u % q, a & b ^ c, a << 40 >> 40, a + b + c),
            packed(np.maximum(parts(x[0], i16), parts(x[1], i16)), i16),
            packed((parts(x[0], i8) + parts(x[1], i8)).clip(-128, 127), i8),
            *((a << 40 >> 40) * (b << 40 >> 40), np.where(a > p, b, c), each(signed_field, a, v, w)),
            each(lambda start, length: (1 << min(length, 32)) - 1 << min(start, 32), u, v),
            c << 16 | (a.clip(-128, 127) & 255) << 8 | b.clip(-128, 127) & 255,
            *(a.clip(-128, 127), a.clip(0, 65535) << 16 | b.clip(0, 65535)),
        ]
        same(out[:, :30].T, expected)


@case("intmath")
def int64_div(run):
    x = run.integers((2, 32), -(2**63), 2**63, i64) >> run.integers((2, 32), 0, 56)
    p = 0x1234_5678_9ABC
    _, out = run(x, np.zeros((5, 32), i64), i64(p))
    (a, b), (u, v) = x, x.view(u64)
    high = each(lambda u, v: u * v >> 64, u, v)
    same(out, [each(quotient, a, b), (u % p).view(i64), a * b + p, high, np.minimum(a, b) >> (b & 63)])


@case("intmath")
def uniform_ops(run):
    # With a stride of 2**62 the address keeps only the low bits of the index, so no huge buffer is needed.
    data = run.integers(64, -1000, 1000)
    (out,) = run(data, 6, 3, u32(0x1234), i64(2**62))
    same(out[:32], sum(data[at : at + 32] for at in range(6)))

    # These numbers make the index small, so that it counts.
    data, c = run.integers(200, -1000, 1000), 0x10000
    (out,) = run(data, 3, 7, u32(c), i64(1))
    indices = [2 * ((at ^ c).bit_count() + 32 - (at ^ c).bit_length()) + at for at in range(3)]
    same(out[:32], sum(data[at : at + 32] for at in indices))


@case("intmath")
def many_predicates(run):
    n, x = 5, run.integers(14 * 32, -20, 20)
    _, out = run(x, np.zeros(14 * n, i32), n, block=1)
    m, total, expected = int(x[0]), 0, np.zeros((n, 14))
    for at in range(n):
        expected[at, x[::32] < n] = total
        total += sum(int(x[at + bit]) for bit in range(6) if m >> bit & 1)
        m = m * 5 + total
    same(out, expected.ravel())


@case("floatmath")
def f32_ops(run):
    x, p = run.reals((3, 32)), f32(0.75)
    x[0, :7], x[1, :7] = [0, np.inf, 1e-40, 3e38, 1e-30, np.nan, 2], [3, 2, 1e-3, 1e-3, 1e12, 1, 0]
    _, out = run(x, np.zeros((32, 16), f32), p)
    a, b, c = x
    with np.errstate(all="ignore"):
        expected = [a / b, np.sqrt(a), np.fmin(a, p), np.nan_to_num((a + b).clip(0, 1)), a > b]
        expected += [directed(a.astype(f64) * b + p, f32, 0), np.floor(c), np.where(a < c, b, p)]
        expected += [directed(a.astype(f64) * 3, f32, -np.inf) - p, np.maximum(a, b)]
    same(out[:, :10].T, expected)
    if read_cubin(run.image).virtual_sm >= 86:
        same(out[:, 10], np.copysign(np.fmin(abs(a), abs(b)), np.where(np.signbit(a) ^ np.signbit(b), -1, 1)))


@case("floatmath")
def transcendental(run):
    x = abs(run.reals(32, scale=2)) + f32(0.01)
    _, out = run(x, np.zeros(32, f32))
    a = x.astype(f64)
    close(out, 2 * np.sin(a) + np.cos(a) + np.exp(a) + np.log2(a) + a**-0.5 + a ** np.tanh(a), 2e-6)


@case("floatmath")
def f64_ops(run):
    x, p = run.reals((2, 32), f64, 5), 1.25
    x[0] = abs(x[0])
    x[0, :3], x[1, :3] = [1e-310, 0, 700], [3, 1e300, 1e-300]
    _, out = run(x, np.zeros((3, 32), f64), f64(p))
    a, b = x
    close(out[0], a / b + np.sqrt(a) * p, 1e-14)
    close(out[1], np.maximum(a, b) + np.exp(a), 1e-15)
    same(out[2], np.where(a < p, np.rint(b), b + 1.5))


@case("floatmath")
def conversions(run):
    # One thread at a time: the kernel's inputs and outputs overlap.
    for a, g, e, w in zip(
        [*EDGES, 123456789, -987654321],
        [0.5, 1.5, 2.5, -0.5, -7.9, 3e9, -3e9, 1e30, 8388609, 1e-40],
        [0.1, -2.7, 1e10, -1e10, 1e300, 1e-300, 2**53, 0.5, -0.0, 16777217],
        [*run.integers(8, -(2**63), 2**63, i64).tolist(), 2**63 - 1, 2**40 + 2**16 + 1],
        strict=True,
    ):
        x, f, d, wide = np.array([a], i32), np.full(9, g, f32), np.full(3, e, f64), np.full(5, w, i64)
        _, f, d, wide = run(x, f, d, wide, -5, block=1)
        g, exact = float(f32(g)), x.astype(f64)
        with np.errstate(over="ignore"):
            same(f[:6], [f32(a), f32(a % 2**32), x.astype(i16)[0], a >> 8 & 255, i64(w).astype(f32), f32(e)])
        same(f[6:], [directed(exact, f32, np.inf)[0], directed(exact, f32, 0)[0], -5])
        same(d, [a, g, float(w)])
        truncated = [
            min(max(int(value), -(2**bits)), 2**bits - 1) for value, bits in ((g, 31), (g, 63), (e, 63), (e, 31))
        ]
        same(wide, [*truncated[:3], min(max(round(g), 0), 2**32 - 1), truncated[3]])


@case("halfmath")
def half_ops(run):
    x, f, p = run.reals((3, 32, 2), f16, 2), run.reals((2, 32), f32, 100), np.array([0.25, -3], f16)
    x[0, :2] = [[6e-8, -0.0], [1e-5, 3]]
    _, out, sums = run(x, np.zeros((32, 16, 2), f16), f, p.tobytes())
    (a, b, c), (g, h), out = x.astype(f64), f.astype(f64), out.swapaxes(0, 1)

    def twice(values):
        return np.stack([values, values], 1)

    same(out[:5], [a * b + c, a + p, a * b, np.maximum(a, b), a > b])
    same(out[5:8], [np.where((a < c).all(1)[:, None], a, b), f.T, np.maximum(a * b + c, 0)])
    same(out[9:12], [twice(directed(g, f16, -np.inf)), twice(np.arange(32)), a * 1.5 + c])
    same(out[12:14], [twice(a[:, 0] * b[:, 1]), twice(directed(h, f16, 0))])
    close(out[[8, 14, 15]], [np.exp2(a), np.tanh(a), np.exp2(b)], 1e-3, 1e-7)
    same(sums[0], x[0, :, 0].astype(f32) + x[1, :, 1] + np.trunc(x[2, :, 0]))


@case("halfmath")
def bf16_ops(run):
    x, f = to_bfloat(run.reals((3, 32, 2), f64, 9)).astype(u16), run.reals((2, 32), f32, 100)
    _, out, sums = run(x, np.zeros((32, 8, 2), u16), f)
    (a, b, c), out = from_bfloat(x), out.swapaxes(0, 1)
    same(out[:5], to_bfloat(np.array([a * b + c, a + b, a * c, np.minimum(a, b), f.T])))
    same(out[5:7], np.array([f[0].view(u32) >> 16, to_bfloat(f[1])])[..., None])
    tf32 = (f[0].view(u32) + 0x1000 & 0xFFFFE000).view(f32)
    same(sums[0], (a[:, 0] + b[:, 1]).astype(f32) + tf32)


@case("halfmath", least_sm=89)
def fp8_convert(run):
    x, halves = run.reals((2, 32), f32, 200), run.reals((32, 2), f16, 30)
    _, out = run(x, halves.view(u32).ravel())
    e4m3, e5m2 = eight_bit_floats("e4m3"), eight_bit_floats("e5m2")
    a = nearest_code(x.T[:, ::-1].astype(f64), e4m3) | np.signbit(x.T[:, ::-1]) << 7
    r = np.copysign(e4m3[nearest_code(halves.astype(f64), e5m2)], halves).astype(f16)
    s = np.where(a & 127 > 124, 0x7FFF, a << 8)
    same(out.view(u16).reshape(32, 2), r.view(u16) ^ s)
