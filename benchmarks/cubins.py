"""Instructions per second, cubin to cubin on one core with the checks, beside ptxas in the same run.

usage: python -m benchmarks.cubins [--torch]
"""

import cProfile
import os
import pstats
import sys
import time

from relower.arch import SM120
from relower.containers.cubin import read_cubin
from relower.jobs.checked import checked_port
from tools import agreement, native_code, toolchain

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


def port_rate(cubins: list[bytes]) -> float:
    """Warm: the loops are loaded and the forms known, as they are after a worker's first few cubins."""
    for cubin in cubins[::8]:
        checked_port(cubin, SM120, safe=False)
    start = time.process_time()
    for cubin in cubins:
        checked_port(cubin, SM120, safe=False)
    return instructions(cubins) / (time.process_time() - start)


def shares(cubins: list[bytes]) -> str:
    """Where the time goes. The profiler slows Python and not the compiled loops, so their share is a least."""
    with cProfile.Profile() as profile:
        port_rate(cubins)
    stats = pstats.Stats(profile)
    own = sum(row[2] for (file, _, _), row in stats.stats.items() if file.endswith("_loops.py"))
    within = {name: row[3] for (_, _, name), row in stats.stats.items()}
    parts = {
        "lowering and scheduling": within["drafts"],
        "checks": within["check_cubin"],
        "cubins": within["read_cubin"] + within["write_cubin"],
        "compiled loops, across all": own,
    }
    return ", ".join(f"{name} {seconds / stats.total_tt:.0%}" for name, seconds in parts.items())


def long_kernel(repeats: int, kernels: int) -> bytes:
    body = "s = s * o[t + N * n] + n; if (s & 4) o[t] = s;"
    steps = "".join(body.replace("N", str(step)) for step in range(repeats))
    text = "__global__ void kN(int* o, int n) { int t = threadIdx.x, s = N; STEPS }\n"
    return toolchain.cubin("".join(text.replace("N", str(k)).replace("STEPS", steps) for k in range(kernels)), 86)


def growth(what: str, small: bytes, large: bytes) -> str:
    sizes = instructions([large]) / instructions([small])
    slowdown = sizes * port_rate([small] * 8) / port_rate([large] * 8)
    return f"{sizes:.1f} times the {what} take {slowdown:.1f} times the time"


def main() -> None:
    peers = {
        "CUB": ptxas_rate([toolchain.ptx(CUB)]),
        "spconv": ptxas_rate(native_code.images("spconv-cu118", None)[::12]),
    }
    for name, rate in peers.items():
        print(f"{'ptxas, ' + name:28}{rate:10,.0f} instructions/s")
    for wheel, peer in [("faiss-gpu-cu11", "CUB"), ("spconv-cu118", "spconv"), ("torch", "spconv")]:
        if wheel != "torch" or "--torch" in sys.argv:
            rate = port_rate(cubins := agreement.sources(wheel))
            print(
                f"{'relower, ' + wheel:28}{rate:10,.0f} instructions/s, {rate / peers[peer]:.0f} times ptxas on {peer}"
            )
            print(f"    {shares(cubins[::5])}")
    print(growth("instructions in a kernel", long_kernel(200, 1), long_kernel(2000, 1)))
    print(growth("kernels in a cubin", long_kernel(10, 40), long_kernel(10, 400)))


if __name__ == "__main__":
    main()
