"""relower emulate"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relower.arch import SOURCES, parse_target
from relower.cli.arguments import TARGET_NAMES
from relower.cli.exits import ExitCode, fail
from relower.cli.terminal import warn

if TYPE_CHECKING:
    from relower.standin.findings import Findings


def command(
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program, and its arguments.")],
    to: Annotated[
        str, typer.Option("--to", metavar="ARCH", help=f"The card: {TARGET_NAMES}, or a source such as sm_86.")
    ],
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JSON report of the kernels.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Run each ported kernel beside its source, and name what differs.")
    ] = False,
) -> None:
    """Run a whole CUDA program, unchanged, on an emulated card.

    Example: `relower emulate --to sm_120 --compare -- python train.py`
    """
    sm = next((each.sm for each in SOURCES if to.lower() in (each.name, str(each.sm))), 0) or parse_target(to).sm

    from relower.jobs.outputs import claim_outputs
    from relower.standin.context import Options
    from relower.standin.session import Session

    named = (shutil.which(words[0]) or words[0], *words[1:], *(word.partition("=")[2] for word in words))
    claim_outputs(report, inputs=map(Path, named))
    session = Session(words, Options(sm, compare), lambda text: warn(f"relower: {text}"))
    try:
        code = session.run()
    finally:
        if report and (session.exit_code is not None or session.findings.launches):
            session.write_report(report)
    findings = session.findings
    warn(f"relower: {_summary(findings, sm, compare)}")
    if findings.differences or findings.faults:
        fail(ExitCode.REFUSED, "a port differs from its source" if findings.differences else "the run had a fault")
    raise typer.Exit(code)


def _summary(findings: "Findings", sm: int, compare: bool) -> str:
    from relower.jobs.names import counted

    ported = sum(build.origin == "ported" for build in findings.launches)
    parts = [f"{counted(len(findings.launches), 'kernel')} ({ported:,} ported) ran on the emulated sm_{sm}"]
    parts.append(f"launches: {findings.launches.total():,}")
    if compare:
        parts.append(f"compared with their source: {findings.compared.total():,}")
    if findings.answered:
        parts.append(f"cuBLAS calls that NumPy answered: {findings.answered.total():,}")
    return "; ".join(parts)
