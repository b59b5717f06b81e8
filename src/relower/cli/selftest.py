"""relower selftest"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.cli.arguments import TARGET_NAMES
from relower.cli.exits import ExitCode, fail
from relower.cli.terminal import keep_stdout_for, say, warn
from relower.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from relower.selftest.stack import Trial


def command(
    emulate: Annotated[
        str | None, typer.Option(metavar="ARCH", help=f"Run the cases on the CPU, as one of {TARGET_NAMES}.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a JSON report. On a card it goes to relower-selftest.json otherwise."),
    ] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this case. May be repeated.")] = None,
    python: Annotated[
        str | None, typer.Option(metavar="EXE", help="Instead, try this environment's own libraries on the card.")
    ] = None,
) -> None:
    """Port kernels that ship with relower, and run them on your card beside the driver's own build."""
    if python is not None:
        if emulate or report or case:
            raise BadInput("--python goes with no other option")
        return _test_stack(python)

    from relower.jobs.outputs import claim_outputs
    from relower.selftest.runner import Bench

    bench = Bench.choose(emulate)
    cases, card = bench.cases(case or ()), bench.card
    report = report or (Path("relower-selftest.json") if card else None)
    claim_outputs(report)
    keep_stdout_for(report)
    say(
        f"{card.name}, {bench.target.name}, CUDA {card.driver}" if card else f"{bench.target.name}, emulated on the CPU"
    )
    warn("Porting the kernels; the first time, this compiles relower's own loops too.")

    verdicts = []
    for verdict in bench.run(cases):
        verdicts.append(verdict)
        timing = f"{verdict.slowdown:.2f} times the native build's time" if verdict.slowdown else ""
        aside = " (ports do not rely on this)" * bool(verdict.detail and not verdict.relied_on)
        line = f"{verdict.status:8}{verdict.name:25}{verdict.detail or timing}{aside}"
        say(line.rstrip(), style="red" if verdict.is_fault else "")

    if report:
        bench.write_report(report, verdicts)
        say(f"The report is in {report}; please attach it to any bug report.")
    if faults := [verdict.name for verdict in verdicts if verdict.is_fault]:
        fail(ExitCode.REFUSED, f"do not trust ports to {bench.target.name}; these cases failed: {', '.join(faults)}")
    say(f"{sum(verdict.status == 'passed' for verdict in verdicts)} of {len(verdicts)} cases passed.")


def show_stack(python: str | None, heading: str = "") -> list["Trial"]:
    from relower.jobs.environment.packages import Environment
    from relower.selftest.stack import try_stack

    trials: list[Trial] = []
    for trial in try_stack(Environment.of(python)):
        if heading and not trials:
            say()
            say(heading, style="bold")
        trials.append(trial)
        say(f"{trial.status:8}{trial.library:18}{trial.detail}", style="red" if trial.status == "failed" else "")
    return trials


def _test_stack(python: str) -> None:
    from relower.jobs.cards import cards_here
    from relower.jobs.names import command_for
    from relower.selftest.stack import MODULES

    doctor = command_for(python, "doctor")
    if not cards_here():
        raise Unavailable(f"no NVIDIA GPU was found in this machine; without one, use: {doctor} --check --to ARCH")
    trials = show_stack(python)
    if failed := [trial.library for trial in trials if trial.status == "failed"]:
        fail(ExitCode.REFUSED, f"these failed: {', '.join(failed)}; look for the cause with: {doctor}")
    if not trials:
        say(f"There is nothing to try: the environment has none of {', '.join(MODULES)}.")
