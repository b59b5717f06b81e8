"""The example kernels, built by relower and by LLVM's NVPTX back end with ptxas: python -m benchmarks.nvidia

Instructions are those that warps execute in the emulator. Cycles come from its model.
"""

import resource
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from statistics import geometric_mean

from relower.arch import SM90, SM120, Target
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.jobs.compiling.nvidia import compile_cubin
from relower.selftest.workloads import IR, Workload, workloads
from tools.cuda_ir import ptx
from tools.toolchain import PTXAS, run_on

SOURCE = Path(str(files("relower.selftest") / IR))


def timed(build: Callable[[], bytes]) -> tuple[bytes, float]:
    def seconds() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    build()  # loads and warms what it needs
    started = seconds()
    return build(), seconds() - started


def measure(cubin: bytes, workload: Workload) -> tuple[int, int, int]:
    emulator = Emulator(timed=True)
    if difference := workload.difference(workload.call.run(emulator, emulator.load(cubin))):
        raise SystemExit(f"{workload.call.kernel}: {difference}")
    registers = next(each.registers for each in read_cubin(cubin).functions if each.name == workload.call.kernel)
    return emulator.issued, emulator.cycles, registers


def compare(machine: Target) -> None:
    ours, our_time = timed(lambda: compile_cubin(SOURCE, machine))
    theirs, their_time = timed(lambda: run_on(PTXAS["13.0"], ptx(SOURCE.read_text()), ".ptx", f"-arch={machine.name}"))
    print(f"{machine.name:14}{'instructions':>24}{'cycles':>24}{'registers':>24}   (ours, ptxas, ratio)")
    ratios = []
    for workload in workloads():
        pairs = list(zip(measure(ours, workload), measure(theirs, workload), strict=True))
        ratios.append([a / b for a, b in pairs])
        print(f"{workload.call.kernel:14}" + "".join(f"{a:10}{b:8}{a / b:6.2f}" for a, b in pairs))
    print("geometric mean" + "".join(f"{geometric_mean(column):24.2f}" for column in zip(*ratios, strict=True)))
    print(f"CPU seconds to compile all: {our_time:.2f} with the checks; LLVM and ptxas {their_time:.2f}\n")


if __name__ == "__main__":
    for each in (SM120, SM90):
        compare(each)
