"""Which images a port writes for which cards, and which of them a card can then pick."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import relower
from relower.arch import parse_target
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.errors import BadInput
from tests.containers import judges, samples
from tests.containers.samples import PTX, entry, fatbin, library
from tests.jobs.builds import OTHER, PLAIN, PROBE, built, holding
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401
from tools import toolchain

SPECIFIC, FAMILY = 0x100011, 0x200011
# Only sm_120a and sm_121a have this product of 4-bit floats.
FP4 = b""".version 8.8 .target sm_120a .address_size 64
.visible .entry fp4(.param .u64 p) { .reg .b32 %r<4>; .reg .f32 %f<4>; .reg .b64 %p; ld.param.u64 %p, [p];
ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%p]; ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%p+16];
mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1, %r2, %r3},
{%r0, %r1}, {%f0, %f1, %f2, %f3}; st.global.v4.f32 [%p], {%f0, %f1, %f2, %f3}; ret; }"""


def native(source, name, toolkit="13.0"):
    return toolchain.assemble(toolchain.ptx(source, 80), name, toolkit=toolkit)


def specific(source, sm):
    return entry(native(source, f"{sm}a"), sm, flags=SPECIFIC)


def listed(content):
    """The cubins' architectures, as cuobjdump names them."""
    lines = subprocess.check_output([toolchain.BIN / "cuobjdump", "-lelf", save("listed.bin", content)], text=True)
    return [line.split(".")[-2] for line in lines.splitlines()]


def verdict(content, to):
    (found,) = relower.doctor(save("asked.bin", content), to).packages
    return found.verdict


def added_by(card, image):
    emulator = Emulator(target=card)
    return Call("add", [np.array([41], np.int32)]).run(emulator, emulator.load(image)).buffers[0].item()


@pytest.mark.parametrize(
    ("name", "sm"),
    [("B200", 100), ("GB200", 100), ("b300", 103), ("10.3", 103), ("Jetson AGX Thor", 110), ("thor", 110)],
)
def test_cards_by_name(name, sm):
    assert parse_target(name).sm == sm


def test_sm_100_brings_sm_103_and_each_card_gets_its_own():
    output, report, _ = port(built(PLAIN, "sm_86"), to="sm_100")
    assert listed(output) == ["sm_86", "sm_100a", "sm_103"]
    assert report["targets"] == ["sm_100", "sm_103"]
    assert [Emulator(target=card).load(output).cubin.sm for card in (100, 103)] == [100, 103]
    assert [added_by(card, output) for card in (100, 103)] == [42, 42]
    assert "already ported" in writes_nothing(output, 0, to="sm_100")
    assert listed(port(built(PLAIN, "sm_86"), "--only-target", to="sm_100")[0]) == ["sm_100a", "sm_103"]


def test_a_b300_cannot_pick_our_sm_100_code_where_nothing_stands_beside_it():
    newer_ptx = entry(toolchain.ptx(PLAIN, 103) + b"\0", 103, kind=PTX)
    output, _, _ = port(fatbin(entry(native(PLAIN, 86), 86), newer_ptx), to="sm_100")
    assert listed(output) == ["sm_86", "sm_100a"]
    lone = relower.port_bytes(native(PLAIN, 86), "sm_100")
    assert (added_by(100, lone), verdict(lone, "sm_100"), verdict(lone, "sm_103")) == (42, "native", "cannot-help")
    for image in (output, lone):
        with pytest.raises(BadInput, match="sm_100a"):
            Emulator(target=103).load(image)


def test_code_that_a_b200_has_already_is_no_reason_to_port_for_a_b300():
    content = fatbin(entry(native(PLAIN, 80), 80), specific(PLAIN, 100))
    assert "already has code" in writes_nothing(content, 0, to="sm_100")
    assert listed(port(content, to="sm_103")[0]) == ["sm_80", "sm_100a", "sm_103"]


@pytest.mark.parametrize(
    ("name", "flags", "card", "expected"),
    [
        ("100", 0x11, 103, "native"),
        ("100f", FAMILY, 103, "native"),
        ("100a", SPECIFIC, 103, "cannot-help"),
        ("101", 0x11, 103, "cannot-help"),
        ("103", 0x11, 100, "cannot-help"),
        ("100", 0x11, 110, "cannot-help"),
        ("120f", FAMILY, 121, "native"),
        ("120a", SPECIFIC, 121, "portable"),
        ("121a", SPECIFIC, 120, "cannot-help"),
    ],
)
def test_what_a_card_loads(name, flags, card, expected):
    for toolkit in ("12.9",) if name == "101" else ("12.9", "13.0"):
        cubin = native(PLAIN, name, toolkit)
        assert verdict(fatbin(entry(cubin, int(name[:3]), flags=flags)), card) == expected
        assert verdict(cubin, card) == expected
        if card == 103:
            assert verdict(holding(cubin), card) == expected


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
def test_a_restamp_is_what_ptxas_and_nvfatbin_write(toolkit):
    plain = [native(PLAIN, name, toolkit) for name in ("120a", "121a")]
    assert relower.port_bytes(plain[0], "sm_121") == plain[1]
    old, new = (
        toolchain.assemble(FP4.replace(b"120a", name.encode()), name, toolkit=toolkit) for name in ("120a", "121a")
    )
    output, report, _ = port(samples.nvidia_fatbin([("120a", old, b"k.cu")], "-compress-all"), to="sm_121")
    assert [(each["name"], each["source"], each["status"]) for each in report["kernels"]] == [
        ("fp4", "sm_120a", "ported")
    ]
    ours = judges.entries(output)[1]
    # The PTX's own architecture stays, since host code chose its launch shapes by that.
    assert [pair for pair in zip(ours.content, new, strict=True) if pair[0] != pair[1]] == [(120, 121)]
    (theirs,) = judges.entries(samples.nvidia_fatbin([("121a", new, b"k.cu")], "-compress-all", "-compress-mode=speed"))
    size = int.from_bytes(theirs.raw[4:8], "little")
    assert ours.raw[:8] + ours.raw[20:size] == theirs.raw[:8] + theirs.raw[20:size]
    assert "already has code" in writes_nothing(output, 0, to="sm_121")


def test_a_restamp_goes_before_a_port_and_is_checked():
    original = fatbin(entry(native(PLAIN, 86), 86), specific(PLAIN, 120)) + built(OTHER, "sm_86")
    output, report, _ = port(original, to="sm_121")
    assert listed(output) == ["sm_86", "sm_120a", "sm_121a", "sm_86", "sm_121"]
    assert {each["name"]: each["source"] for each in report["kernels"]} == {"add": "sm_120a", "other": "sm_86"}
    checked = json.loads(run("check", "k.bin", "relowered/k.bin", "--json").stdout)["functions"]
    assert {(each["source"], each["status"]) for each in checked} == {("sm_86", "passed"), ("sm_120", "passed")}
    save("forged.bin", fatbin(specific(PLAIN.replace("+= 1", "+= 2"), 121)))
    assert "it is not the sm_120a code" in run("check", "k.bin", "forged.bin", code=1).output


def test_a_port_is_held_back_where_it_would_upset_the_probe_of_restamped_code():
    stamped = entry(toolchain.assemble(toolchain.ptx(PROBE + PLAIN, 120), "120a"), 120, flags=SPECIFIC)
    original = fatbin(stamped) + built(PROBE + OTHER, "sm_86")
    assert "SharedProbe" in writes_nothing(original, 1, to="sm_121")
    assert listed(port(original, "--partial", to="sm_121")[0]) == ["sm_120a", "sm_121a", "sm_86"]


@pytest.mark.parametrize(
    ("compiler", "names", "expected"),
    [
        ("x86_64-linux-gnu-gcc", ["all"], [90, 100, 103, 120]),
        ("x86_64-linux-gnu-gcc", ["ALL", "sm_121"], [90, 100, 103, 120, 121]),
        ("aarch64-linux-gnu-gcc", ["all"], [90, 100, 103, 110, 120, 121]),
        (None, ["all"], [90, 100, 103, 110, 120, 121]),
    ],
)
def test_all_is_what_the_processor_can_meet(compiler, names, expected):
    content = built(PLAIN, "sm_87")
    report = relower.port(save("k.bin", library(content, compiler=compiler) if compiler else content), names, jobs=1)
    assert report.targets == [each.target for each in report.kernels] == [f"sm_{sm}" for sm in expected]
    assert len(listed(report.outputs[0].read_bytes())) >= 1 + len(expected)
    assert compiler or [added_by(sm, report.outputs[0].read_bytes()) for sm in expected] == [42] * 6


def test_a_fatbin_in_a_wheel_has_the_processor_of_the_libraries_there():
    files = {"demo/k.so": library(compiler="x86_64-linux-gnu-gcc"), "demo/k.fatbin": fatbin(86)}
    run("port", samples.wheel(Path("in"), files), "--to", "all", "--report", "report.json", "--jobs", "1")
    rows = json.loads(Path("report.json").read_text())["files"]
    assert [each["target"] for each in rows] == ["sm_90", "sm_100", "sm_103", "sm_120"] * 2


def test_the_doctor_takes_all_for_this_machine(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    diagnosis = relower.doctor(save("k.bin", fatbin(86)), "all")
    cards = [diagnosis.target, *(each.target for each in diagnosis.other_cards)]
    assert cards == ["sm_120", "sm_90", "sm_100", "sm_103"]
