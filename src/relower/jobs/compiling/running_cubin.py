"""`relower run` for a cubin: one launch in the emulator."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from relower.containers.cubin import Cubin, Function
from relower.containers.kinds import Kind, identify
from relower.containers.span import Span
from relower.device import Argument, Call, Shape, shape
from relower.emulate.sass import Emulator
from relower.errors import BadInput
from relower.jobs.compiling.run_arguments import Array, Given, check_count, scalar_bytes
from relower.jobs.names import demangled, naming, shortened

Show: TypeAlias = Callable[[str], None]

_POINTER_BYTES = 8
_NAMES_SHOWN = 10
_FLOAT = re.compile("float|double|__half|_Float16").fullmatch
_INTEGER = re.compile(r"((unsigned|signed|char|short|int|long|bool) ?)+|.*\*").fullmatch


@dataclass(frozen=True)
class Launching:
    grid: Shape = (1, 1, 1)
    block: Shape = (1, 1, 1)
    shared: int = 0
    seed: int = 0


@dataclass(frozen=True)
class CubinRun:
    results: dict[str, Array]
    instructions: int  # of warps


def read_shape(option: str, text: str | None) -> Shape:
    if not re.fullmatch(r"[0-9]{1,10}(,[0-9]{1,10}){0,2}", text := "1" if text is None else text.replace(" ", "")):
        raise BadInput(f"{option} takes X, X,Y or X,Y,Z, not {text!r}")
    return shape([int(size) for size in text.split(",")])


def run_file(path: Path, given: Sequence[Given], kernel: str | None, launching: Launching, show: Show) -> CubinRun:
    with naming(str(path)):
        blob = Span.of(path).whole()
        if identify(blob) is not Kind.CUBIN:
            raise BadInput("not a cubin; `cuobjdump -xelf all` takes the cubins out of a library or fatbin")
        return run_cubin(blob, given, kernel, launching, show)


def run_ir(
    path: Path, to: str, given: Sequence[Given], kernel: str | None, launching: Launching, show: Show
) -> CubinRun:
    from relower.ir import read_llvm, types
    from relower.jobs.compiling.compiler import compile  # with LLVM, which a cubin does not need

    blob = compile(path, to=to, kernel=kernel)
    floats = {
        function.name: [parameter.type.kind is types.Kind.FLOAT for parameter in function.parameters]
        for function in read_llvm(path, kernel, cuda=True).functions
    }
    return run_cubin(blob, given, kernel, launching, show, floats)


def run_cubin(
    blob: bytes,
    given: Sequence[Given],
    kernel: str | None,
    launching: Launching,
    show: Show,
    floats: Mapping[str, Sequence[bool]] | None = None,
) -> CubinRun:
    """The arrays given are left as they are. `show` gets the lines that the kernel printed, even if it then faults.

    `floats` says which parameters of each kernel are floats. Without it, only a C++ name can tell.
    """
    emulator = Emulator(launching.seed)
    module = emulator.load(blob)
    chosen = _choose(module.cubin, kernel)
    check_count(chosen.name, len(chosen.parameters), len(given))
    kinds = floats[chosen.name] if floats else _declared_floats(chosen.name, len(given))
    arguments = [_argument(f"arg{at}", given[at], size, kinds[at]) for at, (_, size) in enumerate(chosen.parameters)]
    call = Call(chosen.name, arguments, launching.grid, launching.block, launching.shared)
    try:
        buffers = call.run(emulator, module).buffers
    finally:
        for line in "".join(emulator.printed).splitlines():
            show(line)
    return CubinRun({f"arg{at}": buffer for at, buffer in buffers.items()}, emulator.issued)


def _choose(cubin: Cubin, name: str | None) -> Function:
    kernels = [function for function in cubin.functions if function.is_kernel]
    found = [each for each in kernels if name in (None, each.name)] or [
        each for each in kernels if name in (text := demangled(each.name), text.partition("(")[0].removeprefix("void "))
    ]
    if len(found) == 1:
        return found[0]
    if not kernels:
        raise BadInput("the cubin has no kernel")
    names = [shortened(each.name) for each in found or kernels]
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    raise BadInput(f"{'' if found else f'no kernel is named {name}; '}choose one with --kernel: {listed}")


def _declared_floats(name: str, count: int) -> Sequence[bool | None]:
    """For each parameter, whether a mangled name makes it a float or an integer; None where it does not say."""
    text, inner = demangled(name).removesuffix(")"), 1
    while inner:  # commas within a type do not part parameters
        text, inner = re.subn(r"<[^<>]*>|\([^()]*\)", "", text)
    declared = text.partition("(")[2].split(", ") if "(" in text else []
    if len(declared) != count:
        return [None] * count
    return [True if _FLOAT(each) else False if _INTEGER(each) else None for each in declared]


def _argument(name: str, value: Given, size: int, is_float: bool | None) -> Argument:
    if not isinstance(value, np.ndarray):
        return scalar_bytes(name, value, size, is_float)
    if size == _POINTER_BYTES:
        return value
    if value.nbytes != size:
        raise BadInput(f"{name} is no pointer: it takes a number, or an array of exactly {size:,} bytes")
    return value.tobytes()
