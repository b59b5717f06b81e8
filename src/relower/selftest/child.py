"""One case, in a process of its own: python -m relower.selftest.child FOLDER

Each run is written as soon as it ends, so that the parent can tell which one hung or crashed.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relower.device import Call, Device, Finished, Launcher
from relower.driver import DriverError, Gpu, OldRuntime
from relower.errors import RelowerError, Unavailable
from relower.selftest.cases import COMPILED
from relower.selftest.records import Run, Status, Task, Variant
from relower.selftest.workloads import workloads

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
        self.task, self.host, self.remark = task, _device(task), ""
        self.launcher: Launcher = self.host
        if task.through_old_runtime and isinstance(self.host, Gpu):
            self.launcher = OldRuntime(self.host, task.kernel)
        peer, reference = self._reference()
        self.is_timed = peer is self.host and not task.emulated and task.under_load
        self.effort = _ON_CARD if isinstance(peer, Gpu) else _EMULATED
        self.calls = {"alone": _call(task.kernel, 1, _WARP, self.effort.rounds)}
        if task.under_load:
            blocks = peer.resident_blocks(reference, task.kernel, _BLOCK, _SHARED_PER_THREAD * _BLOCK)
            self.calls["under full occupancy"] = _call(task.kernel, blocks, _BLOCK, self.effort.rounds)
        self.expected = {name: self._repeat(peer, reference, call) for name, call in self.calls.items()}

    def _reference(self) -> tuple[Device, Any]:
        if not self.task.emulated:
            try:
                return self.host, self._load(self.host, self.task.ptx)
            except DriverError as error:
                self.remark = f"beside the emulator, on a small grid: the driver does not build the PTX ({error})"
        emulator = _emulator(None)
        return emulator, emulator.load(self.task.original)

    def _load(self, launcher: Launcher, image: bytes) -> Any:
        module = launcher.load(image)
        if launcher is self.host:
            self.host.attributes(module, self.task.kernel)  # a lazy driver reads the kernel only now
        return module

    def judge(self, variant: Variant) -> Run:
        turned_down = ""
        for how, image in (("", variant.image), *variant.spares):
            try:
                module = self._load(self.launcher, image)
            except DriverError as error:  # unlike a fault, this leaves the card of use
                turned_down = turned_down or str(error)
            else:
                found = self._compare(variant, module)
                remark = f"it loads only {how} ({turned_down})" if how else ""
                return replace(found, detail="; ".join(filter(None, (found.detail, remark))))
        return Run(variant.build, variant.safe, Status.FAILED, turned_down)

    def _compare(self, variant: Variant, module: Any) -> Run:
        run = partial(Run, variant.build, variant.safe)
        for name, call in self.calls.items():
            results, expected = self._repeat(self.launcher, module, call), self.expected[name]
            for result in results:
                if difference := _difference(result, expected[0]):
                    return run(Status.FAILED, f"{name}: {difference}")
        if variant.virtual_sm and self.launcher is self.host:
            found = self.host.attributes(module, self.task.kernel).virtual_sm
            if found != variant.virtual_sm:
                return run(Status.FAILED, f"it is right, but its PTX version is {found}, not {variant.virtual_sm}")
        if not self.is_timed:
            return run(Status.PASSED)
        ours, theirs = (min(each.seconds for each in runs) for runs in (results, expected))
        return run(Status.PASSED, "", ours, theirs)

    def _repeat(self, launcher: Launcher, module: Any, call: Call) -> list[Finished]:
        results = [call.run(launcher, module) for _ in range(self.effort.repeats if self.task.under_load else 1)]
        if printed := getattr(launcher, "printed", None):  # a card prints for itself
            print(*printed, sep="", end="")
            printed.clear()
        return results


class _CompiledTrial:
    """NumPy's results, for kernels that were never ported."""

    def __init__(self, task: Task) -> None:
        self.device, self.remark = _device(task), ""
        self.workloads = {each.call.kernel: each for each in workloads()}

    def judge(self, variant: Variant) -> Run:
        workload = self.workloads[variant.build]
        difference = workload.difference(workload.call.run(self.device, self.device.load(variant.image)))
        return Run(variant.build, variant.safe, Status.FAILED if difference else Status.PASSED, difference)


def _emulator(target: int | None) -> Device:
    from relower.emulate.sass import Emulator  # with Numba, which a run on a card need not wait for

    return Emulator(target=target)


def _device(task: Task) -> Device:
    return _emulator(task.target) if task.emulated else Gpu()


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
    yield Run("reference", False, Status.PASSED, trial.remark)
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
