"""relower fix"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from relower.cli.arguments import Jobs, Limits, Python, Targets, Yes, parse_limits
from relower.cli.exits import exit_code
from relower.cli.terminal import can_ask, confirm, keep_stdout, say, warn

if TYPE_CHECKING:
    from relower.jobs.fixing.outcome import Outcome


def command(
    python: Python = None,
    to: Targets = None,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan, or what came of it, as JSON.")] = False,
    jobs: Jobs = None,
    limits: Limits = None,
) -> None:
    """Make a whole environment work on your GPU.

    It ports the packages that need it, upgrades NVIDIA's wheels, and names what is left. It shows its plan and asks
    first. `relower undo --all` puts everything back.

    Examples:

    `relower fix --python .venv`

    `relower fix --to 5090 --to h100 --yes`
    """
    from relower.cli.progress import PlainProgress, shown_progress
    from relower.containers import limits as limit
    from relower.jobs.diagnosis.remedies import Fix
    from relower.jobs.fixing.visit import visit
    from relower.jobs.names import command_for

    keep_stdout(as_json)
    ceilings = limit.Limits().changed(parse_limits(limits))
    with visit(python, to, ceilings, PlainProgress(), may_change=not dry_run and (yes or can_ask())) as patient:
        outcome, errors = patient.outcome, list[Exception]()
        _show_plan(outcome)
        again, back = str(Fix(tuple(outcome.targets), python)), command_for(python, "undo", "--all")
        if dry_run or not outcome.steps:
            _show_obstacles(outcome)
        else:
            if not yes:
                _show_obstacles(outcome)
                confirm("Go ahead?", f"{again} --yes")
            try:
                with shown_progress() as progress:
                    outcome, errors = patient.treat(jobs, progress)
            except BaseException:
                if patient.is_unfinished:
                    warn(f"The fix is unfinished. Finish it with: {again}")
                    warn(f"Or go back with: {back}")
                raise
            _show_result(outcome, back, patient.is_synced_by_uv)
    if dry_run and outcome.steps:
        outcome.next = again
    else:
        _try_it(outcome, python, on_card=patient.has_card and not dry_run)
    if outcome.next:
        say(f"Next: {outcome.next}", style="bold")
    if as_json:
        typer.echo(outcome.to_json(), nl=False)
    if errors:
        raise typer.Exit(max(map(exit_code, errors)))


def _show_plan(outcome: "Outcome") -> None:
    where = f"the environment of {outcome.python}, for {' and '.join(outcome.targets)}"
    say(f"The plan for {where}:" if outcome.steps else f"relower has nothing to fix in {where}.", style="bold")
    for step in outcome.steps:
        say(f"  {step.text}")


def _show_obstacles(outcome: "Outcome") -> None:
    for blocks, heading, colour in ((True, "What does not work", "red"), (False, "What may not work", "yellow")):
        if obstacles := [each for each in outcome.obstacles if each.blocks == blocks]:
            say()
            say(f"{heading}, and relower cannot cure:", style=f"bold {colour}")
            for obstacle in obstacles:
                say(f"  {obstacle}")


def _show_result(outcome: "Outcome", back: str, is_synced_by_uv: bool) -> None:
    from relower.cli.summary import caution_if_untried
    from relower.jobs.names import counted

    done = [step for step in outcome.steps if step.status == "done"]
    say()
    say(f"Did {len(done)} of {counted(len(outcome.steps), 'step')}.", style="bold")
    for step in (step for step in outcome.steps if step.result):
        say(f"  {step.text}: {step.result}" if step in done else f"  failed: {step.result}")
    if proof := outcome.symbols:
        if proof.imports:
            say(f"  all {proof.imports:,} imports from NVIDIA's upgraded libraries are still there")
        for name in proof.unread:
            say(f"  the imports of {name} could not be read; see that it loads with LD_BIND_NOW=1")
    if outcome.working:
        say()
        say(f"What has code for {' and '.join(outcome.targets)} now:", style="bold green")
        say(f"  {', '.join(outcome.working)}")
    _show_obstacles(outcome)
    if done:
        say()
        if is_synced_by_uv and outcome.symbols:
            say("`uv run` and `uv sync` put NVIDIA's old wheels back: use `uv run --no-sync`, or set UV_NO_SYNC=1.")
        if any(step.action == "port" for step in done):
            caution_if_untried(outcome.targets)
        say(f"Restart the programs that have these packages loaded. Undo with: {back}")


def _try_it(outcome: "Outcome", python: str | None, *, on_card: bool) -> None:
    from relower.cli.selftest import show_stack
    from relower.jobs.names import command_for

    trials = show_stack(python, heading="On the card:") if on_card else []
    outcome.smoke_test = [asdict(trial) for trial in trials]
    commands = [each.command for each in outcome.obstacles if each.command]
    if commands or not on_card:
        outcome.next = commands[0] if commands else command_for(outcome.python, "selftest")
    else:
        outcome.next = command_for(None, "selftest")  # tells a fault of the ports from one of the packages
