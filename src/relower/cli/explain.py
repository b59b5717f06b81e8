"""relower explain"""

from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.cli.arguments import Limits, Safe, Target, parse_limits
from relower.cli.exits import ExitCode
from relower.cli.terminal import say, say_parts

if TYPE_CHECKING:
    from relower.retarget import Step


def command(
    path: Annotated[Path, typer.Argument(metavar="INPUT", help="A wheel, library, fatbin, cubin or folder.")],
    kernel: Annotated[str, typer.Argument(metavar="KERNEL", help="Any part of its name that no other kernel has.")],
    to: Target = None,
    safe: Safe = False,
    limits: Limits = None,
) -> None:
    """Show a kernel's code beside its ported code.

    Each change names the rule behind it. A refused kernel is shown with the reason.

    Example:

    `relower explain cpm_kernels-1.0.11-py3-none-any.whl gelu_forward --to sm_120`
    """
    from relower.jobs.cards import choose_targets
    from relower.jobs.explanation import explain_kernel
    from relower.jobs.names import demangled

    target = choose_targets(to)[-1]
    found, explanation = explain_kernel(path, kernel, target, safe, parse_limits(limits))
    say(demangled(found.name), style="bold")
    say(f"in {found.file}, from sm_{found.image.sm} to {target.name}")
    say()
    _side_by_side(explanation.steps)
    if explanation.retried:
        say()
        say(f"This is the safe lowering. The tuned one was refused, {explanation.retried}", style="yellow")
    if explanation.refusal:
        say()
        say(f"Refused, {explanation.refusal}", style="bold red")
        raise typer.Exit(ExitCode.REFUSED)


def _side_by_side(steps: "tuple[Step, ...]") -> None:
    left = max(len(step.source) for step in steps)
    right = max((len(text) for step in steps if step.rules for text in step.ported), default=0)
    for step in steps:
        colours = ("yellow", "green") if step.rules else ("", "")
        rules = f"  # {', '.join(step.rules)}" if step.rules else ""
        for index, (source, ported) in enumerate(zip_longest([step.source], step.ported, fillvalue="")):
            is_first = index == 0
            say_parts(
                (f"{step.offset:05x}  " if is_first else " " * 7, "dim"),
                (source.ljust(left) if ported or rules else source, colours[0]),
                (" | " if ported or rules else "", "dim"),
                (ported.ljust(right) if rules and is_first else ported, colours[1]),
                (rules if is_first else "", "cyan"),
            )
