"""Prove, before a swap, that the dynamic loader will still find all that it finds today."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from relower.containers import elf
from relower.containers.dynamic_symbols import Import, Linkage, read_linkage
from relower.errors import BadInput, Reason, Refused
from relower.jobs.environment.finders import Package
from relower.jobs.names import demangled, shortened
from relower.jobs.survey.gpu_files import nvidia_product

_LIBRARY = re.compile(r".*\.so(\.\d+)*")

Exports = Mapping[str, set[tuple[str, str | None]]]  # by the name of each library's file


@dataclass(frozen=True)
class Proof:
    imports: int  # that lead into the swapped wheels, or out of them into NVIDIA's other wheels
    libraries: int  # that have them
    unread: list[str]


def prove(staying: list[Package], old: list[Package], new: list[Package]) -> Proof:
    unread: list[str] = []

    def linkages(packages: Iterable[Package]) -> Iterator[tuple[Path, Linkage]]:
        for path in (path for package in packages for path in _libraries(package)):
            try:
                yield path, read_linkage(path)
            except (BadInput, Refused):
                unread.append(str(path))

    leaving, coming = list(linkages(old)), list(linkages(new))
    if unread:
        raise Refused(Reason.MISSING_SYMBOL, f"the symbols of {unread[0]} cannot be read, so nothing was changed")
    before, after = ({path.name: linkage.exports for path, linkage in each} for each in (leaving, coming))
    had, has = (_names(each) for each in (before, after))
    neighbours = {path.name: path for each in staying if each.key.startswith("nvidia-") for path in _libraries(each)}
    exports_of = cache(lambda name: after[name] if name in after else read_linkage(neighbours[name]).exports)
    moved = {place.name for place in _places(old) - _places(new)}  # a search path names the old folder
    counts = []

    def require(path: Path, linkage: Linkage, imports: list[Import], gone: Iterable[str]) -> None:
        lost = sorted(set(gone).intersection(linkage.needed))
        for each in imports:
            is_known = each.library in after or each.library in neighbours
            if not ((each.name, each.version) in exports_of(each.library) if is_known else each.name in has):
                lost.append(shortened(demangled(each.name)) + f" of {each.library}" * bool(each.library))
        if lost:
            more = f" and {len(lost) - 1:,} more" * (len(lost) > 1)
            cause = f"{path.name} needs {lost[0]}{more}, which NVIDIA's newer wheels do not give it"
            raise Refused(Reason.MISSING_SYMBOL, f"{cause}, so nothing was changed; `relower doctor` lists the ports")
        counts.append(len(imports))

    for path, linkage in linkages(staying):
        found_today = [
            each
            for each in linkage.imports
            if ((each.name, each.version) in before.get(each.library, ()) if each.library else each.name in had)
        ]
        require(path, linkage, found_today, moved)
    from_outside = {name for _, linkage in leaving for name in linkage.needed} - before.keys()
    for path, linkage in coming:
        provided = after.keys() | neighbours.keys()
        imports = [each for each in linkage.imports if each.library in provided]
        require(path, linkage, imports, set(filter(nvidia_product, linkage.needed)) - provided - from_outside)
    return Proof(sum(counts), sum(map(bool, counts)), unread)


def _names(exports: Exports) -> set[str]:
    return {name for symbols in exports.values() for name, _ in symbols}


def _places(packages: list[Package]) -> set[Path]:
    return {path.relative_to(package.root) for package in packages for path in _libraries(package)}


def _libraries(package: Package) -> Iterator[Path]:
    for path in (package.root / name for name in package.files() if _LIBRARY.fullmatch(name)):
        if path.is_file():
            with path.open("rb") as file:
                is_elf = file.read(len(elf.MAGIC)) == elf.MAGIC
            if is_elf:
                yield path
