"""A launch of each kernel in `compiled.ll`, and NumPy's result. Floats are small integers where order would matter."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.device import Call, Finished

Array: TypeAlias = NDArray[Any]
Numbers: TypeAlias = Callable[..., Array]

IR = "compiled.ll"
_THREADS = 256  # two blocks of 128


@dataclass(frozen=True)
class Workload:
    call: Call
    expected: Mapping[int, Array]  # by the position of the argument
    tolerance: float = 0  # relative

    def difference(self, found: Finished) -> str:
        for at, expected in self.expected.items():
            actual, wanted = found.buffers[at].ravel(), expected.ravel()
            is_right = np.isclose(actual, wanted, self.tolerance, 0) if self.tolerance else actual == wanted
            if len(wrong := np.flatnonzero(~is_right)):
                return f"element {wrong[0]} of argument {at} is {actual[wrong[0]]}, not {wanted[wrong[0]]}"
        return ""


def workloads() -> list[Workload]:
    """All but the texture's, which needs an object that only its host can make."""
    random = np.random.default_rng(0)

    def numbers(type: type[np.generic], low: int, high: int, shape: int | tuple[int, ...] = _THREADS) -> Array:
        return random.integers(low, high, shape).astype(type)

    return [*_elementwise(numbers), *_cooperative(numbers), *_tiled(numbers), *_integers(numbers)]


def _launch(kernel: str, *arguments: Any, shared: int = 0) -> Call:
    return Call(kernel, arguments, 2, _THREADS // 2, shared)


def _elementwise(numbers: Numbers) -> Iterator[Workload]:
    x, y = numbers(np.float32, -99, 99, 250), numbers(np.float32, -99, 99, 250)
    yield Workload(_launch("saxpy", np.int32(250), np.float32(2.5), x, y), {3: 2.5 * x + y})
    x, y = numbers(np.float32, -99, 99, (600, 4)), numbers(np.float32, -99, 99, (600, 4))
    yield Workload(_launch("add_vectors", np.int32(600), x, y, np.zeros_like(x)), {3: x + y})
    x, y = numbers(np.float64, 1, 1 << 20), numbers(np.float64, -(1 << 20), 1 << 20)
    length = np.sqrt(x * x + y * y)
    yield Workload(_launch("normalize", x, y), {0: x / length, 1: y / length})
    x, y = numbers(np.float16, -99, 99), numbers(np.float16, -99, 99)
    yield Workload(_launch("half_axpy", np.float32(1.5), x, y), {2: 1.5 * x + y})


def _cooperative(numbers: Numbers) -> Iterator[Workload]:
    x = numbers(np.int32, -999, 999)
    yield Workload(
        _launch("reduction", np.int32(250), x, np.zeros(1, np.int32), shared=512), {2: x[:250].sum(None)[None]}
    )
    yield Workload(_launch("scan", x, np.zeros_like(x)), {1: x.reshape(2, -1).cumsum(1)})
    kept = [np.pad(warp[warp > 0], (0, int((warp <= 0).sum()))) for warp in x.reshape(-1, 32)]
    yield Workload(_launch("compact", x, np.zeros_like(x)), {1: np.array(kept)})
    x = numbers(np.uint8, 0, 256, 3000)
    yield Workload(_launch("histogram", np.int32(3000), x, np.zeros(256, np.int32)), {2: np.bincount(x, None, 256)})
    bins, weights = numbers(np.int32, 0, 16), numbers(np.float32, -99, 99)
    yield Workload(_launch("weigh_bins", bins, weights, np.zeros(16, np.float32)), {2: np.bincount(bins, weights, 16)})
    x = numbers(np.float32, -500, 500, (3, 200)) / 100
    powers = np.exp(x.astype(np.float64))
    call = Call("softmax", (np.int32(200), x, np.zeros_like(x)), grid=3)
    yield Workload(call, {2: powers / powers.sum(1, keepdims=True)}, tolerance=1e-5)


def _tiled(numbers: Numbers) -> Iterator[Workload]:
    x = numbers(np.float32, -99, 99, (20, 37))
    yield Workload(Call("transpose", (np.int32(20), np.int32(37), x, np.zeros_like(x)), (3, 2), (16, 16)), {3: x.T})
    weights = np.array([37, 20], "<i4").tobytes() + np.array([0.5, 0.125], "<f4").tobytes()
    inner = 0.5 * x[1:-1, 1:-1] + 0.125 * (x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1])
    yield Workload(Call("stencil", (weights, x, np.zeros_like(x)), (3, 2), (16, 16)), {2: np.pad(inner, 1)})
    a, b = numbers(np.float32, -9, 9, (48, 48)), numbers(np.float32, -9, 9, (48, 48))
    yield Workload(Call("matmul", (np.int32(48), a, b, np.zeros_like(a)), (3, 3), (16, 16)), {3: a @ b})


def _integers(numbers: Numbers) -> Iterator[Workload]:
    keys, buckets = numbers(np.uint64, 0, 1 << 63), np.uint64(1_000_000_000_039)
    h = keys + 0x9E3779B97F4A7C15
    h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9
    h = (h ^ h >> 27) * 0x94D049BB133111EB
    yield Workload(_launch("hash64", keys, buckets, np.zeros_like(keys)), {2: (h ^ h >> (h & 31) + 17) % buckets})

    starts, steps = numbers(np.uint32, 1, 200), np.zeros(_THREADS, np.int32)
    call, n = _launch("collatz", starts, steps.copy()), starts.astype(np.uint64)
    while (n != 1).any():
        steps += n != 1
        n = np.where(n == 1, 1, np.where(n % 2, 3 * n + 1, n // 2))
    yield Workload(call, {1: steps})

    a, b = (6 * numbers(np.int32, -(10**8), 10**8) for _ in range(2))
    yield Workload(_launch("gcd", a, b, np.zeros_like(a)), {2: np.gcd(a, b)})
    rows = numbers(np.int32, -99, 99, (_THREADS, 12))
    yield Workload(_launch("sort_rows", rows), {0: np.sort(rows)})

    state = numbers(np.uint32, 0, 1 << 32, (_THREADS, 80))
    call = _launch("spills", np.int32(4), state.copy())
    for k in list(range(80)) * 4:
        state[:, k] = state[:, k] * 33 + (state[:, (k + 7) % 80] >> 3)
    yield Workload(call, {1: state})
