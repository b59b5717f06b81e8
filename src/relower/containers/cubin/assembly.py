"""Lay finished sections out as an ELF file, with the segments that ptxas gives a target cubin."""

from collections.abc import Mapping, Sequence
from itertools import starmap

from relower.containers import elf
from relower.containers.cubin.layout import NAMES_INDEX, Section

_LARGEST_PADDING = 4096  # the loader aligns memory; the file need not follow it all the way
_HEADER = dict.fromkeys(elf.HEADER_FIELDS, 0) | {
    "magic": elf.MAGIC,
    "word_class": elf.CLASS_64,
    "byte_order": elf.LITTLE_ENDIAN,
    "ident_version": 1,
    "padding": b"",
    "type": elf.ET_EXEC,
    "machine": elf.EM_CUDA,
    "header_size": elf.HEADER.itemsize,
    "segment_size": elf.SEGMENT.itemsize,
    "section_size": elf.SECTION.itemsize,
    "names_index": NAMES_INDEX,
}


def assemble(
    header_fields: Mapping[str, int], groups: Sequence[tuple[int, Sequence[Section]]], places: Mapping[int, int]
) -> bytes:
    """Each group is a segment's permissions, or 0 for none, and its sections. The table of names is filled in here.

    A section that belongs to another names it by a key of `places`.
    """
    names, name_offsets = elf.string_table([section.name for _, sections in groups for section in sections])
    chunks = [b""]  # for the header
    position, pack = elf.HEADER.itemsize, elf.SECTION_ROW.pack
    rows: list[bytes] = []
    loads = []
    for permissions, sections in groups:
        start = memory = 0
        for _, kind, flags, size, link, info, alignment, entry_size, content in sections:
            if (index := len(rows)) == NAMES_INDEX:
                content, size = names, len(names)
            if alignment > 1:
                memory += -memory % alignment
                if padding := -position % alignment % _LARGEST_PADDING:
                    chunks.append(bytes(padding))
                    position += padding
            start, offset = start or position, position if index else 0
            info = places[info] if flags & elf.SHF_INFO_LINK else info
            rows.append(pack(name_offsets[index], kind, flags, 0, offset, size, link, info, alignment, entry_size))
            chunks.append(content)
            position += len(content)
            memory += size
        if permissions and sections:
            loads.append((elf.PT_LOAD, permissions, start, 0, 0, position - start, max(memory, position - start), 8))

    chunks.append(bytes(-position % 8))
    sections_offset = position + len(chunks[-1])
    segments_offset = sections_offset + len(rows) * elf.SECTION.itemsize
    size = (len(loads) + 2) * elf.SEGMENT.itemsize
    segments = [(kind, elf.PF_R, segments_offset, 0, 0, size, size, 8) for kind in (elf.PT_PHDR, elf.PT_LOAD)] + loads
    header = {**_HEADER, **header_fields, "sections_offset": sections_offset, "section_count": len(rows)}
    header |= {"segments_offset": segments_offset, "segment_count": len(segments)}
    chunks[0] = elf.HEADER_ROW.pack(*header.values())
    return b"".join([*chunks, *rows, *starmap(elf.SEGMENT_ROW.pack, segments)])
