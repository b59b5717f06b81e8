"""relower compile"""

from pathlib import Path
from typing import Annotated

import typer

from relower.cli.arguments import TARGET_NAMES
from relower.cli.terminal import keep_stdout_for, say, warn

Lanes = Annotated[
    int | None,
    typer.Option(
        "--lanes", metavar="N", help="Connex-S lanes, 32 to 4096. By default, the length of the vectors; for C++, any."
    ),
]
MachineName = Annotated[
    str | None,
    typer.Option("--machine", metavar="later|2018", help="Which Connex-S: 2018 is OPINCAA's published simulator."),
]
KernelName = Annotated[str | None, typer.Option("--kernel", metavar="NAME", help="Which kernel, if there are several.")]


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="LLVM IR (.ll, .bc), or Connex-S words (.bin, .s, .o).")],
    to: Annotated[str, typer.Option("--to", metavar="connex|ARCH", help=f"Connex-S, or one of {TARGET_NAMES}.")],
    out: Annotated[
        Path,
        typer.Option(
            "-o",
            "--out",
            metavar="FILE",
            help="A cubin; or OPINCAA C++ (.cpp), words (.bin), assembly (.s) or ELF (.o).",
        ),
    ],
    lanes: Lanes = None,
    machine: MachineName = None,
    kernel: KernelName = None,
    print_after: Annotated[
        str | None,
        typer.Option(
            metavar="PASS",
            help="Show a GPU kernel after read, lower, legalize, select, schedule, allocate, split or emit.",
        ),
    ] = None,
) -> None:
    """Lower LLVM IR to a Connex-S vector processor, or to NVIDIA machine code.

    Examples:

    `relower compile kernels.ll --to sm_120 -o kernels.cubin`

    `relower compile dot.ll --to connex -o dot.cpp`
    """
    from relower.jobs.compiling.compiler import compile_to
    from relower.jobs.compiling.nvidia import Printing

    keep_stdout_for(out)
    printing = None if print_after is None else Printing(print_after, say)
    compiled = compile_to(file, to, out, lanes, kernel, machine, printing)
    for remark in compiled.remarks:
        warn(remark)
    for line in compiled.layout:
        say(line)
    say(f"Wrote {out}")
