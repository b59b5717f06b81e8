"""What an ELF library asks of the dynamic loader, and what it offers."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relower.containers import elf
from relower.errors import BadInput

_SHT_DYNAMIC, _SHT_DYNSYM = 6, 11
_SHT_VERDEF, _SHT_VERNEED, _SHT_VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_DT_NEEDED = 1
_DYNAMIC = np.dtype([("tag", "<i8"), ("value", "<u8")])


class Import(NamedTuple):
    name: str
    version: str | None
    library: str | None  # a version names the library that must have it


@dataclass(frozen=True)
class Linkage:
    needed: list[str]
    imports: list[Import]  # without weak ones, which may be missing
    exports: set[tuple[str, str | None]]  # names and versions


def read_linkage(path: Path) -> Linkage:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return _read(elf.Elf(mapped))


def _read(file: elf.Elf) -> Linkage:
    sections = file.sections()
    if not len(sections):
        raise BadInput("it has no section table")
    by_type = {int(section["type"]): section for section in sections}
    if _SHT_DYNSYM not in by_type:
        return Linkage([], [], set())

    def content(section: np.void | None) -> bytes:
        return b"" if section is None else file.read(section["offset"], section["size"], "a table of the loader's")

    try:
        strings = content(sections[by_type[_SHT_DYNSYM]["link"]])
        symbols = np.frombuffer(content(by_type[_SHT_DYNSYM]), elf.SYMBOL)
        dynamic = np.frombuffer(content(by_type.get(_SHT_DYNAMIC)), _DYNAMIC)
        numbers = np.frombuffer(content(by_type.get(_SHT_VERSYM)) or bytes(2 * len(symbols)), "<u2") & 0x7FFF
        asked = dict(_needed_versions(content(by_type.get(_SHT_VERNEED)), strings))
        defined = dict(_defined_versions(content(by_type.get(_SHT_VERDEF)), strings))
        names = elf.strings_at(strings, symbols["name"].tolist())
        rows = list(
            zip(names, numbers.tolist(), symbols["section"].tolist(), (symbols["info"] >> 4).tolist(), strict=True)
        )
    except (IndexError, ValueError, struct.error) as error:
        raise BadInput("its dynamic symbols are damaged") from error
    return Linkage(
        elf.strings_at(strings, dynamic["value"][dynamic["tag"] == _DT_NEEDED].tolist()),
        [
            Import(name, *asked.get(number, (None, None)))
            for name, number, section, binding in rows
            if section == elf.SHN_UNDEF and binding == elf.STB_GLOBAL
        ],
        {(name, defined.get(number)) for name, number, section, binding in rows if section and binding},
    )


def _chain(table: bytes, start: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Records whose last field is the distance to the next."""
    while table:
        *fields, step = struct.unpack_from(layout, table, start)
        yield start, tuple(fields)
        if not step:
            return
        start += step


def _needed_versions(table: bytes, strings: bytes) -> Iterator[tuple[int, tuple[str, str]]]:
    for start, (library, first) in _chain(table, 0, "<4xIII"):
        for _, (number, name) in _chain(table, start + first, "<6xHII"):
            version, file = elf.strings_at(strings, [name, library])
            yield number, (version, file)


def _defined_versions(table: bytes, strings: bytes) -> Iterator[tuple[int, str]]:
    for start, (number, first) in _chain(table, 0, "<4xH6xII"):
        if number > 1:  # the first stands for the library itself
            yield number, elf.strings_at(strings, [*struct.unpack_from("<I", table, start + first)])[0]
