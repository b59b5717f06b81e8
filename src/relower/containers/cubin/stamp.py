"""Which cards a cubin says that it is for."""

from relower.containers import elf
from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.forms import FAST_FINALIZATION, IS_SPECIFIC, compat_record
from relower.errors import Reason, Refused

_SM_AT = 0x31  # the second byte of e_flags


def is_specific(blob: bytes) -> bool:
    """Whether it is marked `a`. That is asked only from sm_100 on, where later cards of a family would load it."""
    header = ly.open_cubin(blob).header
    if header["abi_version"] == 7:
        return False
    marks = (value[0] for name, _, value in at.parse(compat_record(blob)) if name == IS_SPECIFIC and value)
    return bool(header["flags"] & ly.SPECIFIC_FLAG) or any(marks)


def restamped(blob: bytes, sm: int) -> bytes:
    """An `a` cubin as ptxas writes it for another card that gets the very same code."""
    file, stamped = ly.open_cubin(blob), bytearray(blob)
    old = ly.real_sm(file.header)
    if file.header["abi_version"] == 7:
        raise Refused(Reason.UNSUPPORTED_CUBIN, f"no compiler writes ELF ABI 7 for sm_{old}")
    stamped[_SM_AT] = sm
    for section in file.sections():
        if section["type"] in (elf.SHT_NOTE, ly.SHT_COMPAT):
            start, content = int(section["offset"]), file.read(section["offset"], section["size"], "a note")
            if section["type"] == elf.SHT_NOTE:
                content = content.replace(b"-arch sm_%d" % old, b"-arch sm_%d" % sm)
            else:
                content = _without_fast_finalization(content)
            stamped[start : start + len(content)] = content
    return bytes(stamped)


def _without_fast_finalization(compat: bytes) -> bytes:
    return b"".join(
        at.pack(name, form, bytes(len(value)) if name == FAST_FINALIZATION else value)
        for name, form, value in at.parse(compat)
    )
