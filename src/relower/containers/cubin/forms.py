"""What ptxas writes around the code of each target, and the mark that tells our cubins from its own."""

import struct

from relower import __version__
from relower.arch import Target
from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly

_MARK = b".relower.version="
SIGNATURE = _MARK + __version__.encode() + b"\0"  # ends the symbols' string table; nothing refers to it


def header_fields(target: Target, virtual_sm: int, capsule_flag: bool) -> dict[str, int]:
    if target.cubin.abi == 7:
        flags = virtual_sm << 16 | ly.ABI_7_MODE << 8 | target.sm
        return {"os_abi": 0x33, "abi_version": 7, "version": target.cubin.toolkit.number, "flags": flags}
    flags = 0x06000000 | target.sm << 8 | (0x02 if capsule_flag else 0x04)
    return {"os_abi": 0x41, "abi_version": 8, "version": 1, "flags": flags}


def toolkit_note(target: Target) -> bytes:
    toolkit = target.cubin.toolkit
    texts = (
        "",
        "ptxas",
        f"Cuda compilation tools, {toolkit.release}",
        f"Build {toolkit.build}",
        f"-arch sm_{target.sm} ",
    )
    table, offsets = elf.string_table(texts)
    return _note(2000, struct.pack("<6I", toolkit.number, *offsets) + table)


def version_note(virtual_sm: int) -> bytes:
    return _note(1000, struct.pack("<HHII", 1, virtual_sm, 1, 1))


def _note(kind: int, description: bytes) -> bytes:
    owner = b"NVIDIA Corp\0"
    description += bytes(-len(description) % 4)
    return struct.pack("<III", len(owner), len(description), kind) + owner + description


def compatibility(uses_textures: bool) -> bytes:
    isa_class, tcgen05_mma, tensormap_v1, opportunistic_finalization = 2, 5, 3, 6
    values = {isa_class: 2 if uses_textures else 1, tcgen05_mma: 5, tensormap_v1: 0, opportunistic_finalization: 1}
    return b"".join(at.pack_number(name, at.BYTE, value) for name, value in values.items())


def compat_record(blob: bytes) -> bytes:
    """The contents of .nv.compat, which a fatbin entry for sm_12x repeats. Empty if there is none."""
    file = ly.open_cubin(blob)
    sections = file.sections()
    found = sections[sections["type"] == ly.SHT_COMPAT]
    return file.read(found[0]["offset"], found[0]["size"], ".nv.compat") if len(found) else b""


def written_by(blob: bytes) -> str | None:
    """The version of relower that wrote a cubin, or None."""
    file = ly.open_cubin(blob)
    sections = file.sections()
    if len(sections) <= ly.STRINGS_INDEX or sections[ly.STRINGS_INDEX]["type"] != elf.SHT_STRTAB:
        return None
    strings = file.read(sections[ly.STRINGS_INDEX]["offset"], sections[ly.STRINGS_INDEX]["size"], "the string table")
    last = strings[strings.rfind(0, 0, -1) + 1 : -1]
    return last.removeprefix(_MARK).decode(errors="replace") if last.startswith(_MARK) else None
