"""`relower compile --to ARCH`: LLVM IR to a cubin that has passed the checks that ported code must pass."""

import os
from collections.abc import Callable
from typing import NamedTuple

from relower.arch import Target
from relower.backends.nvidia.compiler import PASSES, compile_kernel
from relower.backends.nvidia.storage import Module
from relower.check import Fault, check_cubin
from relower.containers.cubin import NewKernel, read_cubin, write_kernels
from relower.errors import BadInput, Reason, Refused
from relower.ir import Function, Program, read_llvm


class Printing(NamedTuple):
    after: str  # the name of a pass
    show: Callable[[str], None]  # gets each line


def compile_cubin(
    source: str | os.PathLike[str] | Function,
    machine: Target,
    kernel: str | None = None,
    printing: Printing | None = None,
) -> bytes:
    if printing and printing.after not in PASSES:
        raise BadInput(f"there is no pass {printing.after!r}: choose from {', '.join(PASSES)}")

    def compiled(function: Function) -> NewKernel:
        def watch(name: str, text: Callable[[], str]) -> None:
            if printing and name == printing.after:
                for line in (f"; {function.name} after {name}", *text().splitlines()):
                    printing.show(line)

        return compile_kernel(function, machine, watch, module=module)

    program = Program([source]) if isinstance(source, Function) else read_llvm(source, kernel, cuda=True)
    module = Module()
    for variable in program.variables:
        module.place(variable)
    cubin = write_kernels(machine.sm, list(map(compiled, program.functions)), module.data)
    for verdict in check_cubin(read_cubin(cubin), known_forms=True):
        for finding in verdict.findings:
            is_form = finding.fault in (Fault.UNKNOWN_FORM, Fault.UNKNOWN_SIGNAL)
            raise Refused(Reason.UNPROVEN_FORM if is_form else Reason.HAZARD, f"{verdict.name}: {finding.detail}")
    return cubin
