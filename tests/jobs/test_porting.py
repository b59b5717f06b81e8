"""The main road, the Python API, and what becomes of outputs when things go wrong."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import relower
from tests.containers import judges, samples
from tests.containers.judges import architectures
from tests.containers.samples import cubin, entry, fatbin, library
from tests.jobs.commands import PROGRAM, errors, in_empty_folder, port, run, run_unprivileged, save, writes_nothing  # noqa: F401


def many(count):
    """Distinct cubins, padded until they are worth worker processes."""
    return b"".join(fatbin(entry(cubin() + bytes(200_000 + 8 * n), 86)) for n in range(count))


def test_the_report():
    save("k.fatbin", fatbin(entry(samples.with_unknown_instruction(cubin()), 86)))
    run("port", "k.fatbin", "--to", "12.0", "--report", "reports/refused.json", code=1)
    report = json.loads(Path("reports/refused.json").read_text())
    assert (report["format"], report["version"], report["targets"]) == (1, relower.__version__, ["sm_120"])
    assert (report["outputs"], report["totals"]) == ([], {"kernels": 2, "ported": 1, "refused": 1})
    assert [(error["input"], error["reason"]) for error in report["errors"]] == [("k.fatbin", "UnknownInstruction")]
    scale, add = sorted(report["kernels"], key=lambda kernel: kernel["name"])
    assert (add["status"], add["reason"], bool(add["detail"])) == ("refused", "UnknownInstruction", True)
    expected = {"file": "k.fatbin", "name": "_Z5scalePfi", "demangled": "scale(float*, int)", "source": "sm_86"}
    assert scale.items() >= (expected | {"target": "sm_120", "status": "ported", "reason": None}).items()
    text = judges.section(cubin(), ".text._Z5scalePfi")
    assert scale["registers"][0] == text["sh_info"] >> 24
    assert 0 < scale["instructions"][0] <= text["sh_size"] // 16


def test_a_bad_input_writes_no_report():
    writes_nothing(b"text", 2, "--report", "report.json")


def test_several_targets_share_one_output_whatever_their_order():
    output = port(library(), "--to", "90", "--to", "SM_121")[0]
    judges.assert_grown([fatbin()], judges.registered(output), [90, 120, 121])
    assert port(library(), "--to", "120", "--to", "121", "--to", "90", to="121")[0] == output


def test_a_cubin_gets_a_file_for_each_target():
    run("port", save("k.cubin", cubin()), "--to", "120", "--to", "90")
    found = {path.name: judges.cubin_sm(path.read_bytes()) for path in Path("relowered").iterdir()}
    assert found == {"k.sm_120.cubin": 120, "k.sm_90.cubin": 90}


def test_only_target_drops_the_other_images():
    original = library(fatbin(75, 86, samples.ptx_entry(50)), fatbin(samples.ptx_entry(52)), fatbin(86, 90))
    output = port(original, "--only-target", "--to", "90")[0]
    assert list(map(architectures, judges.registered(output))) == [[90, 120], [52], [90, 120]]
    assert len(output) == len(original)
    assert cubin(75) not in output


def test_safe_gives_other_code():
    assert port(cubin(), "--safe")[0] != port(cubin())[0]


def test_a_wheelhouse_goes_on_past_an_input_that_fails():
    samples.wheel(Path("house"), name="good")
    samples.wheel(Path("house"), {"a.py": b""}, name="plain")
    samples.wheel(Path("house"), {"k.fatbin": fatbin(75)}, name="old")
    assert "old-1.0" in run("port", "house", "--to", "120", code=1).stderr
    assert os.listdir("relowered") == ["good-1.0+relower.sm120-py3-none-any.whl"]
    save("house/cut-1.0-py3-none-any.whl", b"PK\3\4")
    assert len(errors(run("port", "house", "--to", "120", "--overwrite", code=2))) == 2


def test_the_python_api():
    report = relower.port(samples.wheel(Path()), to="sm_120", out="out")
    assert isinstance(report, relower.Report)
    assert report.totals == {"kernels": 2, "ported": 2, "refused": 0}
    assert judges.wheel_members(report.outputs[0])["demo/k.fatbin"] == relower.port_bytes(bytearray(fatbin()), to=120)
    assert relower.port_bytes(fatbin(86, 120), to="sm_120") == fatbin(86, 120)
    with pytest.raises(relower.Refused, match=r"old\.fatbin") as caught:
        relower.port(save("old.fatbin", fatbin(75)), to="sm_120")
    assert caught.value.reason == "UnsupportedArchitecture"
    for blob, to in (
        (b"text", "sm_120"),
        (fatbin(), "sm_75"),
        (cubin(), [90, 120]),
        (report.outputs[0].read_bytes(), 90),
    ):
        with pytest.raises(relower.BadInput):
            relower.port_bytes(blob, to)


class Counting(ThreadPoolExecutor):
    count = 0

    def submit(self, *arguments):
        self.count += 1
        return super().submit(*arguments)


def test_a_task_carries_small_cubins_together_and_all_their_targets():
    small = [fatbin(entry(cubin(86, n), 86)) for n in (1, 2)]
    path = save("k.fatbin", b"".join([*small, fatbin(entry(cubin() + bytes(8 << 20), 86))]))
    with Counting(1) as executor:
        (output,) = relower.port(path, to=[90, 120], executor=executor).outputs
    assert executor.count == 2
    assert judges.split(output.read_bytes())[:2] == [relower.port_bytes(each, [90, 120]) for each in small]


def test_equal_cubins_are_done_once():
    files = {f"k{n}.so": library(fatbin(86), fatbin(75, 86), fatbin(entry(cubin(86, 2), 86))) for n in range(17)}
    with Counting(1) as executor:
        report = relower.port(samples.wheel(Path(), files), to="sm_120", executor=executor)
    assert (executor.count, report.totals["ported"]) == (2, 17 * 3 * 2)


def test_workers_and_a_dask_cluster_give_the_same_bytes():
    from distributed import Client

    wheel = samples.wheel(Path(), {"k.fatbin": many(12)})
    reports = [relower.port(wheel, "sm_120", f"jobs{jobs}", jobs=jobs) for jobs in (1, 2)]
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        reports.append(relower.port(wheel, "sm_120", "dask", executor=client.get_executor()))
    assert len({report.outputs[0].read_bytes() for report in reports}) == 1


def test_an_output_that_exists_or_is_the_input():
    save("relowered/k.bin", b"precious")
    assert "--overwrite" in writes_nothing(fatbin(), 2)
    os.symlink(".", "here")
    assert "is an input" in writes_nothing("k.bin", 2, "-o", "here", "--overwrite")
    assert "is an input" in writes_nothing("k.bin", 2, "--report", "k.bin")
    assert "must be a folder" in writes_nothing("k.bin", 2, "-o", "k.bin")
    assert (
        "another output" in run("port", "k.bin", save("b/k.bin", fatbin(80)), "--to", "120", "-o", "o", code=2).stderr
    )


def test_a_read_only_output_fails_before_translating():
    Path("out").mkdir(0o555)
    damaged = save("k.fatbin", fatbin(entry(cubin(80), 86)))  # translating would end with exit code 2
    done = run_unprivileged("port", damaged, "--to", "120", "-o", "out")
    assert (done.returncode, done.stderr) == (3, "relower: out: Permission denied\n")


def test_a_disk_that_is_full_from_the_start(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=100))
    assert "100 are free" in writes_nothing(fatbin(entry(cubin(80), 86)), 3)


@pytest.mark.parametrize("room", [100, 9000])
def test_a_disk_that_fills_up(room):
    relower.port_bytes(fatbin(), "sm_120")
    path, before = save("k.so", library()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        line = writes_nothing(path, 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "File too large" in line


def children(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
@pytest.mark.parametrize(
    ("victim", "sent", "code"),
    [("all", signal.SIGINT, 130), ("parent", signal.SIGTERM, 130), ("worker", signal.SIGKILL, 3), ("parent", 9, -9)],
)
def test_an_interrupted_port_leaves_no_file_and_no_worker(victim, sent, code):
    relower.port_bytes(fatbin(), "sm_120")
    command = [*PROGRAM, "port", save("k.fatbin", many(300)), "--to", "120", "--jobs", "2"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests that run in the background ignore it
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed)
    while len(workers := children(process.pid)) < 2:
        assert process.poll() is None
        time.sleep(0.002)
    os.kill({"all": -process.pid, "parent": process.pid, "worker": workers[0]}[victim], sent)
    printed = process.communicate(timeout=60)[1]  # returns once the workers have closed it too
    assert (process.returncode, os.listdir()) == (code, ["k.fatbin"])
    assert "Traceback" not in printed
