"""Ported code beside a native build: modelled cycles, instructions, stall counts and occupancy.

usage: python -m benchmarks.ported_code [--torch] [--chart FILE.svg]
"""

import re
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from relower.arch import ARCHITECTURES, SM90, SM120, Target
from relower.containers.cubin import Function, read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from relower.sass.codec import decode
from relower.sass.columns import FORM
from relower.sass.forms import flags
from relower.sass.syntax import Unit
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.cases import CASES
from tests.emulate.sass.twin_cases import TWINS
from tools import agreement, corpus, toolchain
from tools.native_code import linked_kernels

NOP = 0x918
STALL_BIT = 105
IS_DOUBLE = flags(lambda form: form.unit in (Unit.DOUBLE, Unit.WIDE_CONVERSION, Unit.DOUBLE_MMA))
MOST_WARPS = {90: 64, 120: 48}
port = cache(retarget)


def cycles(launch: Callable[[Bench], None], image: bytes, kernel: str) -> int:
    emulator = Emulator(timed=True)
    launch(Bench(emulator, image, kernel))
    return emulator.cycles


def own_kernels(target: Target) -> Iterator[tuple[str, float]]:
    for case in CASES.values():
        source = toolchain.kernel_source(case.file)
        ported = port(toolchain.cubin(source, 86), target)
        if case.least_sm <= 86 and not any(each.refusal for each in ported.outcomes if each.name == case.kernel):
            native = toolchain.cubin(source, target.sm)
            yield case.kernel, cycles(case.check, ported.cubin, case.kernel) / cycles(case.check, native, case.kernel)


def shipped_kernels() -> Iterator[tuple[str, float]]:
    for name, (wheel, pattern, launch) in TWINS.items():
        kernel = min(each for each in linked_kernels(wheel, 86) if re.search(pattern, each))
        ported = port(linked_kernels(wheel, 86)[kernel], SM90).cubin
        yield name, cycles(launch, ported, kernel) / cycles(launch, linked_kernels(wheel, 90)[kernel], kernel)


def working_instructions(function: Function) -> int:
    return int(np.count_nonzero(np.frombuffer(function.code, "<u2")[::8] & 0xFFF != NOP))


def stall_counts(function: Function) -> int:
    """Their sum, with those of NOPs."""
    return int(((np.frombuffer(function.code, "<u8")[1::2] >> np.uint64(STALL_BIT - 64)) & np.uint64(15)).sum())


def has_doubles(function: Function, sm: int) -> bool:
    """Whether it has instructions that the GeForce cards pad."""
    forms = decode(function.code, ARCHITECTURES[sm].isa)[:, FORM]
    return bool(IS_DOUBLE()[forms].any())


def resident_warps(function: Function, target: Target) -> int:
    return min(MOST_WARPS[target.sm], 16384 // (-(-max(1, function.registers) // 8) * 256) * 4)


def size_and_occupancy(wheel: str, target: Target) -> str:
    sums, kept, count = np.zeros((2, 3), np.int64), 0, 0
    for cubin in map(read_cubin, agreement.sources(wheel)):
        for old, new in zip(cubin.functions, read_cubin(retarget(cubin, target).cubin).functions, strict=True):
            is_single = not has_doubles(old, cubin.sm)
            sums += [
                [working_instructions(each), stall_counts(each), stall_counts(each) * is_single] for each in (old, new)
            ]
            count += old.is_kernel
            kept += old.is_kernel and resident_warps(old, target) == resident_warps(new, target)
    return " | ".join([*(f"{growth:+.1%}" for growth in sums[1] / sums[0] - 1), f"{kept:,} of {count:,}"])


def chart(series: dict[str, dict[str, float]]) -> str:
    """A dot for each kernel, on a logarithmic axis."""

    def x(ratio: float) -> float:
        return round(420 + 170 * float(np.log2(ratio)), 1)

    bottom = 20 + 50 * len(series)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for tick in (0.5, 0.75, 1, 1.1, 1.5, 2):
        parts.append(f'<path d="M{x(tick)} 10V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for row, (title, ratios) in enumerate(series.items()):
        parts.append(f'<text x="8" y="{44 + 50 * row}">{title}</text>')
        for at, ratio in enumerate(ratios.values()):
            parts.append(
                f'<circle cx="{x(ratio)}" cy="{26 + 50 * row + at * 11 % 29}" r="3" fill="#1f6fb2" opacity=".6"/>'
            )
    parts.append(f'<text x="420" y="{bottom + 36}" text-anchor="middle">modelled cycles, ported over native</text>')
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 46}" font-family="sans-serif">'
    return "\n".join([frame, *parts, "</svg>\n"])


def main() -> None:
    series = {f"test kernels, {target.name}": dict(own_kernels(target)) for target in (SM120, SM90)}
    series["three wheels, sm_90"] = dict(shipped_kernels())
    print("| Baseline | Kernels | Geometric mean | Worst |\n|---|---|---|---|")
    for title, ratios in series.items():
        worst = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.get)[:-4:-1])
        print(f"| {title} | {len(ratios)} | {statistics.geometric_mean(ratios.values()):.2f} | {worst} |", flush=True)
    if "--chart" in sys.argv:
        Path(sys.argv[sys.argv.index("--chart") + 1]).write_text(chart(series))
    print("\n| Wheel | Target | Instructions | Stall counts | In kernels without fp64 | Keep occupancy |")
    print("|---" * 6 + "|")
    for wheel in (each for each in corpus.WHEELS if each != "torch" or "--torch" in sys.argv):
        for target in (SM120, SM90):
            print(f"| {wheel} | {target.name} | {size_and_occupancy(wheel, target)} |", flush=True)


if __name__ == "__main__":
    main()
