"""The steps, in the order in which they run. Each lists its checks; only running one touches the card."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relower.device import Call
from relower.selftest.cases import COMPILED
from relower.selftest.records import Status
from relower.selftest.workloads import Workload, workloads
from tests.emulate.sass import cpm_cases
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.twin_cases import TWINS
from tools.gpu_kit.records import COMMON, Check, Kit, Outcome, failed_if
from tools.gpu_kit.sweep import sweep

MODES = ("safe", "tuned")
RUNGS = ("native", "rewritten", *MODES)
PROGRAM = Path(__file__).with_name("whole_program.cu")
LIBRARY_KERNELS = ("radix_sort", "scan_bins", "awq_product_128", "awq_product_with_asynchronous_copies")
TIMED = {"saxpy": "basic", "sgemm": "gemm", "wmma_gemm": "gemm", "block_sort": "cubsort"}  # and their files

_PROGRAM_CHECKS = ("variables", "cooperative launch", "99 KiB of shared memory", "texture", "heap", "assert")
_TIMED_LAUNCHES = 7


def _beside_numpy(kit: Kit, image: str, workload: Workload) -> Outcome:
    return failed_if(workload.difference(workload.call.run(kit.gpu, kit.gpu.load(kit.read(image)))))


def ladder(kit: Kit) -> Iterator[Check]:
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    saxpy = Workload(Call("saxpy", (np.int32(100), np.float32(2), x, y), block=128), {3: 2 * x + y})
    for name in (f"{rung}.{packing}" for rung in RUNGS for packing in ("cubin", "fatbin")):
        yield Check(name, partial(_beside_numpy, kit, f"ladder/{name}", saxpy))


def link_options(*sms: int) -> list[str]:
    """No PTX, so that the program runs on machine code or not at all."""
    return [f"-gencode=arch=compute_86,code=sm_{sm}" for sm in sms]


def _command(*words: object) -> Outcome:
    done = subprocess.run([*map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    ending = f" (status {done.returncode})" if done.returncode else ""
    return Outcome(Status.FAILED if ending else Status.PASSED, done.stdout.strip()[-600:] + ending)


def program(kit: Kit) -> Iterator[Check]:
    """The native build is the control: where it fails too, the port is not to blame."""
    old, native, ported = kit.work / "old", kit.work / "native", kit.work / "ported" / "old"

    def link(path: Path, sm: int) -> Outcome:
        nvcc = shutil.which("nvcc")
        tried = _command(nvcc, *link_options(sm), PROGRAM, "-o", path) if nvcc else failed_if("there is no nvcc")
        if tried.status is Status.PASSED:
            return Outcome(Status.PASSED, f"by {nvcc}")
        path.write_bytes(kit.read(f"program/{path.name}", COMMON))
        path.chmod(0o755)
        return Outcome(Status.SKIPPED, f"{tried.detail}; the kit's own build is used")

    yield Check("link for sm_86", partial(link, old, 86))
    yield Check("link for the card", partial(link, native, kit.sm))
    port = (sys.executable, "-P", "-m", "relower", "port", old, "--to", f"sm_{kit.sm}", "-o", f"{ported.parent}/")
    yield Check("relower port", partial(_command, *port))
    for number, name in enumerate(_PROGRAM_CHECKS):
        yield Check(f"{name}, native", partial(_command, native, number))
        yield Check(f"{name}, ported", partial(_command, ported, number))


def selftest(kit: Kit) -> Iterator[Check]:
    from relower.selftest import runner  # with Numba, which the ladder must not need

    bench = runner.Bench.choose(None)

    def run(name: str) -> Outcome:
        (verdict,) = bench.run(bench.cases([name]))
        figures = {"runs": [asdict(each) for each in verdict.runs], "slowdown": verdict.slowdown}
        if verdict.status is Status.FAILED and not verdict.relied_on:
            return Outcome(Status.SKIPPED, f"no, and ports do not rely on this: {verdict.detail}", figures)
        slowdown = f"{verdict.slowdown:.2f} times the native build's time" if verdict.slowdown else ""
        return Outcome(verdict.status, verdict.detail or slowdown, figures)

    # That case needs one version of llvmlite. The step `compiled` has its kernels ready made.
    yield from (Check(case.name, partial(run, case.name)) for case in bench.cases(()) if case.kernel != COMPILED)


def cpm_kernels(kit: Kit) -> Iterator[Check]:
    homes = json.loads(kit.read("cpm/homes.json"))

    def run(kernel: str, mode: str) -> Outcome:
        cpm_cases.CASES[kernel](Bench(kit.gpu, kit.read(f"cpm/{homes[kernel]}.{mode}"), kernel))  # asserts
        return Outcome(Status.PASSED)

    yield from (Check(f"{name}, {mode}", partial(run, name, mode)) for mode in MODES for name in cpm_cases.CASES)


def libraries(kit: Kit) -> Iterator[Check]:
    """Their results are exact, so the original in the emulator is the reference."""
    from relower.emulate.sass import Emulator

    symbols = json.loads(kit.read("libraries/symbols.json"))

    def run(name: str, mode: str) -> Outcome:
        benches = [
            Bench(device, kit.read(f"libraries/{name}.{build}"), symbols[name])
            for device, build in ((Emulator(), "original"), (kit.gpu, mode))
        ]
        for bench in benches:
            TWINS[name].launch(bench)
        return failed_if("it differs from the emulated original" * (benches[0].record != benches[1].record))

    yield from (Check(f"{name}, {mode}", partial(run, name, mode)) for mode in MODES for name in LIBRARY_KERNELS)


def compiled(kit: Kit) -> Iterator[Check]:
    yield from (Check(each.call.kernel, partial(_beside_numpy, kit, "compiled.cubin", each)) for each in workloads())


def _timed_call(kernel: str, multiprocessors: int) -> Call:
    """Long enough on a large card to dwarf the launch. Small integers keep every sum exact."""
    side, blocks = 128 * max(1, multiprocessors // 6), 2 * multiprocessors**2

    def numbers(count: int, kind: type[np.generic], bound: int = 4) -> np.ndarray:
        return np.resize(np.random.default_rng(0).integers(-bound, bound, 1_000_003).astype(kind), count)

    if kernel == "saxpy":
        x = numbers(2048 * blocks, np.float32)
        return Call(kernel, (np.int32(len(x)), np.float32(2), x, x), 8 * blocks, 256, launches=_TIMED_LAUNCHES)
    if kernel == "block_sort":
        return Call(kernel, (numbers(512 * blocks, np.int32, 2**31),), blocks, 128, launches=_TIMED_LAUNCHES)
    kind, tile, threads = {"sgemm": (np.float32, 128, 256), "wmma_gemm": (np.float16, 16, 32)}[kernel]
    factor, product = numbers(side**2, kind), np.zeros(side**2, np.float32)
    grid = (side // tile, side // tile)
    return Call(kernel, (factor, factor, product, np.int32(side)), grid, threads, launches=_TIMED_LAUNCHES)


def times(kit: Kit) -> Iterator[Check]:
    def run(kernel: str) -> Outcome:
        call = _timed_call(kernel, kit.gpu.card.multiprocessors)
        modules = {each: kit.gpu.load(kit.read(f"times/{TIMED[kernel]}.{each}")) for each in ("native", *MODES)}
        expected = call.run(kit.gpu, modules["native"]).buffers  # which also wakes the card's clocks
        seconds = {}
        for build, module in modules.items():
            buffers, seconds[build] = call.run(kit.gpu, module)
            if not all(np.array_equal(buffers[at], expected[at]) for at in expected):
                return failed_if(f"the {build} build's results are not the native build's")
        ratios = ", ".join(f"{mode} {seconds[mode] / seconds['native']:.2f} times that" for mode in MODES)
        return Outcome(Status.PASSED, f"native {seconds['native'] * 1000:.3f} ms, {ratios}", {"seconds": seconds})

    yield from (Check(kernel, partial(run, kernel)) for kernel in TIMED)


class Step(NamedTuple):
    checks: Callable[[Kit], Iterator[Check]]
    reserved: float  # seconds that the steps before it must leave
    patience: float = 25  # seconds for one check, after which it has hung


STEPS = {
    "ladder": Step(ladder, 0),
    "program": Step(program, 100, patience=200),  # the port compiles relower's loops
    "selftest": Step(selftest, 110, patience=90),
    "cpm-kernels": Step(cpm_kernels, 20),
    "libraries": Step(libraries, 20),
    "compiled": Step(compiled, 10),
    "sweep": Step(sweep, 80, patience=15),
    "times": Step(times, 30),
}
