"""Fatbins that host code hands to the driver itself. They cannot move, so they get an image only if it fits."""

import subprocess
from pathlib import Path

import lz4.block
import zstandard

from relower import doctor
from tests.containers import judges
from tests.containers.samples import cubin, entry, fatbin, library
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401
from tools import toolchain


def packed(variant, compress, flags):
    blobs = {sm: cubin(sm, variant) for sm in (75, 80, 86, 87, 89)}
    return fatbin(*(entry(compress(blob), sm, flags=flags, size=len(blob)) for sm, blob in blobs.items()))


def tight(variant):
    return packed(variant, lambda blob: zstandard.compress(blob, 19), 0x8011)


def in_place_of(stray, before, after):
    start = before.index(stray)
    return after[start : start + len(stray)]


def test_every_old_image_stays_and_no_other_byte_changes():
    stray = fatbin(75, 80, 86)
    before = library(strays=(stray,))
    after, report, _ = port(before, "--to", "sm_90")
    repacked = in_place_of(stray, before, after)
    assert after == before.replace(stray, repacked)
    assert [each.content for each in judges.entries(repacked)[:3]] == [each.content for each in judges.entries(stray)]
    assert report["totals"] == {"kernels": 4, "ported": 4, "refused": 0}

    listed = subprocess.check_output([toolchain.BIN / "cuobjdump", "-sass", save("k.fatbin", repacked)], text=True)
    assert [line[-3:].strip("_") for line in listed.splitlines() if "code for" in line] == [
        "75",
        "80",
        "86",
        "90",
        "120",
    ]
    run("check", save("old.so", before), save("new.so", after))


def test_what_has_no_room_is_listed_and_refuses_nothing():
    before = library(fatbin(), strays=(fatbin(80, 86), tight(2)))
    after, report, printed = port(before)
    assert tight(2) in after
    assert judges.architectures(in_place_of(fatbin(80, 86), before, after)) == [80, 86, 120]
    judges.assert_grown([fatbin()], judges.registered(after), [120])
    assert report["totals"] == {"kernels": 4, "ported": 4, "refused": 0}
    assert sorted(report["files"][0]["without_room"]) == ["_Z5scalePfi", "add"]
    assert "1 fatbin with no wrapper had no room" in printed
    (found,) = doctor(save("new.so", after), to="sm_120").packages
    assert (found.verdict, found.detail) == (
        "cannot-help",
        "1 fatbin with no wrapper had no room, and will not run on sm_120",
    )


def test_images_are_dropped_only_on_request():
    before = library(strays=(tight(2),))
    assert "--only-target" in writes_nothing(before, 1)
    assert judges.architectures(in_place_of(tight(2), before, port(before, "--only-target")[0])) == [120]


def test_a_second_card_finds_the_room_that_the_first_left():
    stray = fatbin(75, 80, 86)
    before = library(strays=(stray,))
    after = port(port(before)[0], to="sm_90")[0]
    assert judges.architectures(in_place_of(stray, before, after)) == [75, 80, 86, 120, 90]


def test_zstd_makes_room_where_lz4_cannot_and_is_announced():
    stray = packed(1, lambda blob: lz4.block.compress(blob, store_size=False), 0x2011)
    before = library(strays=(stray,))
    after, _, printed = port(before)
    assert "needs driver 550" in printed
    assert "needs driver" not in port(library(strays=(fatbin(75, 80, 86),)))[2]
    repacked = save("k.fatbin", in_place_of(stray, before, after))
    subprocess.run([toolchain.BIN / "cuobjdump", "-xelf", "all", repacked], check=True)
    *old, new = (path.read_bytes() for path in sorted(Path().glob("k.*.cubin")))
    assert old == [cubin(sm) for sm in (75, 80, 86, 87, 89)]
    assert new == port(cubin(86), name="one.cubin")[0]
    assert doctor(save("new.so", after), to="sm_120").packages[0].verdict == "native"
