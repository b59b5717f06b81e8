"""Run the cases, each in a child process with a time limit, and make the report."""

import json
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import relower
from relower.arch import TARGETS, Target, parse_target
from relower.driver import Card, find_card
from relower.errors import BadInput, Refused, Unavailable
from relower.jobs.outputs import whole_file
from relower.selftest import child
from relower.selftest.cases import CASES, Case
from relower.selftest.images import Porter
from relower.selftest.records import Run, Status, Task

FORMAT = 1
CARD_SECONDS, EMULATOR_SECONDS = 30.0, 300.0  # for one case


@dataclass(frozen=True)
class Verdict:
    name: str
    question: str
    relied_on: bool
    status: Status
    detail: str
    seconds: float
    runs: list[Run]

    @property
    def is_fault(self) -> bool:
        return self.status is Status.FAILED and self.relied_on

    @property
    def slowdown(self) -> float | None:
        """The time of the default ports over that of the driver's own build."""
        timed = [(run.seconds, run.reference_seconds) for run in self.runs if not run.safe]
        return max((ours / theirs for ours, theirs in timed if ours and theirs), default=None)


@dataclass(frozen=True)
class Bench:
    """Where the cases run."""

    target: Target
    card: Card | None

    @staticmethod
    def choose(emulate: str | None) -> "Bench":
        if emulate is not None:
            return Bench(parse_target(emulate), None)
        instead = "`relower selftest --emulate sm_120` runs the cases on the CPU"
        try:
            card = find_card()
        except Unavailable as error:
            raise Unavailable(f"{error}; {instead}") from None
        for target in TARGETS:
            if target.sm == card.sm:
                return Bench(target, card)
        raise Unavailable(f"{card.name} is sm_{card.sm}, which relower does not port to; {instead}")

    def cases(self, names: Sequence[str]) -> list[Case]:
        known = {case.name: case for case in CASES if self.target.sm in case.targets}
        if unknown := [name for name in names if name not in known]:
            raise BadInput(f"{self.target.name} has no case {unknown[0]!r}: choose from {', '.join(known)}")
        return [case for name, case in known.items() if name in names or not names]

    def run(self, cases: Sequence[Case]) -> Iterator[Verdict]:
        porter = Porter(self.target, emulated=not self.card)
        for case in cases:
            started = time.monotonic()
            try:
                runs = _in_child(case, porter.task(case), CARD_SECONDS if self.card else EMULATOR_SECONDS)
            except Refused as refusal:
                runs = [Run("port", False, Status.FAILED, str(refusal))]
            except Unavailable as lack:
                runs = [Run("compile", False, Status.SKIPPED, str(lack))]
            worst = next((run for run in runs if run.status is not Status.PASSED), None)
            told = worst or next((run for run in runs if run.detail), None)
            detail = f"{told.build}{' --safe' * told.safe}: {told.detail}" if told else ""
            status, seconds = worst.status if worst else Status.PASSED, round(time.monotonic() - started, 2)
            yield Verdict(case.name, case.question, case.is_relied_on, status, detail, seconds, runs)

    def write_report(self, path: Path, verdicts: Sequence[Verdict]) -> None:
        report = {
            "format": FORMAT,
            "version": relower.__version__,
            "target": self.target.name,
            "card": self.card and asdict(self.card),
            "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
            "passed": not any(verdict.is_fault for verdict in verdicts),
            "cases": [asdict(verdict) for verdict in verdicts],
        }
        with whole_file(path) as file:
            file.write(json.dumps(report, indent=1).encode() + b"\n")


def _in_child(case: Case, task: Task, limit: float) -> list[Run]:
    # The user's settings must not send the driver to PTX that these images lack.
    environment = {**os.environ, "CUDA_MODULE_LOADING": case.loading, "CUDA_FORCE_PTX_JIT": "0"}
    with tempfile.TemporaryDirectory(prefix="relower-") as name:
        folder = Path(name)
        (folder / child.TASK).write_bytes(pickle.dumps(task))
        (folder / child.RUNS).touch()
        command = [sys.executable, "-P", "-m", child.__name__, name]
        try:
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, errors="replace", timeout=limit
            )
            printed, last_words = done.stdout, done.stderr.strip().rpartition("\n")[2]
            ending = f"the process ended with status {done.returncode}: {last_words}" if done.returncode else ""
        except subprocess.TimeoutExpired:
            printed, ending = "", f"no result after {limit:g} seconds"
        records = [json.loads(line) for line in (folder / child.RUNS).read_text().splitlines()]
    runs = [Run(**record | {"status": Status(record["status"])}) for record in records]
    if ending:
        order = [("reference", False), *((each.build, each.safe) for each in task.variants), ("exit", False)]
        return [*runs, Run(*order[len(runs)], Status.FAILED, ending)]
    if case.prints and all(run.status is Status.PASSED for run in runs) and printed != case.prints * len(runs):
        return [*runs, Run("printf", False, Status.FAILED, f"{len(runs)} launches printed {printed[:200]!r}")]
    return runs
