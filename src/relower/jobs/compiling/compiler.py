"""`relower compile`: LLVM IR, or a function from the builder, to a file for another machine."""

import os
from pathlib import Path

from relower.arch import Target, parse_target
from relower.connex.machine import parse_edition
from relower.errors import BadInput
from relower.ir import Function, limits
from relower.jobs.compiling.connex import Compiled, compile_for_connex
from relower.jobs.compiling.nvidia import Printing, compile_cubin
from relower.jobs.outputs import claim_outputs, whole_file

Source = str | os.PathLike[str] | Function


def compile(
    source: Source,
    *,
    to: str,
    out: str | os.PathLike[str] | None = None,
    lanes: int | None = None,
    kernel: str | None = None,
    machine: str | None = None,
) -> bytes:
    """Compile a .ll or .bc file, or a function made with `relower.ir`, and return what is written to `out`.

    For `to="connex"` that is OPINCAA C++, unless `out` ends in .bin (words), .s (assembly) or .o (ELF).
    For an NVIDIA architecture, such as `to="sm_120"`, it is a cubin.
    Without `lanes`, C++ suits every width, and words suit the length of the source's vectors.
    `machine` is the Connex-S, "later" or "2018". `kernel` defaults to every function that no other calls.
    """
    return compile_to(source, to, None if out is None else Path(out), lanes, kernel, machine).content


def compile_to(
    source: Source,
    to: str,
    out: Path | None,
    lanes: int | None,
    kernel: str | None,
    machine: str | None = None,
    printing: Printing | None = None,
) -> Compiled:
    claim_outputs(out, inputs=[] if isinstance(source, Function) else [Path(source)])
    with limits.bounded_depth(source.name if isinstance(source, Function) else str(source)):
        if gpu := nvidia_machine(to):
            if (lanes, machine) != (None, None):
                raise BadInput("--lanes describes Connex-S, as does --machine, and means nothing on a GPU")
            compiled = Compiled(compile_cubin(source, gpu, kernel, printing))
        elif printing:
            raise BadInput("--print-after shows the passes for a GPU; for Connex-S, write assembly with -o FILE.s")
        else:
            given = source if isinstance(source, Function) else Path(source)
            compiled = compile_for_connex(given, out, lanes, kernel, parse_edition(machine))
    if out:
        with whole_file(out) as file:
            file.write(compiled.content)
    return compiled


def nvidia_machine(to: str) -> Target | None:
    """None for Connex-S."""
    try:
        return None if to.lower() == "connex" else parse_target(to)
    except BadInput as error:
        raise BadInput(f"{error}, connex") from None
