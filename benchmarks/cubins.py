"""Instructions per second, cubin to cubin on one core, beside ptxas in the same run."""

import os
import time

from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from relower.sass.targets import SM120
from tools import agreement, toolchain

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
    retarget(max(cubins, key=len), SM120)  # loads the compiled loops
    start = time.process_time()
    for cubin in cubins:
        retarget(cubin, SM120)
    return instructions(cubins) / (time.process_time() - start)


if __name__ == "__main__":
    baseline = ptxas_rate([toolchain.ptx(CUB)])
    print(f"{'ptxas, CUB':24}{baseline:12,.0f} instructions/s")
    rate = port_rate(agreement.sources("faiss-gpu-cu11"))
    print(f"{'relower, faiss':24}{rate:12,.0f} instructions/s, {rate / baseline:.0f} times ptxas")
