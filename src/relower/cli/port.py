"""relower port"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from relower.cli.arguments import Jobs, Limits, Python, Safe, Targets, parse_limits
from relower.cli.exits import exit_code
from relower.cli.terminal import keep_stdout_for
from relower.errors import BadInput


def command(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="INPUT", help="Wheels, libraries, fatbins, cubins, or folders of them."),
    ] = None,
    to: Targets = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="DIR", help="Where outputs go. Default: relowered.")
    ] = None,
    installed: Annotated[
        list[str] | None,
        typer.Option("--installed", metavar="NAME", help="Port an installed package in place, with a backup."),
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Replace the files that are named, and keep a backup beside each.")
    ] = False,
    python: Python = None,
    partial: Annotated[bool, typer.Option("--partial", help="Go on if kernels are refused: they will trap.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Port even what already runs through PTX.")] = False,
    safe: Safe = False,
    only_target: Annotated[bool, typer.Option("--only-target", help="Drop the other architectures' code.")] = False,
    include: Annotated[
        list[str] | None,
        typer.Option("--include", metavar="GLOB", help="Port only these files of a wheel, package or folder."),
    ] = None,
    keep_version: Annotated[
        bool, typer.Option("--keep-version", help="Mark a ported wheel by a build tag, and leave its version alone.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")] = False,
    remove_signature: Annotated[
        bool, typer.Option("--remove-signature", help="Port signed Windows files, which then are unsigned.")
    ] = False,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither use nor keep earlier ports.")] = False,
    jobs: Jobs = None,
    report: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Write every kernel's fate as JSON.")
    ] = None,
    limits: Limits = None,
) -> None:
    """Add code for a newer GPU to wheels, conda packages, libraries and cubins.

    They need sm_80, sm_86, sm_87 or sm_89 code to port from. Inputs are never changed, except in place.

    Examples:

    `relower port cpm_kernels-1.0.11-py3-none-any.whl --to sm_120`

    `relower port wheelhouse --to sm_90 --to sm_120 -o ported --partial`

    `relower port --installed faiss-gpu-cu11 --python .venv/bin/python`
    """
    from relower.cli.progress import shown_progress
    from relower.cli.summary import summarize
    from relower.containers import limits as limit
    from relower.jobs.cards import choose_or_all
    from relower.jobs.porting.destinations import port_paths
    from relower.jobs.porting.installed import port_in_place, port_installed
    from relower.jobs.porting.options import Options
    from relower.jobs.porting.porter import Interrupted

    if bool(inputs) == bool(installed):
        raise BadInput("give either files to port or --installed NAME; see `relower port --help`")
    if (installed and out) or (python and not installed):
        raise BadInput("--python goes only with --installed, and -o only without it")
    if in_place and (installed or out):
        raise BadInput("--in-place takes files or folders, and neither --installed nor -o")
    flags = (partial, force, safe, only_target, overwrite, remove_signature)
    ceilings = limit.Limits().changed(parse_limits(limits))
    targets, to_all = choose_or_all(to)
    options = Options(targets, *flags, tuple(include or ()), ceilings, jobs)
    options = replace(options, keep_version=keep_version, cache=not no_cache, hashes=bool(report), to_all=to_all)
    keep_stdout_for(report)
    try:
        with shown_progress() as progress:
            if installed:
                result = port_installed(installed, python, options, progress, report)
            elif in_place:
                result = port_in_place(inputs or [], options, progress, report)
            else:
                result = port_paths(inputs or [], out or Path("relowered"), options, progress, report)
    except Interrupted as interruption:
        summarize(interruption.report, in_place=in_place or bool(installed), python=python, by_path=in_place)
        raise
    summarize(result, in_place=in_place or bool(installed), python=python, by_path=in_place)
    if result.errors:
        raise typer.Exit(max(exit_code(error) for _, error in result.errors))
