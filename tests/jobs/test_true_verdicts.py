"""Files whose headers promise more than their contents keep."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

import relower
from relower.containers.limits import Limits
from relower.jobs.diagnosis.doctor import examine
from relower.jobs.diagnosis.remedies import PortFile, UpgradeDriver
from tests.containers import judges, samples
from tests.containers.samples import PTX, cubin, entry, fatbin, library
from tests.jobs.builds import OTHER, PLAIN, built, gated, holding, mislabelled
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401
from tools import toolchain


def finding(blob, to="sm_120"):
    (found,) = relower.doctor(save("k.so", blob), to).packages
    return found


def machine(monkeypatch, cards, driver):
    script = f"#!/bin/sh\ncase $1 in *driver_version) echo {driver};; *) printf '%s\\n' {cards};; esac\n"
    save("bin/nvidia-smi", script.encode()).chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)


def test_ptx_counts_by_its_own_target():
    found = finding(mislabelled())
    assert found.verdict == "portable"
    assert "its PTX is labelled compute_90, but its text is for sm_90a; use the port" in found.notes
    assert finding(mislabelled(), "sm_90").verdict == "ptx"
    assert finding(port(mislabelled())[0]).verdict == "native"


@pytest.mark.parametrize("registered", [(), (PLAIN, "sm_80", "compute_90")])
def test_an_unregistered_fatbin_counts(registered):
    image = library(*[built(*registered)] if registered else [], strays=(mislabelled(),))
    assert finding(image).verdict == "portable"
    assert finding(port(image)[0]).verdict == "native"


def test_bare_cubins_are_named():
    found = finding(holding(cubin(80)))
    assert found.verdict == "cannot-help"
    assert "1 bare cubin (sm_80)" in found.notes[0]
    assert "bare cubins" in writes_nothing(holding(cubin(80)), 1)
    assert finding(holding(cubin(80) + cubin(120))).verdict == "native"


def test_relocatable_ptx_does_not_run():
    by_option = samples.nvcc(PLAIN, "-fatbin", "-rdc=true", "-gencode=arch=compute_86,code=compute_86")
    calling = toolchain.ptx("__device__ int f(); __global__ void k(int* p) { *p = f(); }", 86, "-rdc=true")
    for blob in (by_option, fatbin(entry(calling + b"\0", 86, kind=PTX))):
        found = finding(blob)
        assert found.verdict == "cannot-help"
        assert "relocatable" in found.notes[0]


def test_hollow_ptx_does_not_run():
    assert finding(built(gated("< 900"), "sm_80", "compute_90")).verdict == "portable"
    found = finding(built(gated(">= 900", "__trap();"), "sm_90", "compute_75"))
    assert found.verdict == "cannot-help"
    assert "hollow" in found.notes[0]


@pytest.mark.parametrize(("source", "may_run"), [(PLAIN, True), (gated(">= 800"), False)])
def test_older_ptx_may_run_if_it_is_whole(source, may_run):
    found = finding(built(source, "sm_86", "compute_75"))
    assert (found.verdict, any("may run through older PTX" in note for note in found.notes)) == ("portable", may_run)


@pytest.mark.parametrize(("driver", "verdict"), [("575.57.08", "portable"), ("580.65.06", "ptx"), ("999.1", "ptx")])
def test_ptx_that_is_newer_than_the_driver(monkeypatch, driver, verdict):
    blob = built(PLAIN, "sm_86", "compute_86")  # CUDA 13.0 came with driver 580
    machine(monkeypatch, "12.0", driver)
    found = finding(blob)
    assert found.verdict == verdict
    assert finding(blob, "sm_90").verdict == "ptx"  # that card is in another machine, with another driver
    if verdict == "portable":
        upgrade, command = examine([save("k.so", blob)], None, None, Limits()).remedies["k.so"]
        assert upgrade == UpgradeDriver(driver)
        assert command == PortFile("k.so", targets=("sm_120",), partial=False, force=True, remove_signature=False)
        assert "ported 1 of 1" in run(*shlex.split(found.command)[1:]).stdout


def test_traps_are_counted():
    found = finding(port(built(PLAIN + OTHER, "broken_86"), "--partial")[0])
    assert (found.verdict, found.traps) == ("native", 1)
    printed = run("doctor", "k.so", "--to", "120").stdout
    assert "runs in part" in printed
    assert "a trap stands in for 1 of its 2 ported kernels" in printed


def test_a_file_of_nothing_but_traps_does_not_run():
    both = library(built(PLAIN, "broken_86"), built(OTHER, "sm_86"))
    only_traps = judges.registered(port(both, "--partial")[0])[0]
    assert (finding(only_traps).verdict, finding(only_traps).traps) == ("cannot-help", 1)


def test_every_note_ends_in_something_to_do(monkeypatch):
    asks = 'int cudaFuncSetAttribute(void); int f(void) { return cudaFuncSetAttribute(); } char why[] = "is_sm80";'
    files = {
        "torch/lib/libtorch_cuda.so": library(fatbin(80), fatbin(75), fatbin(120), extra=asks),
        "torch/lib/libcudnn.so.8": library(),
        "torch/a.so": holding(cubin(80)),
        "torch/b.so": library(fatbin(), strays=(mislabelled(),)),
        "torch/c.fatbin": built(PLAIN, "sm_86", "compute_75"),
        "torch/d.fatbin": built(PLAIN, "sm_86", "compute_86"),
        "torch/e.cubin": cubin(86),
        "torch/f.py": b"get_device_capability()",
    }
    samples.wheel(Path("house"), files, "torch")
    samples.wheel(Path("house"), {"k.so": samples.linked_against("libc10_cuda.so")}, "ext")
    machine(monkeypatch, "12.0", "575.57.08")
    notes = [line for line in run("doctor", "house").stdout.splitlines() if line.startswith("  note: ")]
    actions = r"(if [^,]+, )?(use|try|compare|upgrade|edit|choose|install|port|look for|pass|check) "
    assert len(notes) >= 13
    assert [note for note in notes if not re.match(actions, note.rpartition("; ")[2])] == []


def test_each_kind_of_card_in_the_machine_is_judged(monkeypatch):
    save("k.fatbin", fatbin(86, 90))
    machine(monkeypatch, "9.0 8.6 12.0 9.0 7.5", "580.1")
    result = json.loads(run("doctor", "k.fatbin", "--json").stdout)
    verdicts = [(card["target"], card["packages"][0]["verdict"]) for card in (result, *result["other_cards"])]
    assert verdicts == [("sm_90", "native"), ("sm_120", "portable"), ("sm_86", "native"), ("sm_75", "cannot-help")]
    assert "for sm_120:\n\nk.fatbin: can be ported" in run("doctor", "k.fatbin").stdout
