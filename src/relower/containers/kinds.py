"""Tell files apart by their first bytes."""

from enum import Enum, auto

from relower.containers import elf, fatbin
from relower.errors import BadInput, Reason, Refused

HEAD = 1024  # bytes that are enough to tell

_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class Kind(Enum):
    CUBIN = auto()
    FATBIN = auto()
    ELF = auto()
    PE = auto()
    ZIP = auto()
    ARCHIVE = auto()  # a static library
    WITHOUT_SASS = auto()  # PTX text, or a macOS binary
    OTHER = auto()


BINARIES = (Kind.CUBIN, Kind.FATBIN, Kind.ELF, Kind.PE, Kind.ARCHIVE)


def identify(head: bytes) -> Kind:
    if head.startswith(elf.MAGIC):
        return Kind.CUBIN if head[18:20] == elf.EM_CUDA.to_bytes(2, "little") else Kind.ELF
    if head.startswith(fatbin.SIGNATURE[:4]):
        return Kind.FATBIN
    if head.startswith(b"MZ"):
        return Kind.PE
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Kind.ZIP
    if head.startswith(b"!<arch>\n"):
        return Kind.ARCHIVE
    if head.startswith(_MACH_O) or (b".version " in head and b".target sm_" in head):
        return Kind.WITHOUT_SASS
    return Kind.OTHER


def foreign(head: bytes) -> BadInput:
    """Say what a file of no known kind is instead."""
    if not head:
        return BadInput("the file is empty; download or build it again")
    if head.startswith(b"version https://git-lfs"):
        return BadInput("this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if b"<html" in head.lower() or head.lstrip().lower().startswith((b"<!doctype html", b"<?xml")):
        return BadInput("this is a web page, probably an error from a server; download the file again")
    if head.startswith(b"BZh"):
        return BadInput("it is packed with bzip2; if it is a conda package, `cph transmute` makes a .conda of it")
    if b"GNU ld script" in head or head.lstrip().startswith((b"INPUT", b"GROUP", b"OUTPUT_FORMAT")):
        return BadInput("this is a linker script; give the library that it names")
    return BadInput("not a cubin, fatbin, library, executable, wheel or conda package")


class Unlinked(Refused):
    def __init__(self) -> None:
        super().__init__(Reason.UNSUPPORTED_FILE, "this code is not linked yet; port the library that is made from it")
