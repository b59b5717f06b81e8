"""Damaged and foreign files, and the limits: one line, the right exit code, and nothing written."""

import os
import struct
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import lz4.block
import pytest
import zstandard

from tests.containers import judges, samples
from tests.containers.samples import cubin, entry, fatbin, library
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401
from tools import toolchain


def patched(blob, offset, form, *values):
    blob = bytearray(blob)
    struct.pack_into(form, blob, offset, *values)
    return bytes(blob)


def test_an_empty_file():
    assert "empty" in writes_nothing(b"", 2)


@pytest.mark.parametrize("make", [cubin, fatbin, library, samples.dll, lambda: samples.wheel(Path("w")).read_bytes()])
def test_a_truncated_file(make):
    half = make()[: len(make()) // 2]
    line = writes_nothing(half, 2)
    assert "truncated" in line
    assert f"{len(half):,}" in line
    assert "again" in line


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html><body>404</body></html>", "web page"),
        (b"/* GNU ld script */\nGROUP ( libx.so.1 )\n", "linker script"),
        (b"INPUT(libx.so.1)\n", "linker script"),
        (b"\x89PNG\r\n", "not a cubin"),
    ],
)
def test_something_else_under_a_librarys_name(content, advice):
    assert advice in writes_nothing(save("libx.so", content), 2)


def test_a_missing_path_a_dangling_link_a_pipe_and_a_device():
    os.mkfifo("pipe")
    os.symlink("gone", "link")
    assert "no such file" in writes_nothing("gone", 2)
    assert "does not exist" in writes_nothing("link", 2)
    assert "regular" in writes_nothing("pipe", 2)
    assert "regular" in writes_nothing(os.devnull, 2)


def test_unlinked_code():
    save("k.o", samples.nvcc(samples.SOURCE % 1, "-c"))
    subprocess.run(["ar", "rc", "libk.a", "k.o"], check=True)
    save("k.cubin", toolchain.assemble(toolchain.ptx(samples.SOURCE % 1), 86, "-c"))
    for name in ("k.o", "libk.a", "k.cubin"):
        assert "linked" in writes_nothing(name, 1)


def test_an_entry_whose_architecture_is_not_its_cubins():
    assert "sm_86 holds code for sm_80" in writes_nothing(fatbin(entry(cubin(80), 86)), 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: patched(fatbin(), 8, "<Q", 1 << 62),  # the fatbin's size
        lambda: patched(fatbin(), 16 + 8, "<Q", 1 << 62),  # an entry's size
        lambda: patched(fatbin(), 16 + 4, "<IQ", 0, 0),  # a step of no length
        lambda: patched(library(), 60, "<H", 0xFEFF),  # sections
        lambda: patched(library(), 56, "<H", 0xFF00),  # segments
        lambda: patched(samples.dll(), 70, "<H", 0xFFFF),
        lambda: library(patched(fatbin(), 16 + 8, "<Q", 1 << 62)),
    ],
)
def test_a_huge_declared_size_or_count_or_a_zero_one(make):
    assert "damaged" in writes_nothing(make(), 2)


def test_a_decompression_bomb():
    port(fatbin(), name="warm-up")
    bomb = fatbin(entry(zstandard.compress(bytes(100 << 20)), 86, flags=0x8011, size=1000))
    tracemalloc.start()
    try:
        assert "declared 1,000 bytes" in writes_nothing(bomb, 2)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_lz4_output_shorter_than_declared():
    packed = lz4.block.compress(cubin(), store_size=False)
    assert "does not unpack" in writes_nothing(fatbin(entry(packed, 86, flags=0x2011, size=len(cubin()) + 8)), 2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: patched(library(), 4, "B", 1), "64-bit"),
        (lambda: patched(library(), 5, "B", 2), "little-endian"),
        (lambda: patched(library(), 18, "<H", 21), "machine 21"),
        (lambda: patched(samples.dll(), 68, "<H", 0x14C), "machine 0x14c"),
        (lambda: patched(samples.without_sections(library()), 1000, "4s", b"UPX!"), "upx -d"),
        (lambda: library(exported=True), "relocation of type 1"),
        (lambda: samples.dll(headers_size=0x1B0), "no room"),
    ],
)
def test_a_host_file_that_cannot_be_changed(make, cause):
    assert cause in writes_nothing(make(), 1)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["../escape", "a/../../escape", "/absolute", "C:/drive", "back\\slash", "k.fatbin"])
def test_a_wheel_with_an_unsafe_or_repeated_name(name):
    files = [*samples.package_files({"k.fatbin": fatbin()}).items(), (name, b"x")]
    assert "not a valid wheel" in writes_nothing(samples.write_zip(Path("in/demo-1.0-py3-none-any.whl"), files), 2)


@pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "encrypted"), (10, 12, "method 12"), (16, 7, "CRC")])
def test_a_wheel_that_is_encrypted_or_has_a_bad_checksum(offset, value, cause):
    blob = samples.wheel(Path("w"), {"a.txt": b"some text", "k.fatbin": fatbin()}).read_bytes()
    assert cause in writes_nothing(patched(blob, blob.index(b"PK\1\2") + offset, "<H", value), 2)


def test_a_wheel_with_no_record_or_two_dist_infos():
    files = samples.package_files({"k.fatbin": fatbin()})
    without = {name: content for name, content in files.items() if "RECORD" not in name}
    assert "no demo-1.0.dist-info/RECORD" in writes_nothing(samples.write_zip(Path("a.whl"), without), 2)
    assert "both" in writes_nothing(samples.write_zip(Path("b.whl"), {**files, "x-1.dist-info/METADATA": b""}), 2)
    assert "not a wheel" in writes_nothing(samples.write_zip(Path("c.zip"), {"k.fatbin": fatbin()}), 2)


def test_a_damaged_member_is_named_and_one_without_gpu_code_is_kept():
    damaged = samples.wheel(Path("a"), {"demo/k.so": library()[:-100]})
    assert "demo/k.so: truncated" in writes_nothing(damaged, 2)
    files = {"k.fatbin": fatbin(), "data/broken.so": b"\x7fELF\1\1", "MZ.txt": b"MZ is a code"}
    run("port", samples.wheel(Path("b"), files), "--to", "120")
    assert judges.wheel_members(next(Path("relowered").iterdir()))["data/broken.so"] == files["data/broken.so"]


@pytest.mark.parametrize("limit", ["wheel", "unpacked", "members", "library", "fatbins", "entries", "image", "images"])
def test_past_a_limit_the_error_names_it_and_it_can_be_raised(limit):
    wheel = samples.wheel(Path("in"), {"k.so": library(fatbin(75, 86), fatbin(80, 86))})
    assert f"--limit {limit}=N" in writes_nothing(wheel, 2, "--limit", f"{limit}=1")
    run("port", wheel, "--to", "120", "--limit", f"{limit}=1000000")


def sparse(name, head, size):
    with open(name, "wb") as file:
        file.write(head)
        file.truncate(size)
    return name


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: sparse("k.whl", b"PK\3\4", (16 << 30) + 1), "17,179,869,184"),
        (lambda: sparse("k.so", library(), (8 << 30) + 1), "8,589,934,592"),
        (lambda: sparse("k.fatbin", patched(fatbin(), 8, "<Q", 1 << 31), 16 + (1 << 31)), "2 GiB"),
        (lambda: save("k.fatbin", fatbin(*[entry(b"", 86)] * 4097)), "4,096"),
        (lambda: save("k.fatbin", fatbin(entry(b"x", 86, flags=0x8011, size=(1 << 30) + 1))), "1,073,741,824"),
        (lambda: save("k.fatbin", fatbin(*[entry(b"x", 86, flags=0x8011, size=1 << 30)] * 65)), "68,719,476,736"),
    ],
)
def test_the_default_limits(make, limit):
    assert f"limit of {limit}" in run("port", make(), "--to", "120", code=2).stderr


def test_a_wheel_that_claims_too_much_is_not_unpacked():
    path = samples.wheel(Path("in"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge", b"")
        archive.getinfo("huge").file_size = 65 << 30
    assert "--limit unpacked=N" in writes_nothing(path, 2)
