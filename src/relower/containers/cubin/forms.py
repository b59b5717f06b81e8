"""What ptxas writes around the code of each target, and the mark that tells our cubins from its own."""

import struct
from functools import cache

from relower import __version__
from relower.arch import Target
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly

_MARK = b".relower.version="
SIGNATURE = _MARK + __version__.encode() + b"\0"  # ends the symbols' string table; nothing refers to it

TOOLKIT_NOTE, INFO_NOTE = ".note.nv.tkinfo", ".note.nv.cuinfo"

# The records of .nv.compat
_ISA_CLASS, _TENSORMAP_V1, _TCGEN05_MMA, _OPPORTUNISTIC_FINALIZATION = 2, 3, 5, 6
_MERCURY_VERSION, IS_SPECIFIC, FAST_FINALIZATION = 7, 9, 11  # since CUDA 13
_MERCURY_1_1 = 0x0101


def header_fields(target: Target, virtual_sm: int, capsule_flag: bool) -> dict[str, int]:
    if target.cubin.abi == 7:
        flags = virtual_sm << 16 | ly.ABI_7_MODE << 8 | target.sm
        return {"os_abi": 0x33, "abi_version": 7, "version": target.cubin.toolkit.number, "flags": flags}
    flags = 0x06000000 | target.sm << 8 | (0x02 if capsule_flag else 0x04)
    flags |= ly.SPECIFIC_FLAG * (target.cubin.is_specific and not target.cubin.is_of_cuda_13)
    return {"os_abi": 0x41, "abi_version": 8, "version": 1, "flags": flags}


@cache
def toolkit_note(target: Target) -> bytes:
    toolkit = target.cubin.toolkit
    texts = (
        "",
        "ptxas",
        f"Cuda compilation tools, {toolkit.release}",
        f"Build {toolkit.build}",
        f"-arch {target.name}{'a' * target.cubin.is_specific} ",
    )
    table, offsets = elf.string_table(texts)
    return _note(2000, struct.pack("<6I", 2 if target.cubin.is_of_cuda_13 else toolkit.number, *offsets) + table)


@cache
def version_note(target: Target, virtual_sm: int) -> tuple[str, bytes]:
    """With the name of its section."""
    if target.cubin.is_of_cuda_13:
        return INFO_NOTE, _note(1000, struct.pack("<HHI", 2, virtual_sm, target.cubin.toolkit.number))
    return ".note.nv.cuver", _note(1000, struct.pack("<HHII", 1, virtual_sm, 1, 1))


def _note(kind: int, description: bytes) -> bytes:
    owner = b"NVIDIA Corp\0"
    description += bytes(-len(description) % 4)
    return struct.pack("<III", len(owner), len(description), kind) + owner + description


@cache
def compatibility(target: Target, uses_textures: bool) -> bytes:
    first, last = (
        b"".join(at.pack_number(name, at.BYTE, value) for name, value in values.items())
        for values in (
            {_ISA_CLASS: 2 if uses_textures else 1, _TCGEN05_MMA: 5},
            {_TENSORMAP_V1: 0, _OPPORTUNISTIC_FINALIZATION: 1},
        )
    )
    if not target.cubin.is_of_cuda_13:
        return first + last
    version = at.pack_number(_MERCURY_VERSION, at.HALF, _MERCURY_1_1)
    mark = at.pack_number(IS_SPECIFIC, at.BYTE, target.cubin.is_specific)
    return mark + first + version + last + at.pack_words(FAST_FINALIZATION, [0, 0])


def mercury_version(target: Target) -> bytes:
    """An attribute of each function since CUDA 13, and of a module that has none."""
    return at.pack_number(at.MERCURY_ISA_VERSION, at.HALF, _MERCURY_1_1) * target.cubin.is_of_cuda_13


def compat_record(blob: bytes) -> bytes:
    """The contents of .nv.compat, which a fatbin entry from sm_100 on repeats. Empty if there is none."""
    file = ly.open_cubin(blob)
    rows = elf.SECTION_ROW.iter_unpack(file.section_table())
    found = (file.read(at, size, ".nv.compat") for _, kind, _, _, at, size, _, _, _, _ in rows if kind == ly.SHT_COMPAT)
    return next(found, b"")


def written_by(blob: bytes) -> str | None:
    """The version of relower that wrote a cubin, or None."""
    file = ly.open_cubin(blob)
    sections = file.sections()
    if len(sections) <= ly.STRINGS_INDEX or sections[ly.STRINGS_INDEX]["type"] != elf.SHT_STRTAB:
        return None
    strings = file.read(sections[ly.STRINGS_INDEX]["offset"], sections[ly.STRINGS_INDEX]["size"], "the string table")
    last = strings[strings.rfind(0, 0, -1) + 1 : -1]
    return last.removeprefix(_MARK).decode(errors="replace") if last.startswith(_MARK) else None
