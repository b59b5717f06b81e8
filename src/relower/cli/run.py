"""relower run"""

from pathlib import Path
from typing import Annotated

import typer

from relower.cli.compile import KernelName, Lanes, MachineName
from relower.cli.terminal import keep_stdout_for, say, warn
from relower.errors import BadInput


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A cubin, LLVM IR (.ll, .bc), or Connex-S words (.bin, .s, .o).")
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[--] ARG...", help="In parameter order: a .npy file for a buffer, or a number."),
    ] = None,
    to: Annotated[
        str | None, typer.Option("--to", metavar="connex|ARCH", help="The machine to run LLVM IR on.")
    ] = None,
    kernel: KernelName = None,
    lanes: Lanes = None,
    machine: MachineName = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--global", metavar="NAME=ARG", help="The first value of a global on Connex-S. Repeatable."),
    ] = None,
    grid: Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Blocks of a GPU launch.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X[,Y,Z]", help="Threads of each block.")] = None,
    shared: Annotated[int | None, typer.Option(metavar="BYTES", min=0, help="Dynamic shared memory.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Orders the divergent paths of a GPU launch.")] = None,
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

    Examples:

    `relower run k.cubin --kernel saxpy --grid 8 --block 128 -o out.npz 1000 2.5 x.npy y.npy`

    `relower run dot.ll --to connex -o out.npz a.npy b.npy 1000`
    """
    from relower.jobs.compiling.run_arguments import (
        describe_results,
        is_gpu_code,
        read_argument,
        read_globals,
        save_results,
    )
    from relower.jobs.outputs import claim_outputs

    inputs = [*(arguments or ()), *(text.partition("=")[2] for text in variables or ())]
    claim_outputs(out, words, inputs=[file, *map(Path, inputs)])
    keep_stdout_for(out, words)
    given = [read_argument(text) for text in arguments or ()]

    if (is_cubin := is_gpu_code(file)) or (to or "connex").lower() != "connex":
        from relower.jobs.compiling.running_cubin import Launching, read_shape, run_file, run_ir

        if is_cubin and (to, lanes, words) != (None, None, None):
            raise BadInput("--to, --lanes and --words mean nothing for a cubin; to change its target, port it first")
        if (lanes, words) != (None, None):
            raise BadInput("--lanes and --words describe Connex-S, and mean nothing on a GPU")
        if machine or variables:
            raise BadInput("--machine and --global describe Connex-S, and mean nothing on a GPU")
        launching = Launching(read_shape("--grid", grid), read_shape("--block", block), shared or 0, seed or 0)
        launched = (
            run_ir(file, to, given, kernel, launching, say) if to else run_file(file, given, kernel, launching, say)
        )
        results, closing = launched.results, [f"warp instructions: {launched.instructions}"]
    else:
        from relower.connex.machine import parse_edition
        from relower.jobs.compiling import running_connex
        from relower.jobs.compiling.connex import write_words

        if (grid, block, shared, seed) != (None, None, None, None):
            raise BadInput("--grid, --block, --shared and --seed describe a GPU launch, and mean nothing on Connex-S")
        run = running_connex.run_file(file, given, lanes, kernel, parse_edition(machine), read_globals(variables or ()))
        for remark in run.remarks:
            warn(remark)
        if words:
            write_words(words, kernel or file.stem, run.words)
        results, closing = run.results, [f"cycles: {run.cycles}"]

    if out:
        save_results(out, results)
    for line in (*describe_results(results), *closing):
        say(line)
