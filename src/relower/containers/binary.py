"""Any one file with GPU code, seen as its fatbins: a cubin, a fatbin, or a library or executable."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from relower.containers import elf
from relower.containers.cubin import architecture, is_specific
from relower.containers.fatbin import CUBIN, PTX, SIGNATURE, Fatbin, bare, read_fatbin
from relower.containers.host import LINKED, POINTER_AT, WRAPPER_MAGIC, Host, Region, Wrapper
from relower.containers.host_elf import ElfHost
from relower.containers.host_pe import PeHost
from relower.containers.kinds import BINARIES, HEAD, Kind, Unlinked, foreign, identify
from relower.containers.limits import Limits, PastLimit
from relower.containers.ptx import read_ptx
from relower.containers.span import CHUNK, Piece, Span
from relower.errors import BadInput, Refused

_ELF_64 = elf.MAGIC + bytes([elf.CLASS_64, elf.LITTLE_ENDIAN, 1])


class BareCubin(NamedTuple):
    sm: int
    suffix: str


@dataclass(frozen=True)
class Binary:
    kind: Kind
    file: Span
    fatbins: list[Fatbin]  # those that are loaded as they are, and can be replaced
    host: Host | None = None
    wrappers: list[Wrapper] = field(default_factory=list)
    strays: list[Fatbin] = field(default_factory=list)  # with no wrapper: code addresses them directly
    plain_data: list[Region] = field(default_factory=list)  # the host's data around its fatbins
    idle: set[int] = field(default_factory=set)  # offsets of fatbins that are never loaded
    bare_cubins: list[BareCubin] = field(default_factory=list)  # those that lie in no fatbin

    def with_fatbins(self, grown: Mapping[int, list[Piece]]) -> list[Piece]:
        """The file with the fatbins at some offsets replaced. One with no wrapper must keep its size."""
        if self.host:
            kept = {fatbin.offset: len(fatbin.span) for fatbin in self.fatbins}
            in_place = [(fatbin.offset, grown[fatbin.offset]) for fatbin in self.strays if fatbin.offset in grown]
            return self.host.with_fatbins(self.wrappers, kept, grown, in_place)
        pieces: list[Piece] = []
        ends = [fatbin.offset for fatbin in self.fatbins[1:]] + [len(self.file)]
        for fatbin, end in zip(self.fatbins, ends, strict=True):
            pieces += [*grown.get(fatbin.offset, [fatbin.span]), bytes(end - fatbin.offset - len(fatbin.span))]
        return pieces

    def mentions(self, texts: tuple[bytes, ...]) -> set[bytes]:
        """Which of `texts` are among the host code's strings and imported names."""
        found: set[bytes] = set()
        for region in self.plain_data:
            data = self.file.part(region.offset, region.size, "a section")
            for offset in range(0, len(data), CHUNK):
                chunk = data.peek(offset, CHUNK + max(map(len, texts)))
                found.update(text for text in texts if text in chunk)
        return found


def read_binary(file: Span, limits: Limits) -> Binary:
    head = file.peek(0, HEAD)
    kind = identify(head)
    limits.check("library", len(file))
    if kind == Kind.ARCHIVE:
        raise Unlinked
    if kind not in (*BINARIES, Kind.WITHOUT_SASS):
        raise foreign(head)
    try:
        binary = _read(kind, file, limits)
    except PastLimit:
        raise
    except BadInput as error:
        raise BadInput(f"{error}; download or build it again") from error
    limits.check("images", sum(image.size for fatbin in binary.fatbins for image in fatbin.images))
    return binary


def read_if_gpu_code(file: Span, limits: Limits) -> Binary | None:
    """For a file that was only found. Unlinked code never runs; an unreadable file matters if it has a fatbin."""
    try:
        binary = read_binary(file, limits)
    except Unlinked:
        return None
    except (BadInput, Refused):
        if identify(file.peek(0, HEAD)) in (Kind.CUBIN, Kind.FATBIN) or file.find(SIGNATURE) is not None:
            raise
        return None
    return binary if binary.fatbins or binary.strays or binary.bare_cubins else None


def _read(kind: Kind, file: Span, limits: Limits) -> Binary:
    if kind == Kind.CUBIN:
        limits.check("image", len(file))
        cubin = file.whole()
        return Binary(kind, file, [bare(file, _checked_architecture(cubin), specific=is_specific(cubin))])
    if kind == Kind.FATBIN:
        return Binary(kind, file, list(_back_to_back(file, limits)))
    if kind == Kind.WITHOUT_SASS:
        return Binary(kind, file, [])
    return _read_library(kind, ElfHost(file) if kind == Kind.ELF else PeHost(file), limits)


def _checked_architecture(cubin: bytes) -> int:
    elf.Elf(cubin).sections()  # they come last, so this finds a truncated file
    elf.Elf(cubin).segments()
    return architecture(cubin)


def _back_to_back(file: Span, limits: Limits) -> Iterator[Fatbin]:
    position = count = 0
    while position < len(file):
        fatbin = read_fatbin(file, position, limits)
        limits.check("fatbins", count := count + 1)
        yield fatbin
        position += len(fatbin.span)
        while file.peek(position, 1) == b"\0":
            padding = file.peek(position, 4096)
            position += len(padding) - len(padding.lstrip(b"\0"))


def _read_library(kind: Kind, host: Host, limits: Limits) -> Binary:
    found, plain = _scan(host, limits)
    wrappers = list(_wrappers(host, plain, limits))
    for wrapper in wrappers:
        if wrapper.fatbin not in found:  # damaged, or somewhere unusual
            found[wrapper.fatbin] = read_fatbin(host.file, wrapper.fatbin, limits)
    wrapped = {wrapper.fatbin for wrapper in wrappers}
    binary = Binary(kind, host.file, [found[offset] for offset in sorted(wrapped)], host, wrappers, plain_data=plain)
    binary = replace(binary, bare_cubins=list(_bare_cubins(host.file, plain, limits)))
    if unwrapped := sorted(found.keys() - wrapped):
        grown = set(map(_opening, binary.fatbins))  # a port may leave a fatbin's old copy behind
        binary = replace(binary, strays=[found[offset] for offset in unwrapped if _opening(found[offset]) not in grown])
    linked = {wrapper.fatbin for wrapper in wrappers if wrapper.version == LINKED}
    return _after_device_link(binary, linked) if linked else binary


def _opening(fatbin: Fatbin) -> int:
    return hash(fatbin.entries[0].span.peek(0, 1 << 14) if fatbin.entries else b"")


def _after_device_link(binary: Binary, outputs: set[int]) -> Binary:
    """A device link leaves its inputs in the file, but registers only its output.

    nvcc runs one even where there are no inputs, and its empty output is then never registered.
    """
    samples = {fatbin.offset: _sample(fatbin) for fatbin in binary.fatbins}
    if any(samples[offset].has_code for offset in outputs):  # else their PTX is all that there is to tell of
        samples |= {each.offset: _Sample(True, True) for each in binary.fatbins if _is_unlinked_ptx(each)}
    inputs = {offset for offset, sample in samples.items() if sample.is_relocatable} - outputs
    idle = set() if inputs else {offset for offset in outputs if not samples[offset].has_code}
    return replace(binary, fatbins=[each for each in binary.fatbins if each.offset not in inputs], idle=idle)


def _is_unlinked_ptx(fatbin: Fatbin) -> bool:
    images = fatbin.images
    return bool(images) and all(image.kind == PTX for image in images) and read_ptx(images[0]).is_relocatable


def _scan(host: Host, limits: Limits) -> tuple[dict[int, Fatbin], list[Region]]:
    """The fatbins in the host's data by offset, and the data between them."""
    fatbins: dict[int, Fatbin] = {}
    plain: list[Region] = []
    position = candidates = 0
    for region in sorted(region for region in host.data if region.size):
        before_end = host.file.part(0, region.end, "a section")
        start = position = max(position, region.offset)
        while (offset := before_end.find(SIGNATURE, position)) is not None:
            limits.check("fatbins", candidates := candidates + 1)
            position = offset + 1
            if fatbin := _fatbin_or_chance(before_end, offset, limits):
                fatbins[offset] = fatbin
                plain.append(Region(start, offset - start, 0))
                start = position = offset + len(fatbin.span)
        plain.append(Region(start, region.end - start, 0))
        position = max(position, region.end)
    return fatbins, [region for region in plain if region.size > 0]


def _fatbin_or_chance(file: Span, offset: int, limits: Limits) -> Fatbin | None:
    try:
        fatbin = read_fatbin(file, offset, limits)
    except PastLimit:
        raise
    except BadInput:
        return None
    return fatbin if fatbin.entries else None


def _offsets_of(magic: bytes, file: Span, regions: list[Region], limits: Limits) -> Iterator[int]:
    candidates = 0
    for region in regions:
        before_end, position = file.part(0, region.end, "a section"), region.offset
        while (offset := before_end.find(magic, position)) is not None:
            limits.check("fatbins", candidates := candidates + 1)
            position = offset + len(magic)
            yield offset


def _bare_cubins(file: Span, plain: list[Region], limits: Limits) -> Iterator[BareCubin]:
    for offset in _offsets_of(_ELF_64, file, plain, limits):
        with suppress(BadInput, Refused):  # the ELF file of another machine, or bytes that only start like one
            header = file.peek(offset, elf.HEADER.itemsize)
            yield BareCubin(architecture(header), "a" * _is_specific_at(file, offset, elf.Elf(header), limits))


def _is_specific_at(file: Span, offset: int, start: elf.Elf, limits: Limits) -> bool:
    """CUDA 13 keeps the mark in a section, and the table of sections comes after them all."""
    size = start.header["sections_offset"] + start.header["section_count"] * elf.SECTION.itemsize
    with suppress(BadInput):
        limits.check("image", size)
        return start.header["abi_version"] > 7 and is_specific(file.peek(offset, size))
    return False


def _wrappers(host: Host, plain: list[Region], limits: Limits) -> Iterator[Wrapper]:
    """Found by their magic: a file may have no section table, and some linkers pad between them."""
    for offset in _offsets_of(WRAPPER_MAGIC, host.file, plain, limits):
        version = int.from_bytes(host.file.peek(offset + len(WRAPPER_MAGIC), 4), "little")
        if version in (1, LINKED) and offset % 8 == 0 and (wrapper := _follow(host, offset, version)):
            yield wrapper


def _follow(host: Host, offset: int, version: int) -> Wrapper | None:
    try:
        address, pointers = host.pointer(offset + POINTER_AT)
    except Refused as obstacle:
        host.obstacle = obstacle
        return None
    fatbin = host.offset_of(address)
    if fatbin is not None and host.file.peek(fatbin, len(SIGNATURE)) == SIGNATURE:
        return Wrapper(version, fatbin, pointers)
    if any(table.holds(offset) for table in host.wrapper_tables):
        raise BadInput(f"damaged: the wrapper at byte {offset:,} does not point at a fatbin")
    return None


class _Sample(NamedTuple):
    is_relocatable: bool
    has_code: bool


def _sample(fatbin: Fatbin) -> _Sample:
    cubins = [image for image in fatbin.images if image.kind == CUBIN and image.is_readable]
    if not cubins:
        return _Sample(is_relocatable=False, has_code=True)
    blob = min(cubins, key=lambda image: image.size).packed().unpack()
    return _Sample(elf.Elf(blob).header["type"] == elf.ET_REL, b"\0.text." in blob)
