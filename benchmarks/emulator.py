"""The emulator's speed in warp instructions a second of CPU time: python -m benchmarks.emulator

The peer is the least that any emulator built on NumPy could do for a warp's instruction: one addition of 32 words.
"""

import time
import timeit

import numpy as np

from relower.arch import SM120
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tools import random_kernels, random_source
from tools.toolchain import cubin, kernel_source

GOAL = 100_000


def workloads() -> dict[str, tuple[str, list[Call]]]:
    random = np.random.default_rng(0)
    vector, matrix = random.random(1 << 19, np.float32), random.random((256, 256), np.float32)
    keys, halves, size = (
        random.integers(2**31, size=(32, 512), dtype=np.int32),
        matrix.astype(np.float16),
        np.int32(256),
    )
    return {
        "saxpy": (
            kernel_source("basic"),
            [Call("saxpy", [np.int32(len(vector)), np.float32(2), vector, vector], 2048, 256)],
        ),
        "sgemm": (kernel_source("gemm"), [Call("sgemm", [matrix, matrix, matrix, size], (2, 2), 256)]),
        "tensor cores": (kernel_source("gemm"), [Call("wmma_gemm", [halves, halves, matrix, size], (16, 16))]),
        "radix sort": (kernel_source("cubsort"), [Call("block_sort", [keys], 32, 128)]),
        "radix sort, one block": (kernel_source("cubsort"), [Call("block_sort", [keys], 1, 128)]),
        "random, six warps each": (random_source.source(range(10)), [random_kernels.call(seed) for seed in range(10)]),
    }


def rate(image: bytes, calls: list[Call]) -> tuple[int, float]:
    emulator, started = Emulator(), time.process_time()
    module = emulator.load(image)
    for call in calls:
        call.run(emulator, module)
    return emulator.issued, emulator.issued / (time.process_time() - started)


def main() -> None:
    words = np.arange(32, dtype=np.uint32)
    peer = 10**5 / timeit.timeit(lambda: words + words, timer=time.process_time, number=10**5)
    print(f"one NumPy addition for each warp: {peer:,.0f} a second; the goal for whole grids: {GOAL:,}")
    print(f"{'':24}{'instructions':>14}{'sm_86':>12}{'ported to sm_120':>18}")
    for name, (source, calls) in workloads().items():
        original = cubin(source, 86)
        ported = retarget(original, SM120).cubin
        (count, before), (_, after) = rate(original, calls), rate(ported, calls)
        print(f"{name:24}{count:14,}{before:12,.0f}{after:18,.0f}")


if __name__ == "__main__":
    main()
