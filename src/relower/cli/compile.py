"""relower compile"""

from pathlib import Path
from typing import Annotated

import typer

from relower.cli.terminal import say, warn

Lanes = Annotated[
    int | None,
    typer.Option("--lanes", metavar="N", help="Connex-S lanes, 32 to 4096. By default, the length of the vectors."),
]
KernelName = Annotated[str | None, typer.Option("--kernel", metavar="NAME", help="Which kernel, if there are several.")]


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="LLVM IR (.ll, .bc), or Connex-S words (.bin, .s).")],
    to: Annotated[str, typer.Option("--to", metavar="connex", help="The machine to compile for.")],
    out: Annotated[
        Path,
        typer.Option("-o", "--out", metavar="FILE", help="OPINCAA C++ (.cpp), words (.bin) or assembly (.s)."),
    ],
    lanes: Lanes = None,
    kernel: KernelName = None,
) -> None:
    """Lower LLVM IR to a Connex-S vector processor.

    Example:

    `relower compile dot.ll --to connex -o dot.cpp`
    """
    from relower.jobs.compiling import compile_to

    compiled = compile_to(file, to, out, lanes, kernel)
    for name in compiled.without_vectors:
        warn(f"{name} has no vector code, so it runs on the host alone: try clang's -mllvm -force-vector-width=128")
    for line in compiled.layout:
        say(line)
    say(f"Wrote {out}")
