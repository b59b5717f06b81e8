"""What a case works with: a loaded module, seeded inputs, and a record of all that its kernels wrote."""

import zlib

import numpy as np

from relower.device import Call

f16, f32, f64, i8, i16, i32, i64 = np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64
u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64


class Bench:
    """Calling it launches the case's kernel and gives back its buffers, in order. Python ints are 32 bits wide."""

    def __init__(self, device, image, kernel):
        self.device, self.module, self.kernel = device, device.load(image), kernel
        self.random = np.random.default_rng(zlib.crc32(kernel.encode()))
        self.record = []
        self.image = image

    def __call__(self, *arguments, kernel=None, recorded=True, **geometry):
        scalars = {int: i32, float: f32, bool: np.bool_}
        arguments = [scalars[type(each)](each) if type(each) in scalars else each for each in arguments]
        buffers = list(
            Call(kernel or self.kernel, arguments, **geometry).run(self.device, self.module).buffers.values()
        )
        if recorded:
            self.record += [each.tobytes() for each in buffers]
        return buffers

    def integers(self, shape, low=-(2**31), high=2**31, kind=i32):
        return self.random.integers(low, high, shape, kind)

    def reals(self, shape, kind=f32, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(kind)


def same(actual, expected):
    """Equal after `expected` is cut to the type of `actual`, so that references may work in wider numbers."""
    expected = np.broadcast_to(np.asarray(expected).astype(actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual, expected)


def close(actual, expected, tolerance, floor=0.0):
    np.testing.assert_allclose(actual.astype(f64), expected, rtol=tolerance, atol=floor)


def from_bfloat(bits):
    return (bits.astype(u32) << 16).view(f32).astype(f64)


def to_bfloat(values):
    """Rounded to the nearest of all finite bfloats, found by search; ties go to the even one."""
    return nearest_code(values, from_bfloat(np.arange(0x7F80))) | np.signbit(values) << 15


def nearest_code(values, table):
    above = np.searchsorted(table, np.abs(values)).clip(1, len(table) - 1)
    up, down = table[above] - np.abs(values), np.abs(values) - table[above - 1]
    return np.where((up < down) | ((up == down) & (above % 2 == 0)), above, above - 1)


def directed(values, kind, toward):
    """Doubles rounded to `kind`, toward 0, inf or -inf."""
    nearest = values.astype(kind)
    overshot = np.abs(nearest) > np.abs(values) if toward == 0 else nearest < values if toward > 0 else nearest > values
    return np.where(overshot, np.nextafter(nearest, kind(toward)), nearest)


def eight_bit_floats(name):
    """The values of the finite, positive codes."""
    mantissa, bias, count = {"e4m3": (3, 7, 127), "e5m2": (2, 15, 124)}[name]
    exponent, fraction = np.divmod(np.arange(count), 1 << mantissa)
    return ((exponent > 0) + fraction / (1 << mantissa)) * 2.0 ** (np.maximum(exponent, 1) - bias)
