"""One case, in a process of its own: python -m relower.selftest.child FOLDER

Each run is written as soon as it ends, so that the parent can tell which one hung or crashed.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relower.containers.fatbin import SIGNATURE, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.driver import Gpu, OldRuntime
from relower.errors import RelowerError, Unavailable
from relower.jobs.devices import Call, Device, Finished
from relower.selftest.cases import COMPILED
from relower.selftest.records import Run, Status, Task, Variant
from relower.selftest.workloads import workloads

if TYPE_CHECKING:
    from relower.emulate.sass import Emulator

TASK, RUNS = "task.pickle", "runs.jsonl"
_WARP, _BLOCK, _SHARED_PER_THREAD = 32, 256, 8
_UNWRITTEN = 0xABABABAB


class _Effort(NamedTuple):
    rounds: int
    repeats: int  # a fault of timing need not show every time


_ON_CARD, _EMULATED = _Effort(rounds=200, repeats=3), _Effort(rounds=2, repeats=1)


def _call(kernel: str, blocks: int, threads: int, rounds: int) -> Call:
    random = np.random.default_rng(0)
    weights = random.bytes(4 * 24) + random.random(4, np.float32).tobytes() + random.random(2).tobytes()
    inputs, outputs = np.frombuffer(random.bytes(4 * 1024), np.uint32), np.full(blocks * threads, _UNWRITTEN, np.uint32)
    arguments = (inputs, outputs, np.zeros(16, np.uint32), np.uint32(rounds), weights)
    return Call(kernel, arguments, blocks, threads, _SHARED_PER_THREAD * threads)


def _difference(found: Finished, expected: Finished) -> str:
    for at, buffer in found.buffers.items():
        if len(wrong := np.flatnonzero(buffer != expected.buffers[at])):
            first = f"word {wrong[0]} is {buffer[wrong[0]]:#x}, not {expected.buffers[at][wrong[0]]:#x}"
            return f"{len(wrong):,} of {len(buffer):,} words of argument {at} differ; {first}"
    return ""


class _Trial:
    """The reference's results, and the means to compare a port with them."""

    def __init__(self, task: Task) -> None:
        self.task, self.effort = task, _EMULATED if task.emulated else _ON_CARD
        self.host = _emulator() if task.emulated else Gpu()
        self.device: Device = self.host
        if task.through_old_runtime and isinstance(self.host, Gpu):
            self.device = OldRuntime(self.host, task.kernel)
        reference = self.host.load(task.reference)
        self.calls = {"alone": _call(task.kernel, 1, _WARP, self.effort.rounds)}
        if task.under_load:
            blocks = self.host.resident_blocks(reference, task.kernel, _BLOCK, _SHARED_PER_THREAD * _BLOCK)
            self.calls["under full occupancy"] = _call(task.kernel, blocks, _BLOCK, self.effort.rounds)
        self.expected = {name: self._repeat(self.host, reference, call) for name, call in self.calls.items()}

    def judge(self, variant: Variant) -> Run:
        module = self.device.load(_unpacked(variant.image) if self.task.emulated else variant.image)
        if self.device is self.host and (found := self.host.virtual_sm(module, self.task.kernel)) != variant.virtual_sm:
            return Run(
                variant.build, variant.safe, Status.FAILED, f"its PTX version is {found}, not {variant.virtual_sm}"
            )
        for name, call in self.calls.items():
            results, expected = self._repeat(self.device, module, call), self.expected[name]
            for result in results:
                if difference := _difference(result, expected[0]):
                    return Run(variant.build, variant.safe, Status.FAILED, f"{name}: {difference}")
        if self.task.emulated or not self.task.under_load:
            return Run(variant.build, variant.safe, Status.PASSED)
        ours, theirs = (min(each.seconds for each in runs) for runs in (results, expected))
        return Run(variant.build, variant.safe, Status.PASSED, "", ours, theirs)

    def _repeat(self, device: Device, module: Any, call: Call) -> list[Finished]:
        results = [call.run(device, module) for _ in range(self.effort.repeats if self.task.under_load else 1)]
        if not isinstance(self.host, Gpu):  # a card prints for itself
            print(*self.host.printed, sep="", end="")
            self.host.printed.clear()
        return results


class _CompiledTrial:
    """NumPy's results, for kernels that were never ported."""

    def __init__(self, task: Task) -> None:
        self.device: Device = _emulator() if task.emulated else Gpu()
        self.workloads = {each.call.kernel: each for each in workloads()}

    def judge(self, variant: Variant) -> Run:
        workload = self.workloads[variant.build]
        difference = workload.difference(workload.call.run(self.device, self.device.load(variant.image)))
        return Run(variant.build, variant.safe, Status.FAILED if difference else Status.PASSED, difference)


def _emulator() -> "Emulator":
    from relower.emulate.sass import Emulator  # with Numba, which a run on a card need not wait for

    return Emulator()


def _unpacked(image: bytes) -> bytes:
    if not image.startswith(SIGNATURE):
        return image
    return read_fatbin(Span.of(image), 0, Limits()).images[-1].packed().unpack()


def runs(task: Task) -> Iterator[Run]:
    """One for each variant, up to the first that faults: a card is of no more use to a process after that."""
    try:
        trial = _CompiledTrial(task) if task.kernel == COMPILED else _Trial(task)
    except Unavailable as error:
        status = Status.SKIPPED if task.through_old_runtime else Status.FAILED
        yield Run("reference", False, status, str(error))
        return
    except RelowerError as error:
        yield Run("reference", False, Status.FAILED, str(error))
        return
    yield Run("reference", False, Status.PASSED)
    for variant in task.variants:
        try:
            yield trial.judge(variant)
        except RelowerError as error:
            yield Run(variant.build, variant.safe, Status.FAILED, str(error))
            return


def main(folder: Path) -> None:
    with (folder / RUNS).open("w") as file:
        for run in runs(pickle.loads((folder / TASK).read_bytes())):
            print(json.dumps(asdict(run)), file=file, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
