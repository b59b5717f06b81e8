"""Port whole wheels for every target, with the checks on, and print a table of what was ported and what refused.

    python -m tools.coverage [WHEEL...]

A WHEEL is a name in tests/corpus.json or a file; the default is the whole corpus.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import relower
from relower.arch import SOURCES, TARGETS, Target
from relower.containers import elf
from relower.containers.cubin import read_cubin
from relower.containers.fatbin import CUBIN, Packed
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.containers.wheel import Wheel
from relower.jobs.porting.worker import Load, translate
from relower.jobs.survey.gpu_files import in_archive
from relower.jobs.survey.support import supports_of
from relower.sass.occupancy import largest_block
from tools import corpus


class Kernel(NamedTuple):
    name: str
    reason: str | None
    registers: tuple[int, int]


class Sources(NamedTuple):
    """A wheel's loadable cubins, each library's for its preferred architecture, without NVIDIA's own."""

    cubins: Counter[tuple[Packed, int]]
    kernels: int
    launch_bounds: dict[str, int]
    native: set[int]  # the targets that some library has code for


class Row(NamedTuple):
    wheel: str
    target: str
    is_whole: bool
    kernels: int
    ported: int
    refusals: Counter[str]
    shrunk: int

    def __str__(self) -> str:
        refusals = ", ".join(f"{reason} {count:,}" for reason, count in self.refusals.most_common()) or "none"
        way = "wheel" if self.is_whole else "cubins"
        cells = (self.wheel, self.target, way, f"{self.kernels:,}", f"{self.ported:,}", refusals, str(self.shrunk))
        return f"| {' | '.join(cells)} |"


def read_sources(path: Path) -> Sources:
    cubins: Counter[tuple[Packed, int]] = Counter()
    native = set()
    with closing(Spool()) as spool:
        for file in in_archive(Wheel(path, Limits()), spool, Limits()):
            fatbins = file.binary.fatbins if file.binary and not file.product else ()
            own = [each.fatbin for each in supports_of(file, fatbins, TARGETS[0].sm, None) if not each.product]
            images = [image for fatbin in own for image in fatbin.images if image.kind == CUBIN]
            present = {image.sm for image in images}
            source = next((each.sm for each in SOURCES if each.sm in present), None)
            cubins.update((image.packed(), image.sm) for image in images if image.sm == source)
            native |= present & {target.sm for target in TARGETS}
    kernels, bounds = 0, dict[str, int]()
    for key in list(cubins):
        cubin = read_cubin(key[0].unpack())
        if cubin.layout.header["type"] != elf.ET_EXEC:  # the linker's input, which no driver loads
            del cubins[key]
        for function in (each for each in cubin.functions if each.is_kernel and key in cubins):
            kernels += cubins[key]
            bounds[function.name] = max(bounds.get(function.name, 0), function.max_threads or largest_block(1))
    return Sources(cubins, kernels, bounds, native)


def measure(path: Path, pool: Executor) -> Iterator[Row]:
    sources = read_sources(path)
    whole = [target for target in TARGETS if target.sm not in sources.native and "-win_" not in path.name]
    ported = _port_whole(path, whole, pool) if whole else {}
    for target in TARGETS:
        kernels = ported[target] if target in whole else list(_port_cubins(sources, target, pool))
        refusals = Counter(each.reason for each in kernels if each.reason)
        done = [each for each in kernels if not each.reason]
        shrunk = sum(shrinks(each, sources.launch_bounds[each.name]) for each in done)
        name = " ".join(path.name.split("-")[:2])
        yield Row(name, target.name, target in whole, sources.kernels, len(done), refusals, shrunk)


def shrinks(kernel: Kernel, launch_bound: int) -> bool:
    before, after = map(largest_block, kernel.registers)
    return after < min(before, launch_bound)


def _port_whole(path: Path, targets: list[Target], pool: Executor) -> dict[Target, list[Kernel]]:
    with tempfile.TemporaryDirectory() as folder:
        names = [target.name for target in targets]
        report = relower.port(path, names, folder, force=True, partial=True, executor=pool)
    return {
        target: [
            Kernel(each.name, each.reason, each.registers) for each in report.kernels if each.target == target.name
        ]
        for target in targets
    }


def _port_cubins(sources: Sources, target: Target, pool: Executor) -> Iterator[Kernel]:
    results = pool.map(partial(_port_cubin, target), sources.cubins)
    for copies, kernels in zip(sources.cubins.values(), results, strict=True):
        yield from kernels * copies


def _port_cubin(target: Target, source: tuple[Packed, int]) -> list[Kernel]:
    outcomes = translate([Load(*source, (target,))], safe=False)[0][0].outcomes
    return [
        Kernel(each.name, each.refusal and each.refusal.reason, each.registers) for each in outcomes if each.is_kernel
    ]


def main(wheels: list[str]) -> bool:
    print("| Wheel | Target | Ported as | Kernels | Ported | Refused | Largest block shrank |\n" + "|---" * 7 + "|")
    is_complete = True
    with ProcessPoolExecutor() as pool:
        for wheel in wheels:
            for row in measure(corpus.wheel(wheel) if wheel in corpus.WHEELS else Path(wheel), pool):
                print(row, flush=True)
                is_complete &= row.ported == row.kernels and not row.shrunk
    return is_complete


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or list(corpus.WHEELS)))
