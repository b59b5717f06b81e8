"""Lay finished sections out as an ELF file, with the segments that ptxas gives a target cubin."""

from collections.abc import Mapping, Sequence

import numpy as np

from relower.containers import elf
from relower.containers.cubin.layout import NAMES_INDEX, Section

_LARGEST_PADDING = 4096  # the loader aligns memory; the file need not follow it all the way


def assemble(header_fields: Mapping[str, int], groups: Sequence[tuple[int, Sequence[Section]]]) -> bytes:
    """Each group is a segment's permissions, or 0 for none, and its sections. The table of names is filled in here."""
    names, name_offsets = elf.string_table([section.name for _, sections in groups for section in sections])
    chunks = [b""]  # for the header
    position = elf.HEADER.itemsize
    rows: list[tuple[int, ...]] = []
    loads = []
    for permissions, sections in groups:
        first, memory = len(rows), 0
        for _, kind, flags, size, link, info, alignment, entry_size, content in sections:
            if len(rows) == NAMES_INDEX:
                content, size = names, len(names)
            if alignment > 1:
                padding = -position % min(alignment, _LARGEST_PADDING)
                chunks.append(bytes(padding))
                position += padding
                memory += -memory % alignment
            offset = position if rows else 0
            rows.append((name_offsets[len(rows)], kind, flags, 0, offset, size, link, info, alignment, entry_size))
            chunks.append(content)
            position += len(content)
            memory += size
        if permissions and sections:
            start = rows[first][4]
            loads.append((elf.PT_LOAD, permissions, start, 0, 0, position - start, max(memory, position - start), 8))

    chunks.append(bytes(-position % 8))
    sections_offset = position + len(chunks[-1])
    segments_offset = sections_offset + len(rows) * elf.SECTION.itemsize
    size = (len(loads) + 2) * elf.SEGMENT.itemsize
    segments = [(kind, elf.PF_R, segments_offset, 0, 0, size, size, 8) for kind in (elf.PT_PHDR, elf.PT_LOAD)] + loads
    chunks[0] = _header(
        **header_fields,
        sections_offset=sections_offset,
        section_count=len(rows),
        segments_offset=segments_offset,
        segment_count=len(segments),
    )
    return b"".join([*chunks, np.array(rows, elf.SECTION).tobytes(), np.array(segments, elf.SEGMENT).tobytes()])


def _header(**fields: int) -> bytes:
    fields |= {
        "word_class": elf.CLASS_64,
        "byte_order": elf.LITTLE_ENDIAN,
        "ident_version": 1,
        "type": elf.ET_EXEC,
        "machine": elf.EM_CUDA,
        "header_size": elf.HEADER.itemsize,
        "segment_size": elf.SEGMENT.itemsize,
        "section_size": elf.SECTION.itemsize,
        "names_index": NAMES_INDEX,
    }
    header = np.zeros((), elf.HEADER)
    header["magic"] = elf.MAGIC
    for name, value in fields.items():
        header[name] = value
    return header.tobytes()
