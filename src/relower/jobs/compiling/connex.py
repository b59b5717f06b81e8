"""`relower compile --to connex`: LLVM IR to C++, words or an object, and words from one form to another."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from relower.backends.connex.compiler import compile_kernel
from relower.backends.connex.kernel import Kernel
from relower.backends.connex.listing import Listing, static_listing
from relower.backends.connex.opincaa import opincaa_source
from relower.backends.connex.signature import longest_vector
from relower.backends.connex.widths import Versions, counts_elements, for_every_width, for_one_width
from relower.connex import assemble, disassemble
from relower.connex.machine import DEFAULT_LANES, LANE_COUNTS, Edition, check_lanes
from relower.connex.objects import is_object, read_object, write_object
from relower.errors import BadInput, Refused
from relower.ir import Function, Program, limits, read_llvm
from relower.jobs.names import naming
from relower.jobs.outputs import is_stream, whole_file

WORDS, ASSEMBLY, OBJECT = ".bin", ".s", ".o"
_CXX = (".cpp", ".cc", ".cxx", ".hpp", ".h")


@dataclass(frozen=True)
class Compiled:
    content: bytes
    layout: list[str] = field(default_factory=list)  # of the rows, for plain words
    remarks: list[str] = field(default_factory=list)


class _Source:
    """Its functions at any width. Only in IR of the Connex-S fork of LLVM do they differ from one to the next."""

    def __init__(self, source: Path | Function, kernel: str | None) -> None:
        self.remarks, self.is_widened = list[str](), False
        self._read = cache(
            lambda lanes: Program([source]) if isinstance(source, Function) else read_llvm(source, kernel, lanes=lanes)
        )
        try:
            if not (trial := self._read(LANE_COUNTS[-1])).is_widened:
                self._read = lambda lanes: trial  # type: ignore[assignment]
            elif access := next(filter(None, map(counts_elements, trial.functions)), None):
                raise access.refusal("this address counts elements, not whole vectors")
            self.is_widened = trial.is_widened
        except Refused as refusal:
            self._read(None)  # which says what else is wrong
            self.remarks.append(f"vectors keep their written length, and leave lanes idle: {refusal.detail}")

    def at(self, lanes: int | None) -> Program:
        return self._read(check_lanes(DEFAULT_LANES if lanes is None else lanes) if self.is_widened else None)

    def kernel(self, number: int, lanes: int | None, edition: Edition) -> Kernel:
        width = DEFAULT_LANES if lanes is None and self.is_widened else lanes
        return compile_kernel(self.at(lanes).functions[number], width, edition)

    def versions(self, number: int, lanes: int | None, edition: Edition) -> Versions:
        if lanes is not None:
            return for_one_width(self.kernel(number, lanes, edition))._replace(is_widened=self.is_widened)
        if not self.is_widened:
            return for_every_width(self.at(None).functions[number], edition)
        by_lanes = {each: self.kernel(number, each, edition) for each in LANE_COUNTS}
        return Versions(by_lanes[DEFAULT_LANES], by_lanes, is_widened=True)


def compile_for_connex(
    source: Path | Function, out: Path | None, lanes: int | None, kernel: str | None, edition: Edition
) -> Compiled:
    suffix = out.suffix.lower() if out and (out.suffix or not is_stream(out)) else _CXX[0]
    if suffix not in (*_CXX, WORDS, ASSEMBLY, OBJECT):
        raise BadInput(f"{out}: name the output .cpp for OPINCAA C++, .bin for words, .s for assembly or .o for ELF")
    if isinstance(source, Path) and holds_words(source):
        if suffix in _CXX:
            raise BadInput(f"{source} holds Connex-S instructions, which convert only to .bin, .s or .o")
        return Compiled(_content({kernel or source.stem: Listing(read_words(source, kernel), [])}, suffix))
    read = _Source(source, kernel)
    functions = read.at(lanes).functions
    if suffix in _CXX:
        versions = [read.versions(number, lanes, edition) for number in range(len(functions))]
        kernels = [each.usual for each in versions]
        compiled = Compiled(opincaa_source(versions, read.at(lanes or LANE_COUNTS[-1]).variables).encode())
    else:
        if suffix != OBJECT:
            _only_one(source, [each.name for each in functions])
        kernels = [read.kernel(number, lanes, edition) for number in range(len(functions))]
        listings = {each.name: static_listing(each) for each in kernels}
        compiled = Compiled(_content(listings, suffix), _layout(listings, suffix))
    remarks = [*read.remarks, *(f"{each.name}: {remark}" for each in kernels for remark in each.remarks)]
    remarks += (
        f"{each.name} has no vector code, so it runs on the host alone: try clang's -mllvm -force-vector-width=128"
        for each in functions
        if not longest_vector(each)
    )
    return replace(compiled, remarks=remarks)


def one_kernel(path: Path, lanes: int | None, name: str | None, edition: Edition) -> tuple[Kernel, list[str]]:
    """And what must be said about how its source was read."""
    with limits.bounded_depth(str(path)):
        source = _Source(path, name)
        _only_one(path, [each.name for each in source.at(lanes).functions])
        return source.kernel(0, lanes, edition), source.remarks


def _only_one(source: Path | Function, names: list[str]) -> None:
    if len(names) > 1:
        raise BadInput(f"{source} has several kernels: choose with --kernel from {', '.join(names)}")


def holds_words(path: Path) -> bool:
    """Words have no header, so only the name tells."""
    return path.suffix.lower() in (WORDS, ASSEMBLY) or is_object(_head(path))


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(64)


def read_words(path: Path, kernel: str | None = None) -> list[int]:
    if not path.is_file():
        raise BadInput(f"{path}: no such file")
    limits.within(path.stat().st_size, limits.MOST_FILE_BYTES, str(path), "bytes")
    blob = path.read_bytes()
    if is_object(blob):
        with naming(str(path)):
            kernels = read_object(blob)
        if kernel is not None and kernel not in kernels:
            raise BadInput(f"{path} has no kernel {kernel}, only {', '.join(kernels)}")
        _only_one(path, list(kernels) if kernel is None else [])
        blob = next(iter(kernels.values()), b"") if kernel is None else kernels[kernel]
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


def write_words(path: Path, name: str, words: list[int]) -> None:
    with whole_file(path) as file:
        file.write(_content({name: Listing(words, [])}, path.suffix.lower()))


def _layout(listings: dict[str, Listing], suffix: str) -> list[str]:
    return [f"{name}: " * (suffix == OBJECT) + line for name, each in listings.items() for line in each.layout]


def _content(listings: dict[str, Listing], suffix: str) -> bytes:
    layout = _layout(listings, suffix)
    if suffix == OBJECT:
        return write_object({name: each.words for name, each in listings.items()}, layout)
    (listing,) = listings.values()
    if suffix == ASSEMBLY:  # a global's name may hold a line end
        comments = "".join(f"; {' '.join(line.splitlines())}\n" for line in layout)
        return (comments + disassemble(listing.words)).encode()
    return np.array(listing.words, "<u4").tobytes()
