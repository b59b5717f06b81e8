"""Port what each CUDA release makes of the same kernels under each option: python -m tools.compilers [LIBNVRTC...]

PyPI has the ptxas of CUDA 11.7 and later. Older releases take part through their libnvrtc, which holds the same
compiler. The random kernels also run, each port beside its original.
"""

import ctypes
import json
import re
import sys
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from relower.arch import SM90, SM120
from relower.errors import Refused
from relower.jobs.checked import checked, drafts_of
from tools import corpus, random_kernels, random_source, toolchain, wide_ptx

OPTIONS = ("", "-rdc=true", "-maxrregcount=32", "-lineinfo")
_KERNELS = 3  # random ones, for each release and option
_STATEMENTS = 97  # of `wide_ptx`, each release and option takes every so many, and starts at another


def _assemblers() -> Iterator[tuple[str, Path]]:
    for entry in json.loads(Path(__file__).with_name("assemblers.json").read_text()):
        release = entry["requirement"].partition("==")[2].rpartition(".")[0]
        with zipfile.ZipFile(corpus.download(entry)) as wheel:
            ptxas = Path(wheel.extract("nvidia/cuda_nvcc/bin/ptxas", toolchain.CACHE / "ptxas" / release))
        ptxas.chmod(0o755)
        yield release, ptxas
    yield from sorted(toolchain.PTXAS.items())


def _assemble(ptxas: Path, ptx: bytes, sm: int, option: str) -> bytes:
    ptx = re.sub(rb"\.version \S+", b".version 7.7", ptx, count=1)
    words = ["--compile-only" if option == "-rdc=true" else option] * bool(option)
    return _linked(toolchain.run_on(ptxas, ptx, ".ptx", f"-arch=sm_{sm}", *words), sm, option)


def _linked(cubin: bytes, sm: int, option: str) -> bytes:
    if option != "-rdc=true":
        return cubin
    return toolchain.run_on(toolchain.BIN / "nvlink", cubin, ".cubin", f"-arch=sm_{sm}")


def _by_nvrtc(library: Path, source: str, sm: int, option: str) -> bytes:
    for builtins in library.parent.glob("libnvrtc-builtins.so.*.*.*"):
        ctypes.CDLL(str(builtins))
    nvrtc, program, size = ctypes.CDLL(str(library)), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    words = [f"-arch=sm_{sm}".encode(), *[option.encode()] * bool(option)]
    if nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words)):
        raise RuntimeError(f"{library} cannot compile the random kernels with {words}")
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetCUBIN(program, cubin := ctypes.create_string_buffer(size.value))
    return _linked(cubin.raw, sm, option)


def _statements(ptxas: Path, first: int, sm: int, option: str) -> bytes:
    """Less those that this release rejects."""
    chosen = list(enumerate(wide_ptx.statements()))[first % _STATEMENTS :: _STATEMENTS]
    kernels = [wide_ptx.kernel(f"s{number}", text) for number, text in chosen]
    while True:
        try:
            return _assemble(ptxas, wide_ptx.module(sm, kernels), sm, option)
        except RuntimeError as error:
            if not (rejected := {int(line) - 2 for line in re.findall(r"line (\d+); (?:error|fatal)", str(error))}):
                raise
            kernels = [each for at, each in enumerate(kernels) if at not in rejected]


class _Sweep:
    def __init__(self) -> None:
        self.tally = Counter[str](different=0)
        self.refusals: dict[str, list[str]] = defaultdict(list)

    def port(self, label: str, original: bytes, seeds: range = range(0)) -> None:
        expected = {seed: random_kernels.outcome(original, random_kernels.call(seed), seed) for seed in seeds}
        try:
            ports = [checked(each, safe=False) for each in drafts_of(original, (SM90, SM120), safe=False)]
        except Refused as refusal:
            self.refusals[str(refusal)].append(label)
            return
        for ported in ports:
            for each in ported.outcomes:
                self.tally["refused" if each.refusal else "retried" if each.retried else "ported"] += 1
                if why := each.refusal or each.retried:
                    self.refusals[re.sub(r"\b(0x\w+|U?[RP]\d+)", "_", str(why))].append(f"{label} {each.name}")
            for seed in (seed for seed in seeds if not any(e.refusal for e in ported.outcomes if e.name == f"k{seed}")):
                found = random_kernels.outcome(ported.cubin, random_kernels.call(seed), seed + 1)
                is_same = found == expected[seed] and isinstance(found, bytes)
                self.tally["same results" if is_same else "different"] += 1
                if not is_same:
                    print(f"{label} k{seed}: {found if isinstance(found, str) else 'other results'}")


def main(libraries: list[str]) -> int:
    sweep, number = _Sweep(), 0
    releases = [(Path(each).name, Path(each), False) for each in libraries]
    for release, program, is_ptxas in releases + [(*each, True) for each in _assemblers()]:
        for option in OPTIONS:
            number += 1
            sm, seeds = (80, 86)[number // len(OPTIONS) + number & 1], range(number * _KERNELS, (number + 1) * _KERNELS)
            label, source = f"{release} sm_{sm} {option}", random_source.source(seeds)
            if is_ptxas:
                sweep.port(label, _assemble(program, toolchain.old_ptx(source, sm), sm, option), seeds)
                sweep.port(label, _statements(program, number, sm, option))
            else:
                sweep.port(label, _by_nvrtc(program, source, sm, option), seeds)
        print(release, dict(sweep.tally), flush=True)
    for why, places in sorted(sweep.refusals.items()):
        print(f"{len(places)} times {why}\n    as in {places[0]}")
    return int(sweep.tally["different"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
