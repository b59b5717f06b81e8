"""Time `relower port` from wheel to wheel, beside Python's zipfile repacking the same GPU files. Linux only.

usage: python -m benchmarks.wheels [--torch]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relower.containers.record import Fingerprint
from relower.containers.span import Span, chunks
from tools import corpus

FATBIN = bytes.fromhex("50ed55ba01001000")


class Cost(NamedTuple):
    wall: float
    processor: float
    largest: int  # MiB in one process
    together: int  # MiB in all, with shared pages counted once
    errors: str
    digest: str = ""  # of what was written

    def __str__(self) -> str:
        memory = f"{self.largest:5} MiB in one process, {self.together:5} MiB in all"
        return f"{self.wall:6.2f} s wall, {self.processor:6.2f} s CPU, {memory}"


def relower(*words: object, cache: Path | None = None) -> Cost:
    environment = {**os.environ, **({"XDG_CACHE_HOME": str(cache)} if cache else {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    command = [sys.executable, "-m", "relower", *map(str, words)]
    with tempfile.TemporaryFile("w+") as errors:
        start, together = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        for tick in range(sys.maxsize):
            pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if pid:
                break
            together = max(together, _memory_of_tree(process.pid) if tick % 20 == 10 else 0)
            time.sleep(0.01)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        cost = Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, together >> 10, errors.read())
    if process.returncode:
        sys.exit(f"{command} failed: {cost.errors}")
    return cost


def _memory_of_tree(pid: int) -> int:
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
        return own + sum(_memory_of_tree(int(child)) for child in children)
    return 0


def port(wheel: Path, *options: object, cache: Path | None = None, remembers: bool = False) -> Cost:
    options += ("--no-cache",) * (not remembers)
    with tempfile.TemporaryDirectory() as out:
        cost = relower("port", wheel, "--to", "sm_120", "--partial", "-o", out, *options, cache=cache)
        return cost._replace(digest=Fingerprint.of(chunks(map(Span.of, sorted(Path(out).iterdir())))).hash)


def repack(wheel: Path) -> tuple[float, float]:
    """Wall and CPU seconds for zipfile to unpack the members that hold GPU code, and deflate them at level 1."""
    with zipfile.ZipFile(wheel) as source, tempfile.TemporaryFile() as file:
        names = [name for name in source.namelist() if _has_fatbin(source, name)]
        start, used = time.perf_counter(), time.process_time()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for name in names:
                with source.open(name) as old, copy.open(name, "w") as new:
                    shutil.copyfileobj(old, new, 1 << 20)
        return time.perf_counter() - start, time.process_time() - used


def _has_fatbin(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as member:
        return any(FATBIN in chunk for chunk in iter(lambda: member.read(1 << 22), b""))


def beside_zipfile(wheel: Path) -> None:
    two, (wall, processor) = port(wheel, "--jobs", 2), repack(wheel)
    print(f"{wheel.name}\n{'  zipfile alone':32}{wall:6.2f} s wall, {processor:6.2f} s CPU")
    one, first = port(wheel, "--jobs", 1), port(wheel, "--jobs", 2, remembers=True)
    again = port(wheel, "--jobs", 2, remembers=True)
    three = port(wheel, "--jobs", 2, "--to", "sm_121", "--to", "sm_90")
    for title, cost in (("2 workers", two), ("1 worker", one), ("from the cache", again), ("three targets", three)):
        print(f"{'  ' + title:32}{cost}; {cost.wall / wall:.2f} times")
    is_same = len({each.digest for each in (two, one, first, again)}) == 1
    print(f"  two workers are {one.wall / two.wall:.2f} times as fast as one; the same bytes: {is_same}", flush=True)


def second_core(wheel: Path) -> float:
    """How much more two whole ports do at once than one alone. No sharing of one port can gain more."""
    alone = port(wheel, "--jobs", 1).wall
    with ThreadPoolExecutor(2) as threads:
        return 2 * alone / max(each.wall for each in threads.map(lambda _: port(wheel, "--jobs", 1), range(2)))


def with_members(count: int, folder: Path) -> Path:
    """cpm-kernels with more files, a tenth of them copies of a fatbin."""
    path = Path(shutil.copy(corpus.wheel("cpm-kernels"), folder))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        fatbin = archive.read("cpm_kernels/kernels/cuda/transpose.fatbin")
        for number in range(count):
            archive.writestr(f"cpm_kernels/more/{number}", b"text\n" * 1000 if number % 10 else fatbin)
    return path


def doctor_with_torch() -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        with zipfile.ZipFile(corpus.wheel("torch")) as archive:
            archive.extractall(next(Path(folder).glob("lib/*/site-packages")))
        return relower("doctor", "--python", folder, "--to", "sm_120")


def main() -> None:
    cpm = corpus.wheel("cpm-kernels")
    with tempfile.TemporaryDirectory() as folder:
        first = port(cpm, cache=Path(folder))
        print(f"{'cpm-kernels, first run':32}{first}; says that it compiles: {'compiling' in first.errors}")
        print(f"{'cpm-kernels, warm':32}{min(port(cpm, cache=Path(folder)) for _ in range(3))}")
        print(f"{'relower --help':32}{min(relower('--help') for _ in range(5)).wall:6.2f} s wall")
        port(cpm)
        for count in (5_000, 50_000):
            print(f"{f'with {count:,} more members':32}{port(with_members(count, Path(folder)))}")
    beside_zipfile(corpus.wheel("faiss-gpu-cu11"))
    print(f"  two ports at once do {second_core(corpus.wheel('faiss-gpu-cu11')):.2f} times the work of one")
    if "--torch" in sys.argv:
        beside_zipfile(corpus.wheel("torch"))
        beside_zipfile(corpus.download(corpus.LATER_TORCH))
        print(f"{'doctor, with torch installed':32}{doctor_with_torch()}")


if __name__ == "__main__":
    main()
