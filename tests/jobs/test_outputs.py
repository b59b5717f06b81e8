"""Every command's outputs pass one gate."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from relower.jobs.outputs import claim_outputs, whole_file
from tests.containers import judges, samples
from tests.jobs.builds import built
from tests.jobs.commands import PROGRAM, in_empty_folder, run, save, writes_nothing  # noqa: F401

KERNEL = b"""target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %x) {
  store float 6.0, ptr %x
  ret void
}
"""
# The words, with OUT for the output, and an input.
COMMANDS = {
    "compile": ("compile k.ll --to 120 -o OUT", "k.ll"),
    "run": ("run k.ll --to 120 -o OUT x.npy", "x.npy"),
    "port": ("port k.fatbin --to 120 --overwrite --report OUT", "k.fatbin"),
    "emulate": ("emulate --to 120 --report OUT -- test -f k.ll", "k.ll"),
}
EACH = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture(autouse=True)
def inputs(in_empty_folder):  # noqa: F811
    samples.require("cc")
    save("k.ll", KERNEL)
    save("k.fatbin", samples.fatbin())
    np.save("x.npy", np.zeros(1, np.float32))


def writing(command, out, code=0):
    return run(*COMMANDS[command][0].replace("OUT", str(out)).split(), code=code)


@EACH
def test_an_input_is_not_replaced_under_any_name(command):
    os.symlink(name := COMMANDS[command][1], "soft")
    os.link(name, "hard")
    before = judges.tree(Path())
    for out in (name, "soft", "hard"):
        assert "is an input" in writing(command, out, code=2).stderr
    assert judges.tree(Path()) == before


@EACH
def test_a_fifo_and_an_open_file_are_written_through_and_a_link_stays(command):
    save("plain", b"old").chmod(0o600)
    os.symlink("plain", "link")
    writing(command, "link")
    assert (Path("link").is_symlink(), Path("plain").stat().st_mode) == (True, stat.S_IFREG | 0o600)
    os.mkfifo("fifo")
    os.symlink("fifo", "to-fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        writing(command, "to-fifo")
        assert reader.read() == Path("plain").read_bytes() != b"old"
    assert Path("fifo").is_fifo()
    with save("log", b"earlier").open("ab") as log:
        writing(command, f"/dev/fd/{log.fileno()}")
    assert Path("log").read_bytes() == b"earlier" + Path("plain").read_bytes()


def test_no_output_replaces_another():
    assert "another output" in run("run", "k.ll", "-o", "out", "--words", "./out", code=2).stderr
    words = ("port", "k.fatbin", "--to", "120", "--report", "relowered/k.fatbin")
    assert "another output" in run(*words, code=2).stderr


def test_a_report_on_standard_output_is_all_that_is_there():
    os.symlink("/dev/stdout", "stdout")
    words = ["port", save("k.bin", samples.fatbin(120)), "--to", "120", "--report", "stdout"]
    done = subprocess.run([*PROGRAM, *words], capture_output=True, check=True)
    assert (json.loads(done.stdout)["format"], b"k.bin" in done.stderr) == (1, True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_what_a_killed_run_left_is_cleared_and_what_a_live_one_writes_is_not():
    if not (pid := os.fork()):
        with whole_file(Path("out/killed")):
            os._exit(0)
    os.waitpid(pid, 0)
    assert len(os.listdir("out")) == 1
    with whole_file(Path("out/live")):
        claim_outputs(Path("out/next"))
    assert os.listdir("out") == ["live"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_standard_output_that_is_full():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*PROGRAM, "doctor", "k.fatbin", "--to", "120"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (3, 1), done.stderr


def test_a_wheel_is_named_for_the_cards_that_it_has_code_for():
    def ported(wheel, *words):
        run("port", wheel, *words, "-o", out := f"out{len(os.listdir())}")
        (output,) = Path(out).iterdir()
        return output

    once = ported(samples.wheel(Path()), "--to", "90")
    assert "+relower.sm90.sm120-" in ported(once, "--to", "120").name
    assert "+relower.sm120-" in ported(once, "--to", "120", "--only-target").name
    native = samples.wheel(Path(), {"demo/k.fatbin": samples.fatbin(86, 90)})
    assert "+relower.sm120-" in ported(native, "--to", "90", "--to", "120").name


def test_a_wheel_that_was_begun_for_two_cards_is_named_for_the_one_that_was_served():
    """No sm_90 instruction multiplies fp8 matrices."""
    source = """extern "C" __global__ void k(float* p, int a) {
      asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
          : "+f"(p[0]), "+f"(p[1]), "+f"(p[2]), "+f"(p[3]) : "r"(a));
    }"""
    wheel = samples.wheel(Path("in"), {"demo/k.fatbin": built(source, "sm_89"), "demo/data": bytes(1000)})
    writes_nothing(wheel, 1, "--to", "90")
    run("port", wheel, "--to", "90", "--to", "120", "--partial", "-o", "both")
    run("port", wheel, "--to", "120", "-o", "one")
    (both,), (one,) = Path("both").iterdir(), Path("one").iterdir()
    assert (both.name, both.read_bytes()) == (one.name, one.read_bytes())


def test_the_report_has_a_wheels_order_and_its_metadata_stays_last():
    small, large = samples.fatbin(), samples.library()
    wheel = samples.wheel(
        Path("in"), {"demo/a.fatbin": small, "demo/b.so": large, "demo/c.fatbin": small, "demo/d": b""}
    )
    run("port", wheel, "--to", "120", "--report", "report.json")
    report, ported = json.loads(Path("report.json").read_text()), ["demo/a.fatbin", "demo/b.so", "demo/c.fatbin"]
    assert [each["file"] for each in report["files"]] == ported
    names = list(judges.wheel_members(Path(report["outputs"][0])))
    assert names[:4] == ["demo/d", *ported]
    assert all(".dist-info/" in each for each in names[4:])
