"""Compile, port and emulate random kernels, and list the differences: python -m tools.random_kernels COUNT [FIRST]"""

import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

from relower.arch import SM90, SM120
from relower.containers.cubin import read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.errors import Reason, Refused
from relower.retarget import retarget
from tools import random_source as shapes
from tools.toolchain import cubin

BATCH = 10  # kernels in one file. Each batch takes the next compiler, and the next native build.
COMPILERS = ((86, "13.0"), (80, "12.9"), (86, "11.8"))
NATIVE = (120, 90)


def call(seed: int) -> Call:
    random = np.random.default_rng(seed)
    structure = [
        random.integers(0, 2**32, shapes.WORDS, np.uint32),
        random.standard_normal(shapes.SINGLES, np.float32),
        random.standard_normal(shapes.DOUBLES),
        random.integers(0, 2**64, 2, np.uint64),
    ]
    buffers = [
        random.integers(0, 2**32, size, np.uint32) for size in (256, shapes.BLOCKS * shapes.THREADS * shapes.OUTPUTS, 4)
    ]
    arguments = [*buffers, b"".join(each.tobytes() for each in structure)]
    return Call(f"k{seed}", arguments, shapes.BLOCKS, shapes.THREADS, shared=8 * shapes.THREADS)


def outcome(image: bytes, launch: Call, seed: int, *, restless: bool = False) -> bytes | str:
    """What the kernel wrote, or how it failed."""
    emulator = Emulator(seed, restless=restless, patience=2_000_000)
    try:
        return b"".join(each.tobytes() for each in launch.run(emulator, emulator.load(image)).buffers.values())
    except Refused as fault:
        return str(fault)


def bears_restlessness(original: bytes, launch: Call, expected: bytes, tries: int) -> bool:
    """Whether the original's own use of uniform registers lets paths switch anywhere. Then the port's must too."""
    return all(outcome(original, launch, seed, restless=True) == expected for seed in range(tries))


def differences(seeds: range, tally: Counter[str]) -> Iterator[str]:
    number, source = seeds.start // BATCH, shapes.source(seeds)
    (sm, toolkit), native = COMPILERS[number % len(COMPILERS)], NATIVE[number % len(NATIVE)]
    original = cubin(source, sm, toolkit=toolkit)
    ports = {
        f"{target.name}{' --safe' * safe}": retarget(original, target, safe=safe)
        for target in (SM90, SM120)
        for safe in (False, True)
    }
    kernels = {each.name: each for each in read_cubin(original).functions}
    for seed in seeds:
        launch = call(seed)
        label = f"{launch.kernel} (sm_{sm}, CUDA {toolkit})"
        tally.update(kernels=1, instructions=len(kernels[launch.kernel].code) // 16)
        expected = outcome(original, launch, seed)
        if isinstance(expected, str):
            yield f"{label}: {expected}"
            continue
        restless = bears_restlessness(original, launch, expected, 1)
        tally.update(restless=restless)
        native_name = f"native sm_{native}"
        found = {native_name: outcome(cubin(source, native, virtual=sm), launch, seed)}
        if str(found[native_name]).startswith(Reason.UNKNOWN_INSTRUCTION):  # the table has every form that ports use
            tally["undecoded native builds"] += 1
            print(f"{label}, {native_name}: {found.pop(native_name)!s}")
        for name, ported in ports.items():
            (refusal,) = [each.refusal for each in ported.outcomes if each.name == launch.kernel]
            if refusal:  # not a wrong result, but worth a look
                tally["refused ports"] += 1
                print(f"{label}, {name}: refused: {refusal}")
                continue
            found[name] = outcome(ported.cubin, launch, seed + 1, restless=restless)
            if restless and found[name] != expected:
                calm = outcome(ported.cubin, launch, seed + 1)
                if calm != expected or not bears_restlessness(original, launch, expected, 100):  # one try may be lucky
                    found[name] = calm
        for name, result in found.items():
            if result != expected:
                yield f"{label}, {name}: {result if isinstance(result, str) else 'other results'}"


def main(count: int, first: int = 0) -> int:
    tally: Counter[str] = Counter(differences=0)
    for start in range(first, first + count, BATCH):
        for difference in differences(range(start, min(start + BATCH, first + count)), tally):
            tally["differences"] += 1
            print(difference)
        print(", ".join(f"{name}: {number:,}" for name, number in tally.items()), flush=True)
    return int(tally["differences"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
