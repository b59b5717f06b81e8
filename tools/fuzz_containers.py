"""Feed mutated files to the cubin, fatbin, ELF, PE and wheel readers, and rewrite those that are accepted.

usage: python -m tools.fuzz_containers [COUNT [FIRST]]

Each input follows from its number alone. It must be read or rejected within 10 s and 2 GiB, with no other exception.
"""

import io
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

from relower.arch import SM120
from relower.containers.binary import read_binary
from relower.containers.cubin import read_cubin, require_portable
from relower.containers.fatbin import CUBIN, assemble
from relower.containers.limits import Limits
from relower.containers.span import Span, Spool, chunks
from relower.containers.wheel import Wheel
from relower.errors import RelowerError
from relower.jobs.survey.advice import warnings
from relower.jobs.survey.gpu_files import GpuFile, in_archive
from relower.jobs.survey.plan import plan
from tests.containers import samples
from tools import toolchain

SECONDS, MEMORY = 10, 2 << 30
_EDGES = (0, 1, 7, 8, 64, 0xFF, 0xFFFF, 1 << 20, (1 << 30) - 1, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 63, -8, -1)
_LANDMARKS = re.compile(rb"\x7fELF|\x50\xed\x55\xba|\xb1CbF|\x02\x00\x01\x01|PE\0\0|\.nv_fatb|PK\x01\x02|PK\x05\x06")


@cache
def seeds() -> list[tuple[str, bytes, list[int]]]:
    """Each with the offsets of its bytes that are not zero, and more often of those near a header."""
    images = [(sm, samples.cubin(sm), b"k.cu") for sm in (80, 86, 90)]
    packed = [
        samples.nvidia_fatbin(images, "-compress-all", option)
        for option in ("-compress-mode=speed", "-compress-mode=size", "-concat")
    ]
    with tempfile.TemporaryDirectory() as folder:
        wheel = samples.wheel(Path(folder)).read_bytes()
    by_kind = {
        "cubin": [samples.cubin(86), toolchain.cubin(samples.SOURCE % 1, 86), samples.cubin(120)],
        "fatbin": [samples.fatbin(86, samples.ptx_entry(50)), *packed],
        "elf": [
            samples.library(packed[0], packed[2]),
            samples.library(packed[0], flags="-pie -fPIE"),
            samples.without_sections(samples.library(packed[0], flags="-shared -fPIC -Wl,--build-id=none")),
            samples.nvcc_library("-rdc=true"),
        ],
        "pe": [samples.dll(*packed[:2]), samples.dll(packed[0], checksum=1, certificate=b"a certificate...")],
        "wheel": [wheel],
    }
    return [(kind, blob, _places(blob)) for kind, blobs in by_kind.items() for blob in blobs]


def _places(blob: bytes) -> list[int]:
    headers = [at for match in _LANDMARKS.finditer(blob) for at in range(match.start(), match.start() + 160)]
    return [at for at, byte in enumerate(blob) if byte] + 4 * [at for at in (*headers, *range(800)) if at < len(blob)]


def mutated(number: int) -> tuple[str, bytes]:
    dice = random.Random(number)
    kind, seed, places = dice.choice(seeds())
    blob = bytearray(seed)
    for at in dice.choices(places, k=dice.choice((1, 1, 2, 4, 16))):
        width = dice.choice((1, 2, 4, 8))
        at -= at % width
        old = int.from_bytes(blob[at : at + width], "little")
        new = dice.choice((dice.choice(_EDGES), dice.getrandbits(64), old + dice.randint(-64, 64), old ^ 1 << at % 8))
        blob[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return kind, bytes(blob[: dice.randrange(len(blob))] if dice.random() < 0.05 else blob)


def is_accepted(kind: str, blob: bytes) -> bool:
    try:
        _rewrite_wheel(blob) if kind == "wheel" else _rewrite_binary(blob)
    except RelowerError:
        return False
    return True


def _rewrite_binary(blob: bytes) -> None:
    binary = read_binary(Span.of(blob), Limits())
    warnings(plan(GpuFile("k", binary), SM120))
    if not (binary.host and binary.host.obstacle):
        doubled = {each.offset: assemble(2 * [entry.span for entry in each.entries]) for each in binary.fatbins}
        for _ in chunks(binary.with_fatbins(doubled)):
            pass
    for image in (image for fatbin in binary.fatbins for image in fatbin.images if image.kind == CUBIN):
        cubin = read_cubin(image.packed().unpack())
        if cubin.sm < 90:
            require_portable(cubin)


def _rewrite_wheel(blob: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Spool()) as spool:
        Path(folder, "k.whl").write_bytes(blob)
        wheel = Wheel(Path(folder, "k.whl"), Limits())
        files = {file.name: [b"new"] for file in in_archive(wheel, spool, Limits())}
        wheel.write(io.BytesIO(), wheel.name.ported({120}), files)


def _give_up(*_: object) -> None:
    raise RuntimeError(f"more than {SECONDS} s")


def main(count: int = 110_000, first: int = 0) -> int:
    seeds()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGALRM, _give_up)
    tally: Counter[tuple[str, str]] = Counter()
    slowest = 0.0
    for number in range(first, first + count):
        kind, blob = mutated(number)
        start = time.monotonic()
        signal.alarm(SECONDS)
        try:
            tally[kind, "accepted" if is_accepted(kind, blob) else "rejected"] += 1
        except Exception:
            tally[kind, "FAILED"] += 1
            print(f"input {number} ({kind}):\n{traceback.format_exc(limit=-2)}")
        slowest = max(slowest, time.monotonic() - start)
    signal.alarm(0)
    for (kind, fate), times in sorted(tally.items()):
        print(f"{kind:8}{fate:10}{times:8,}")
    print(f"slowest input {slowest:.2f} s, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return any(fate == "FAILED" for _, fate in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
