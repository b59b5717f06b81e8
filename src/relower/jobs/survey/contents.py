"""The kernels that an image holds, and how much each does. An image is unpacked at most once for this."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from relower.containers import elf
from relower.containers.activity import Activity
from relower.containers.cubin import read_cubin, written_by
from relower.containers.cubin.layout import STO_KERNEL
from relower.containers.fatbin import PTX, Image
from relower.containers.ptx import read_ptx
from relower.errors import BadInput, Refused
from relower.sass.outline import LONGEST_STUB, body_of


@dataclass(frozen=True)
class MachineCode:
    kernels: dict[str, Activity] = field(default_factory=dict)
    is_relocatable: bool = False
    author: str | None = None  # the version of relower that wrote it


class Contents:
    """Of the images of one file."""

    def __init__(self) -> None:
        self.ptx = cache(read_ptx)
        self.cubin = cache(_read_machine_code)

    def kernels(self, image: Image) -> dict[str, Activity]:
        return self.ptx(image).kernels if image.kind == PTX else self.cubin(image).kernels

    def in_all(self, images: list[Image]) -> dict[str, Activity]:
        """Of images that are loaded together."""
        return {name: body for image in images for name, body in self.kernels(image).items()}

    def virtual_sm(self, image: Image) -> int:
        """The architecture that its kernels report to host code."""
        if image.kind == PTX:
            return self.ptx(image).sm
        with suppress(BadInput, Refused):
            return read_cubin(image.packed().unpack()).virtual_sm
        return image.sm


def _read_machine_code(image: Image) -> MachineCode:
    """What is wrong with a cubin is said when it is ported."""
    if image.is_readable:
        with suppress(BadInput, Refused):
            blob = image.packed().unpack()
            file = elf.Elf(blob)
            return MachineCode(_kernels(file), file.header["type"] == elf.ET_REL, written_by(blob))
    return MachineCode()


def _kernels(file: elf.Elf) -> dict[str, Activity]:
    """Several times faster than reading the whole cubin."""
    sections = file.sections()
    tables = sections[sections["type"] == elf.SHT_SYMTAB]
    if len(tables) != 1 or tables[0]["link"] >= len(sections):
        return {}
    table, strings = tables[0], sections[tables[0]["link"]]
    symbols = file.records(elf.SYMBOL, table["offset"], int(table["size"]) // elf.SYMBOL.itemsize, "the symbols")
    is_defined = (symbols["section"] > 0) & (symbols["section"] < len(sections))
    functions = symbols[is_defined & (symbols["info"] & 0xF == elf.STT_FUNC) & (symbols["value"] == 0)]
    kernels = functions[functions["other"] & STO_KERNEL != 0]
    names = elf.strings_at(file.read(strings["offset"], strings["size"], "the names"), kernels["name"].tolist())
    places = sections[kernels["section"]][["offset", "size"]].tolist()
    return {
        name: body_of(file.read(offset, min(size, LONGEST_STUB + 16), "code"), is_linked=len(kernels) < len(functions))
        for name, (offset, size) in zip(names, places, strict=True)
    }
