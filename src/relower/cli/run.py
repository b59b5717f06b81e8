"""relower run"""

from pathlib import Path
from typing import Annotated

import typer

from relower.cli.compile import KernelName, Lanes
from relower.cli.terminal import say
from relower.errors import BadInput


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="LLVM IR (.ll, .bc), or Connex-S words (.bin, .s).")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[--] ARG...", help="In parameter order: a .npy file for a buffer, or a number."),
    ] = None,
    to: Annotated[str | None, typer.Option("--to", metavar="connex", help="The machine to run LLVM IR on.")] = None,
    kernel: KernelName = None,
    lanes: Lanes = None,
    grid: Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Blocks of a GPU launch.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Threads of each block.")] = None,
    shared: Annotated[int | None, typer.Option(metavar="BYTES", min=0, help="Dynamic shared memory.")] = None,
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="OUT.npz", help="Save the buffers afterwards, and any result."),
    ] = None,
    words: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the Connex-S words that were sent: as text if FILE ends in .s."),
    ] = None,
) -> None:
    """Run a kernel on the CPU, in a simulator of its machine. Put `--` before negative numbers.

    Example:

    `relower run dot.ll --to connex -o out.npz a.npy b.npy 1000`
    """
    from relower.jobs.run_arguments import check_output, describe_results, read_argument, save_results

    for output in (out, words):
        check_output(output, [file, *map(Path, arguments or ())])
    given = [read_argument(text) for text in arguments or ()]

    from relower.jobs.compiling import require_connex, write_words
    from relower.jobs.running_connex import run_file

    require_connex(to or "connex")
    if (grid, block, shared) != (None, None, None):
        raise BadInput("--grid, --block and --shared describe a GPU launch, and mean nothing on Connex-S")
    run = run_file(file, given, lanes, kernel)
    if words:
        write_words(words, run.words)
    results, closing = run.results, [f"cycles: {run.cycles}"]

    if out:
        save_results(out, results)
    for line in (*describe_results(results), *closing):
        say(line)
