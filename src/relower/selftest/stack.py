"""Try an environment's own libraries on the card, in that environment's Python."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from relower.jobs.environment.packages import Environment
from relower.selftest.records import Status

SECONDS = 300.0  # for one package; the driver may have much PTX to compile on a first start
MODULES = ("torch", "torchvision", "cupy", "jax", "numba")


@dataclass(frozen=True)
class Trial:
    library: str
    status: Status
    detail: str


def try_stack(environment: Environment, *, on_cpu: bool = False) -> Iterator[Trial]:
    """`on_cpu` puts the CPU in the card's place, which tests only the trials themselves."""
    for module in MODULES:
        done = 0
        while True:
            records, ending = _in_child(environment, module, done, on_cpu)
            names = records[0]["names"] if records else [module] * bool(ending)
            trials = [Trial(each["name"], Status(each["status"]), each["detail"]) for each in records[1:]]
            has_told = bool(trials) and trials[-1].status is Status.FAILED
            if ending and not has_told and names:
                trials.append(Trial(names[min(done + len(trials), len(names) - 1)], Status.FAILED, ending))
            yield from trials
            done += len(trials)
            if not trials or done >= len(names):
                break


def _in_child(environment: Environment, module: str, skip: int, on_cpu: bool) -> tuple[list[dict[str, Any]], str]:
    """A fault spoils the card for its process, so the child stops at its first failure."""
    script = files("relower.selftest").joinpath("stack_trials.py.txt").read_text("utf-8")
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with tempfile.TemporaryDirectory(prefix="relower-") as folder:
        program, results = Path(folder, "relower_trials.py"), Path(folder, "results")
        program.write_text(script, "utf-8")
        results.touch()
        command = [environment.python, "-B", str(program), str(results), module, str(skip), "cpu" if on_cpu else "cuda"]
        try:
            done = subprocess.run(
                command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS
            )
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            ending = f"the process ended with status {done.returncode}: {last_words}" if done.returncode else ""
        except subprocess.TimeoutExpired:
            ending = f"no result after {SECONDS:g} seconds"
        return [json.loads(line) for line in results.read_text().splitlines()], ending.removesuffix(": ")
