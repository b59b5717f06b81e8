"""Kernels' words as a relocatable ELF file: one `.text`, and a function symbol for each kernel."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from relower.containers import elf
from relower.errors import BadInput

_EM_NONE = 0  # Connex-S has no number of its own
_SECTIONS = ("", ".text", ".connex.rows", ".symtab", ".strtab")
_TEXT, _NAMES = _SECTIONS.index(".text"), _SECTIONS.index(".strtab")
_ALIGNMENT = 8


def is_object(head: bytes) -> bool:
    return head.startswith(elf.MAGIC) and head[18:20] == _EM_NONE.to_bytes(2, "little")


def write_object(kernels: Mapping[str, Sequence[int]], notes: Sequence[str]) -> bytes:
    """`notes` become the strings of the section `.connex.rows`."""
    names, offsets = elf.string_table([*_SECTIONS, *kernels])
    sizes = [4 * len(words) for words in kernels.values()]
    symbols = np.zeros(1 + len(kernels), elf.SYMBOL)
    for number, (start, size) in enumerate(zip(accumulate(sizes, initial=0), sizes, strict=False)):
        symbols[1 + number] = (
            offsets[len(_SECTIONS) + number],
            elf.STB_GLOBAL << 4 | elf.STT_FUNC,
            0,
            _TEXT,
            start,
            size,
        )
    text = np.array([word for words in kernels.values() for word in words], "<u4").tobytes()
    contents = [  # with the type, flags, link, info and size of an entry
        (text, elf.SHT_PROGBITS, elf.SHF_ALLOC | elf.SHF_EXECINSTR, 0, 0, 4),
        (elf.string_table(notes)[0], elf.SHT_PROGBITS, 0, 0, 0, 0),
        (symbols.tobytes(), elf.SHT_SYMTAB, 0, _NAMES, 1, elf.SYMBOL.itemsize),
        (names, elf.SHT_STRTAB, 0, 0, 0, 0),
    ]
    sections, body = np.zeros(len(_SECTIONS), elf.SECTION), b""
    for number, (data, type, flags, link, info, entry) in enumerate(contents, start=1):
        at = elf.HEADER.itemsize + len(body)
        sections[number] = offsets[number], type, flags, 0, at, len(data), link, info, _ALIGNMENT, entry
        body += data + bytes(-len(data) % _ALIGNMENT)
    header = np.zeros(1, elf.HEADER)
    identity = {"magic": elf.MAGIC, "word_class": elf.CLASS_64, "byte_order": elf.LITTLE_ENDIAN, "ident_version": 1}
    kind = {"type": elf.ET_REL, "machine": _EM_NONE, "version": 1, "header_size": elf.HEADER.itemsize}
    table = {"section_size": elf.SECTION.itemsize, "section_count": len(sections), "names_index": _NAMES}
    for field, value in (identity | kind | table | {"sections_offset": elf.HEADER.itemsize + len(body)}).items():
        header[field] = value
    return header.tobytes() + body + sections.tobytes()


def read_object(blob: bytes) -> dict[str, bytes]:
    """The bytes of each function."""
    if not is_object(blob):
        raise BadInput("not an ELF object for Connex-S")
    file = elf.Elf(blob)
    sections, kernels = file.sections(), {}

    def content(index: int) -> bytes:
        if index >= len(sections):
            raise BadInput(f"damaged: there is no section {index}")
        return file.read(sections[index]["offset"], sections[index]["size"], f"section {index}")

    for table in sections[sections["type"] == elf.SHT_SYMTAB][:1]:
        symbols = file.records(elf.SYMBOL, table["offset"], table["size"] // elf.SYMBOL.itemsize, "the symbol table")
        functions = symbols[symbols["info"] & 0xF == elf.STT_FUNC]
        if sum(functions["size"].tolist()) > len(blob):
            raise BadInput("damaged: its kernels are larger than the file")
        code = {index: content(index) for index in set(functions["section"].tolist())}
        names = elf.strings_at(content(table["link"]), functions["name"].tolist())
        for name, (section, start, size) in zip(names, functions[["section", "value", "size"]].tolist(), strict=True):
            if start + size > len(code[section]):
                raise BadInput(f"damaged: {name} ends outside its section")
            kernels[name] = code[section][start : start + size]
    return kernels
