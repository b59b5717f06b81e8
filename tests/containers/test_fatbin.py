import subprocess

import lz4.block
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from relower.containers.binary import read_binary
from relower.containers.cubin import compat_record
from relower.containers.fatbin import NewImage, assemble, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span, chunks, zeros
from relower.errors import BadInput, Refused
from tests.containers import judges, samples
from tools import toolchain

MODES = {
    "raw": ["-compress=false"],
    "lz4": ["-compress-all", "-compress-mode=speed"],
    "zstd": ["-compress-all", "-compress-mode=size"],
    "groups": ["-compress-all", "-concat"],
}


def read(blob):
    return read_fatbin(Span.of(blob), 0, Limits())


def grown(blob, sm):
    fatbin, native = read(blob), samples.cubin(sm)
    new = NewImage.pack(native, sm, compat_record(native)).entry(fatbin.images[0])
    return b"".join(chunks(assemble([*(entry.span for entry in fatbin.entries), *new])))


@pytest.mark.parametrize("identifier", [b"", b"k.cu", b"eight.cu"])
@pytest.mark.parametrize("mode", MODES)
def test_reads_what_nvidia_writes(mode, identifier):
    cubins = [(sm, samples.cubin(sm), identifier) for sm in (80, 86, 90, 120, 121)]
    code = toolchain.ptx(samples.SOURCE % 1, 80) + b"\0"
    images = read(samples.nvidia_fatbin([*cubins, (80, code, identifier)], *MODES[mode])).images
    found = sorted((image.sm, image.packed().unpack(), image.identifier) for image in images if image.kind == 2)
    assert found == cubins
    assert [image.name for image in images if b".entry add" in image.packed().unpack()] == ["compute_80"]


@pytest.mark.parametrize("host", ["linux", "windows"])
@pytest.mark.parametrize("identifier", [b"", b"k.cu", b"eight.cu"])
@pytest.mark.parametrize("sm", [90, 103, 110, 120, 121])
def test_a_new_entry_has_the_header_that_nvidia_writes(sm, identifier, host):
    options = [*MODES["lz4"], f"-host={host}"]
    source, target = ((each, samples.cubin(each), identifier) for each in (86, sm))
    theirs = judges.entries(samples.nvidia_fatbin([source, target], *options))[1]
    ours = judges.entries(grown(samples.nvidia_fatbin([source], *options), sm))[1]
    size = int.from_bytes(theirs.raw[4:8], "little")
    assert ours.raw[:8] + ours.raw[20:size] == theirs.raw[:8] + theirs.raw[20:size]  # all but the packed sizes
    assert ours.content == theirs.content


@pytest.mark.parametrize("mode", MODES)
def test_cuobjdump_extracts_the_old_and_the_new_images(mode, tmp_path):
    original = samples.nvidia_fatbin([(sm, samples.cubin(sm), b"k") for sm in (80, 86)], *MODES[mode])
    (tmp_path / "k.fatbin").write_bytes(grown(grown(original, 90), 120))
    subprocess.run([toolchain.BIN / "cuobjdump", "-xelf", "all", "k.fatbin"], cwd=tmp_path, check=True)
    assert {path.read_bytes() for path in tmp_path.glob("*.cubin")} == set(map(samples.cubin, (80, 86, 90, 120)))


def packed_entry(content, sm, codec):
    if codec == "raw":
        return samples.entry(content, sm)
    packed = lz4.block.compress(content, store_size=False) if codec == "lz4" else zstandard.compress(content)
    return samples.entry(packed, sm, flags=0x11 | {"lz4": 0x2000, "zstd": 0x8000}[codec], size=len(content))


IMAGES = st.tuples(
    st.binary(min_size=1, max_size=64).map(lambda part: part * 8),
    st.integers(35, 121),
    st.sampled_from(["raw", "lz4", "zstd"]),
)


@given(
    st.lists(st.tuples(st.lists(IMAGES, min_size=1, max_size=4), st.sampled_from([0, 8, 5000])), min_size=1, max_size=3)
)
def test_any_run_of_fatbins_reads_back_and_is_written_unchanged(modules):
    blob = b"".join(samples.fatbin(*(packed_entry(*each) for each in images)) + bytes(gap) for images, gap in modules)
    binary = read_binary(Span.of(blob), Limits())
    found = [[(image.packed().unpack(), image.sm) for image in fatbin.images] for fatbin in binary.fatbins]
    assert found == [[each[:2] for each in images] for images, _ in modules]
    assert b"".join(chunks(binary.with_fatbins({}))) == blob


@given(st.data())
def test_every_truncation_is_bad_input(data):
    blob = samples.fatbin()
    with pytest.raises(BadInput, match="truncated"):
        read(blob[: data.draw(st.integers(0, len(blob) - 1))])


def test_a_fatbin_cannot_grow_past_what_the_driver_reads():
    with pytest.raises(Refused, match="2 GiB"):
        assemble([zeros(1 << 31)])
