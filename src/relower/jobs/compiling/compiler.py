"""`relower compile`: LLVM IR, or a function from the builder, to a file for another machine."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relower.arch import Target, parse_target
from relower.backends.connex.compiler import compile_kernel
from relower.backends.connex.kernel import FRAME, Kernel
from relower.backends.connex.listing import Listing, static_listing
from relower.backends.connex.opincaa import opincaa_source
from relower.connex import assemble, disassemble
from relower.errors import BadInput
from relower.ir import Function, limits, read_llvm
from relower.jobs.compiling.nvidia import Printing, compile_cubin
from relower.jobs.names import naming
from relower.jobs.outputs import claim_outputs, is_stream, whole_file

Source = str | os.PathLike[str] | Function

WORDS, ASSEMBLY = ".bin", ".s"
_CXX = (".cpp", ".cc", ".cxx", ".hpp", ".h")


@dataclass(frozen=True)
class Compiled:
    content: bytes
    layout: list[str]  # of the rows, for plain words
    without_vectors: list[str]  # kernels that never use the lanes


def compile(
    source: Source,
    *,
    to: str,
    out: str | os.PathLike[str] | None = None,
    lanes: int | None = None,
    kernel: str | None = None,
) -> bytes:
    """Compile a .ll or .bc file, or a function made with `relower.ir`, and return what is written to `out`.

    For `to="connex"` that is OPINCAA C++, unless `out` ends in .bin (words) or .s (assembly).
    For an NVIDIA architecture, such as `to="sm_120"`, it is a cubin.
    `lanes` defaults to the length of the source's vectors, and `kernel` to every function that no other calls.
    """
    return compile_to(source, to, None if out is None else Path(out), lanes, kernel).content


def compile_to(
    source: Source, to: str, out: Path | None, lanes: int | None, kernel: str | None, printing: Printing | None = None
) -> Compiled:
    claim_outputs(out, inputs=[] if isinstance(source, Function) else [Path(source)])
    with limits.bounded_depth(source.name if isinstance(source, Function) else str(source)):
        if machine := nvidia_machine(to):
            if lanes is not None:
                raise BadInput("--lanes describes Connex-S, and means nothing on a GPU")
            compiled = Compiled(compile_cubin(source, machine, kernel, printing), [], [])
        elif printing:
            raise BadInput("--print-after shows the passes for a GPU; for Connex-S, write assembly with -o FILE.s")
        else:
            compiled = _for_connex(source, out, lanes, kernel)
    if out:
        with whole_file(out) as file:
            file.write(compiled.content)
    return compiled


def _for_connex(source: Source, out: Path | None, lanes: int | None, kernel: str | None) -> Compiled:
    suffix = out.suffix.lower() if out and (out.suffix or not is_stream(out)) else _CXX[0]
    if suffix not in (*_CXX, WORDS, ASSEMBLY):
        raise BadInput(f"{out}: name the output .cpp for OPINCAA C++, .bin for words or .s for assembly")
    if not isinstance(source, Function) and holds_words(Path(source)):
        if suffix in _CXX:
            raise BadInput(f"{source} holds Connex-S instructions, which convert only to .bin or .s")
        return Compiled(_listing_content(Listing(read_words(Path(source)), []), suffix), [], [])
    return _from_ir(source, suffix, lanes, kernel)


def _from_ir(source: Source, suffix: str, lanes: int | None, name: str | None) -> Compiled:
    kernels = (
        [compile_kernel(each, lanes) for each in _functions(source, name)]
        if suffix in _CXX
        else [one_kernel(source, lanes, name)]
    )
    idle = [kernel.name for kernel in kernels if kernel.routines == FRAME]
    if suffix in _CXX:
        return Compiled(opincaa_source(kernels).encode(), [], idle)
    listing = static_listing(kernels[0])
    return Compiled(_listing_content(listing, suffix), listing.layout, idle)


def nvidia_machine(to: str) -> Target | None:
    """None for Connex-S."""
    try:
        return None if to.lower() == "connex" else parse_target(to)
    except BadInput as error:
        raise BadInput(f"{error}, connex") from None


def _functions(source: Source, name: str | None) -> list[Function]:
    return [source] if isinstance(source, Function) else read_llvm(source, name).functions


def one_kernel(source: Source, lanes: int | None, name: str | None) -> Kernel:
    functions = _functions(source, name)
    if len(functions) > 1:
        raise BadInput(
            f"{source} has several kernels: choose with --kernel from {', '.join(f.name for f in functions)}"
        )
    with limits.bounded_depth(functions[0].name):
        return compile_kernel(functions[0], lanes)


def holds_words(path: Path) -> bool:
    """Words have no header, so only the name tells."""
    return path.suffix.lower() in (WORDS, ASSEMBLY)


def read_words(path: Path) -> list[int]:
    if not path.is_file():
        raise BadInput(f"{path}: no such file")
    limits.within(path.stat().st_size, limits.MOST_FILE_BYTES, str(path), "bytes")
    blob = path.read_bytes()
    with naming(str(path)):
        if path.suffix.lower() == ASSEMBLY:
            words = assemble(blob.decode("utf-8-sig", errors="replace"))
        elif len(blob) % 4:
            raise BadInput(f"{len(blob)} bytes are not a whole number of words")
        else:
            words = np.frombuffer(blob, "<u4").tolist()
            disassemble(words)  # to refuse what is not code
        if not words:
            raise BadInput("it holds no instruction")
        return words


def write_words(path: Path, words: list[int]) -> None:
    with whole_file(path) as file:
        file.write(_listing_content(Listing(words, []), path.suffix.lower()))


def _listing_content(listing: Listing, suffix: str) -> bytes:
    if suffix == ASSEMBLY:
        return ("".join(f"; {line}\n" for line in listing.layout) + disassemble(listing.words)).encode()
    return np.array(listing.words, "<u4").tobytes()
