"""Run the steps, each in processes of its own, and write what they found. run.sh starts this."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from relower.device import Card
from relower.driver import find_card
from relower.errors import RelowerError, Unavailable
from relower.selftest.records import Status
from tools.gpu_kit import sweep, vectors
from tools.gpu_kit.records import Kit
from tools.gpu_kit.steps import STEPS

Result: TypeAlias = dict[str, Any]

FORMAT = 1
SECONDS = 450.0  # for all the steps; saving takes a little more
FAILED, NOTHING_RAN = 1, 3
_SHOWN = 16  # lines for one step; the report has them all
_LONGEST_LOG = 8 << 20
_PACKAGES = ("numpy", "numba", "llvmlite", "cuda-bindings")


def _failure(name: str, detail: str) -> Result:
    return {"name": name, "status": Status.FAILED, "detail": detail, "figures": {}}


def _watch(command: list[str], results: Path, log: TextIO, patience: float, deadline: float) -> str:
    """Returns why the process ended, or nothing if it chose to. Its own children end with it."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    try:
        size, limit = 0, time.monotonic() + patience
        while time.monotonic() < min(limit, deadline):
            with suppress(subprocess.TimeoutExpired):
                return f"the process ended with status {status}" if (status := process.wait(0.2)) else ""
            if size < (size := results.stat().st_size):
                limit = time.monotonic() + patience
        return f"no result after {patience:g} seconds" if limit < deadline else "cut short: the step's time ran out"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process can be stuck in the driver
            process.wait(3)


def run_step(kit: Kit, step: str, log: TextIO, patience: float, deadline: float) -> list[Result]:
    """After a fault, a crash or a hang, a new process takes up the next check."""
    done: list[Result] = []
    while True:
        results = kit.work / f"{step}.{len(done)}.jsonl"
        results.write_text("")
        words = (sys.executable, "-P", "-m", "tools.gpu_kit.child", kit.folder, kit.work, kit.sm, step, len(done))
        ending = _watch([*map(str, words), str(results)], results, log, patience, deadline)
        *lines, _unfinished = results.read_text().split("\n")
        if not lines:
            return [*done, _failure("(start)", f"{ending}; log.txt may say why")]
        names, *found = map(json.loads, lines)
        done += found
        if len(done) < len(names) and (ending or not found):
            done.append(_failure(names[len(done)], ending))
        if len(done) == len(names):
            return done
        if time.monotonic() >= deadline:
            return [*done, _failure("(the rest)", f"{len(names) - len(done):,} checks were not reached in time")]


def _summary(step: str, results: list[Result], seconds: float) -> Iterator[str]:
    counts = Counter(each["status"] for each in results)
    yield f"{step}: {', '.join(f'{count:,} {status}' for status, count in counts.items())} in {seconds:.0f} s"
    told = sorted((each for each in results if each["detail"]), key=lambda each: each["status"] != Status.FAILED)
    yield from (
        f"  {each['status']:8}{each['name']}: {' '.join(each['detail'].split())[:200]}" for each in told[:_SHOWN]
    )
    if len(told) > _SHOWN:
        yield f"  and {len(told) - _SHOWN:,} more in report.json"


def _card(folder: Path) -> Card:
    card = find_card()
    if not (folder / "cargo" / f"sm_{card.sm}.zip").exists():
        raise Unavailable(f"{card.name} is sm_{card.sm}, for which this kit holds nothing")
    return card


def run(folder: Path, work: Path, out: Path, steps: list[str]) -> int:
    end = time.monotonic() + SECONDS
    versions = {each.name: each.version for each in distributions() if each.name in _PACKAGES}
    system = f"{platform.platform()}, Python {platform.python_version()}"
    report = {"format": FORMAT, "commit": (folder / "COMMIT").read_text().strip(), "system": system, **versions}
    report |= {"card": None, "passed": False, "steps": {}}
    out.mkdir(parents=True, exist_ok=True)
    (out / "vectors.npz").unlink(missing_ok=True)  # an earlier run's
    with (out / "log.txt").open("w") as log, (out / "summary.txt").open("w") as summary:

        def tell(*lines: str) -> None:
            """The report is whole after each step, in case the machine is taken away."""
            for file in (sys.stdout, summary):
                print(*lines, sep="\n", file=file, flush=True)
            (out / "report.json").write_text(json.dumps(report, indent=1))

        try:
            card = _card(folder)
        except RelowerError as error:
            tell(f"Nothing ran: {error}")
            return NOTHING_RAN
        kit, report["card"] = Kit(folder, work, card.sm), asdict(card)
        tell(f"{card.name}, sm_{card.sm}, CUDA {card.driver}")
        for at, step in enumerate(steps):
            started, deadline = time.monotonic(), end - sum(STEPS[each].reserved for each in steps[at + 1 :])
            results = report["steps"][step] = run_step(kit, step, log, STEPS[step].patience, deadline)
            if records := [vector for each in results if (vector := each.pop("vector", None))]:
                vectors.save(out / "vectors.npz", card, sweep.inputs(kit), records)
            tell(*_summary(step, results, time.monotonic() - started))
        log.truncate(min(_LONGEST_LOG, os.fstat(log.fileno()).st_size))

        statuses = {step: {each["status"] for each in results} for step, results in report["steps"].items()}
        faulty = [step for step, found in statuses.items() if Status.FAILED in found or Status.PASSED not in found]
        report["passed"] = not faulty
        tell(f"FAILED: {', '.join(faulty)}" if faulty else "Every step passed.")
    return FAILED if faulty else 0


def main() -> int:
    folder, work, *given = sys.argv[1:]
    parser = argparse.ArgumentParser("bash run.sh")
    parser.add_argument("outdir", type=Path)
    parser.add_argument("steps", nargs="*", help=f"some of {', '.join(STEPS)}; all by default")
    options = parser.parse_args(given)
    if unknown := set(options.steps) - STEPS.keys():
        parser.error(f"there is no step {min(unknown)!r}: choose from {', '.join(STEPS)}")
    if options.outdir.exists() and not options.outdir.is_dir():
        parser.error(f"{options.outdir} is not a folder")
    return run(Path(folder), Path(work), options.outdir, [each for each in STEPS if each in (options.steps or STEPS)])


if __name__ == "__main__":
    sys.exit(main())
