"""Instructions per second, cubin to cubin on one core with the checks, beside ptxas in the same run.

usage: python -m benchmarks.cubins [--torch]
"""

import cProfile
import gc
import os
import pstats
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import wheels
from relower.arch import SM120
from relower.cli import GARBAGE_THRESHOLD
from relower.containers.cubin import read_cubin
from relower.jobs.checked import checked_ports
from relower.jobs.porting.translator import LARGEST_SHARED_TASK
from tools import agreement, corpus, native_code, toolchain

ROUNDS = 3
CUB = """
#include <cub/cub.cuh>
template <class Key> void sort(void* work, size_t& size, Key* keys, int* values, int n) {
  cub::DeviceRadixSort::SortPairs(work, size, keys, keys + n, values, values + n, n);
  cub::DeviceScan::InclusiveSum(work, size, keys, keys + n, n);
  cub::DeviceReduce::Max(work, size, keys, keys + n, n);
}
template void sort(void*, size_t&, int*, int*, int);
template void sort(void*, size_t&, float*, int*, int);
template void sort(void*, size_t&, long long*, int*, int);
"""


def instructions(cubins: list[bytes]) -> int:
    return sum(len(function.code) // 16 for cubin in cubins for function in read_cubin(cubin).functions)


def ptxas_rate(sources: list[bytes]) -> float:
    before = os.times()
    cubins = [toolchain.run_on(toolchain.PTXAS["13.0"], source, ".ptx", "-arch=sm_120") for source in sources]
    after = os.times()
    return instructions(cubins) / (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def port_all(cubins: list[bytes]) -> None:
    """In tasks of the size that a worker gets."""
    task: list[bytes] = []
    for cubin in cubins:
        if sum(map(len, task)) + len(cubin) > LARGEST_SHARED_TASK:
            checked_ports(task, [SM120], safe=False)
            task = []
        task.append(cubin)
    checked_ports(task, [SM120], safe=False)


def port_rate(cubins: list[bytes]) -> float:
    """Warm: the loops are loaded and the forms known, as they are after a worker's first few cubins."""
    port_all(cubins[::8])
    start = time.process_time()
    port_all(cubins)
    seconds = time.process_time() - start
    return instructions(cubins) / seconds


def shares(cubins: list[bytes]) -> str:
    """Where the time goes. The profiler slows Python and not the compiled loops, so their share is a least."""
    with cProfile.Profile() as profile:
        port_all(cubins)
    stats = pstats.Stats(profile)
    within = {name: row[3] for (_, _, name), row in stats.stats.items()}
    parts = {
        "lowering and scheduling": within["drafts_together"],
        "checks": within["check_ports"],
        "cubins": within["read_cubin"] + within["write_portable"],
        "compiled loops, across all": sum(row[2] for (*_, name), row in stats.stats.items() if "_loops." in name),
    }
    return ", ".join(f"{name} {seconds / stats.total_tt:.0%}" for name, seconds in parts.items())


def folder_rate(cubins: list[bytes]) -> float:
    """The whole command, from its start to the last file written."""
    with tempfile.TemporaryDirectory() as folder:
        for number, cubin in enumerate(cubins):
            Path(folder, f"{number}.cubin").write_bytes(cubin)
        return instructions(cubins) / wheels.port(Path(folder), "--jobs", 1).wall


def long_kernel(repeats: int, kernels: int) -> bytes:
    body = "s = s * o[t + N * n] + n; if (s & 4) o[t] = s;"
    steps = "".join(body.replace("N", str(step)) for step in range(repeats))
    text = "__global__ void kN(int* o, int n) { int t = threadIdx.x, s = N; STEPS }\n"
    return toolchain.cubin("".join(text.replace("N", str(k)).replace("STEPS", steps) for k in range(kernels)), 86)


def growth(what: str, small: bytes, large: bytes) -> str:
    sizes = instructions([large]) / instructions([small])
    # One at a time, since the copies in a task would be repeats.
    small_rate, large_rate = (statistics.median(port_rate([each]) for _ in range(9)) for each in (small, large))
    slowdown = sizes * small_rate / large_rate
    return f"{sizes:.1f} times the {what} take {slowdown:.1f} times the time"


def main() -> None:
    gc.set_threshold(GARBAGE_THRESHOLD)
    peers = {"CUB": [toolchain.ptx(CUB)], "spconv": native_code.images("spconv-cu118", None)[::12]}

    def beside_ptxas(title: str, peer: str, measure: Callable[[], float]) -> None:
        """In turns, since a shared machine's speed drifts."""
        rounds = [(ptxas_rate(peers[peer]), measure()) for _ in range(ROUNDS)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"{title:24}{ours:10,.0f} instructions/s; ptxas on {peer} {theirs:,.0f}; {ours / theirs:.0f} times")

    for wheel, peer in [("faiss-gpu-cu11", "CUB"), ("spconv-cu118", "spconv"), ("torch", "spconv")]:
        if wheel != "torch" or "--torch" in sys.argv:
            beside_ptxas(wheel, peer, partial(port_rate, cubins := agreement.sources(wheel)))
            print(f"    {shares(cubins[::5])}", flush=True)
    if "--torch" in sys.argv:
        cubins = native_code.images(corpus.download(corpus.LATER_TORCH), 86)
        beside_ptxas("torch 2.4.1, a folder", "CUB", partial(folder_rate, [each for each in cubins if each[16] == 2]))
    print(growth("instructions in a kernel", long_kernel(200, 1), long_kernel(2000, 1)))
    print(growth("kernels in a cubin", long_kernel(10, 40), long_kernel(10, 400)))


if __name__ == "__main__":
    main()
