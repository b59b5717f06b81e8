import io
import struct
import subprocess
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from relower.containers.binary import read_binary
from relower.containers.limits import Limits
from relower.containers.span import Span, chunks
from tests.containers import judges, samples
from tools import toolchain

ARM = "aarch64-linux-gnu-gcc"
SHARED = "-shared -fPIC "
LINKS = {
    "bfd": {"flags": SHARED + "-fuse-ld=bfd"},
    "gold": {"flags": SHARED + "-fuse-ld=gold"},
    "lld": {"flags": SHARED + "-fuse-ld=lld"},
    "relr": {"flags": SHARED + "-fuse-ld=lld -Wl,-z,pack-relative-relocs"},
    "stripped": {"flags": SHARED + "-s"},
    "huge pages": {"flags": SHARED + "-Wl,-z,max-page-size=0x200000,-z,noseparate-code"},
    "large bss": {"extra": "char room[1 << 24];"},
    "no note": {"flags": SHARED + "-Wl,--build-id=none"},
    "pie": {"flags": "-pie -fPIE"},
    "fixed address": {"flags": "-no-pie -fno-pie"},
    "aarch64": {"compiler": ARM},
    "aarch64 pie": {"compiler": ARM, "flags": "-pie -fPIE"},
}


def build(link, *fatbins):
    samples.require(*(f"ld.{name}" for name in ("gold", "lld") if name in LINKS[link].get("flags", "")))
    samples.require(*["qemu-aarch64"] * ("aarch64" in link))
    return samples.library(*(fatbins or (samples.fatbin(86), samples.fatbin(75, 80))), **LINKS[link])


def replaced(blob, change):
    """`change` gives the new fatbin for each old one, or None."""
    binary = read_binary(Span.of(blob), Limits())
    new = {fatbin.offset: change(fatbin.span.whole()) for fatbin in binary.fatbins}
    return b"".join(chunks(binary.with_fatbins({offset: [each] for offset, each in new.items() if each})))


def adding(sm):
    return lambda old: samples.fatbin(old[16:], sm)


def assert_sound(blob):
    loads = [each.header for each in ELFFile(io.BytesIO(blob)).iter_segments("PT_LOAD")]
    for below, above in pairwise(loads):
        assert below.p_vaddr + below.p_memsz <= above.p_vaddr
    assert all((load.p_vaddr - load.p_offset) % load.p_align == 0 for load in loads)


def retyped_notes(blob):
    """With each PT_NOTE turned into a type that means nothing to the loader."""
    elf, blob = ELFFile(io.BytesIO(blob)), bytearray(blob)
    for index, segment in enumerate(elf.iter_segments()):
        if segment["p_type"] == "PT_NOTE":
            struct.pack_into("<I", blob, elf["e_phoff"] + 56 * index, 0x60000001)
    return bytes(blob)


@pytest.mark.parametrize("link", LINKS)
def test_the_runtime_is_handed_every_grown_fatbin(link):
    original = build(link)
    once = replaced(original, adding(120))
    twice = replaced(once, adding(90))
    before = judges.registered(original)
    judges.assert_grown(before, judges.registered(once), [120])
    judges.assert_grown(before, judges.registered(twice), [120, 90])
    assert_sound(twice)
    assert twice == replaced(original, lambda old: samples.fatbin(old[16:], 120, 90))


@pytest.mark.parametrize("link", ["bfd", "lld", "relr", "pie"])
def test_a_file_without_section_headers(link):
    original = build(link)
    grown = replaced(replaced(samples.without_sections(original), adding(120)), adding(90))
    judges.assert_grown(judges.registered(original), judges.registered(grown), [120, 90])


@pytest.mark.parametrize("link", ["pie", "fixed address", "aarch64 pie"])
def test_a_program_without_a_note(link):
    original = retyped_notes(build(link))
    grown = replaced(replaced(original, adding(120)), adding(90))
    judges.assert_grown(judges.registered(original), judges.registered(grown), [120, 90])
    elf = ELFFile(io.BytesIO(grown))
    first, table = next(elf.iter_segments("PT_LOAD")), next(elf.iter_segments("PT_PHDR"))
    assert table["p_vaddr"] == first["p_vaddr"] + elf["e_phoff"]  # what older kernels assume


@pytest.mark.parametrize("link", ["bfd", "gold", "lld", "pie"])
def test_strip_keeps_the_new_fatbins_and_they_can_grow_again(link, tmp_path):
    samples.require("strip")
    original, path = build(link), tmp_path / "subject"
    path.write_bytes(replaced(original, adding(120)))
    subprocess.run(["strip", path], check=True)
    judges.assert_grown(judges.registered(original), judges.registered(path.read_bytes()), [120])
    judges.assert_grown(
        judges.registered(original), judges.registered(replaced(path.read_bytes(), adding(90))), [120, 90]
    )


def notes(blob):
    segments = ELFFile(io.BytesIO(blob)).iter_segments("PT_NOTE")
    return {note.n_type: note.n_descdata for each in segments for note in each.iter_notes()}


def test_the_build_id_is_kept_where_there_is_another_note():
    note = r'asm(".section .note.other, \"a\", @note\n.balign 8\n.long 4, 0, 77, 0x787878\n.previous");'
    original = samples.library(samples.fatbin(), extra=note)
    assert notes(original).keys() == {77, "NT_GNU_BUILD_ID"}
    assert notes(replaced(original, adding(120))).keys() == {"NT_GNU_BUILD_ID"}


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("flags", [SHARED, "-pie -fPIE "])
def test_the_gnu_properties_are_kept(flags, build_id):
    original = samples.library(flags=f"{flags} -Wl,-z,shstk,--build-id={build_id}")
    grown = replaced(replaced(original, adding(120)), adding(90))
    assert notes(grown)["NT_GNU_PROPERTY_TYPE_0"] == notes(original)["NT_GNU_PROPERTY_TYPE_0"]
    judges.assert_grown(judges.registered(original), judges.registered(grown), [120, 90])
    assert grown == replaced(original, lambda old: samples.fatbin(old[16:], 120, 90))


def test_a_table_that_grew_has_room_for_the_entries_of_an_old_patchelf():
    elf = ELFFile(io.BytesIO(replaced(build("no note"), adding(120))))
    first = min(section["sh_offset"] for section in elf.iter_sections() if section["sh_size"])
    assert first >= elf["e_phoff"] + 56 * (elf["e_phnum"] + 2)


def after(tools, blob, folder):
    """Each patchelf asks for more room than the last."""
    (path := folder / "subject").write_bytes(blob)
    for tool in tools.split():
        rpath = "/" + "x" * (path.stat().st_size // 30)
        command = [Path(sys.executable).with_name(tool), "--set-rpath", rpath] if tool == "patchelf" else [tool]
        subprocess.run([*command, path], check=True)
    return path.read_bytes()


@pytest.mark.parametrize("before", ["", "patchelf", "patchelf patchelf"])
@pytest.mark.parametrize("build_id", ["sha1", "none", "none,-z,shstk"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_patchelf_and_strip_work_on_the_output(linker, build_id, before, tmp_path):
    samples.require("strip", f"ld.{linker}")
    original = after(before, samples.library(flags=f"{SHARED} -fuse-ld={linker} -Wl,--build-id={build_id}"), tmp_path)
    grown = replaced(original, adding(120))
    for tools in ("strip", "patchelf strip", "strip patchelf"):
        expected = judges.registered(after(tools, original, tmp_path))
        judges.assert_grown(expected, judges.registered(after(tools, grown, tmp_path)), [120])


@pytest.mark.parametrize("host", [samples.library, samples.dll, lambda: samples.without_sections(samples.library())])
def test_a_payload_stays_at_the_end_and_at_its_offset(host):
    stream = io.BytesIO(host())
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("payload", "text")
    start, original = len(host()), stream.getvalue()
    grown = replaced(replaced(original, adding(120)), adding(90))
    assert grown.endswith(original[start:])
    assert grown[start:].startswith(original[start:])
    assert zipfile.ZipFile(io.BytesIO(grown)).read("payload") == b"text"
    assert grown == replaced(original, lambda old: samples.fatbin(old[16:], 120, 90))


def test_cuobjdump_lists_the_new_images_of_a_library_by_nvcc(tmp_path):
    original = samples.nvcc_library()
    (tmp_path / "k.so").write_bytes(grown := replaced(original, adding(120)))
    judges.assert_grown(judges.registered(original), judges.registered(grown), [120])
    listing = subprocess.check_output([toolchain.BIN / "cuobjdump", "-lelf", tmp_path / "k.so"], text=True)
    assert listing.count("sm_120") == listing.count("sm_86") > 0


def test_extended_section_numbering():
    original = build("bfd")
    elf, blob = ELFFile(io.BytesIO(original)), bytearray(original)
    table = bytearray(original[elf["e_shoff"] :][: 64 * elf["e_shnum"]]).ljust(64 * 0xFF00, b"\0")
    struct.pack_into("<Q", table, 32, 0xFF00)
    struct.pack_into("<Q", blob, 40, len(blob))
    struct.pack_into("<H", blob, 60, 0)
    grown = replaced(bytes(blob + table), adding(120))
    assert ELFFile(io.BytesIO(grown)).num_sections() == 0xFF01
    judges.assert_grown(judges.registered(original), judges.registered(grown), [120])


def filler(size, mark):
    return samples.fatbin(samples.entry(bytes([mark]) * size, 86))


LARGE = [filler(50_000 * (n + 1), n + 1) for n in range(8)]


def test_a_large_library_grows_by_about_its_new_images():
    original = build("bfd", *LARGE)
    grown = replaced(original, lambda old: samples.fatbin(old[16:], samples.entry(bytes(len(old) // 5), 120)))
    added = sum(map(len, judges.registered(grown))) - sum(map(len, LARGE))
    assert added <= len(grown) - len(original) < 1.2 * added


@settings(max_examples=25)
@given(st.lists(st.lists(st.none() | st.integers(1, 500_000), min_size=8, max_size=8), min_size=1, max_size=2))
def test_any_fatbins_may_grow_shrink_or_stay(rounds):
    blob, expected = build("bfd", *LARGE), list(LARGE)
    for sizes in rounds:
        new = [size and filler(size, n + 1) for n, size in enumerate(sizes)]
        blob = replaced(blob, lambda old, new=new: new[old[80] - 1])
        expected = [each or old for each, old in zip(new, expected, strict=True)]
    assert judges.registered(blob) == expected
    assert_sound(blob)
