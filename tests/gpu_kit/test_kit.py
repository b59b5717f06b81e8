"""A small kit, through its own run.sh, on the stand-in driver. `make gpu-kit-rehearsal` runs the whole one."""

import json
import re
import shutil
import subprocess
import sys
import time
from itertools import chain

import numpy as np
import pytest

from relower.arch import SM90, TARGETS
from relower.containers.cubin import read_cubin, written_by
from relower.selftest.records import Status
from tests.driver.support import with_standin
from tests.emulate.sass.test_vectors import disagreements
from tools.gpu_kit import build, cargo, runner, steps, sweep, vectors
from tools.gpu_kit.records import Kit
from tools.toolchain import BIN, CACHE


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a kit")
    build.write(folder, {"sm_90": chain(cargo.ladder(SM90), cargo.sweep(SM90, step=400))})
    shutil.rmtree(folder / "lib" / "relower")  # loops are cached by their path, and the installed one's are compiled
    return folder


def run(kit, folder, *words, sm=90, **settings):
    environment = with_standin(folder, sm, PYTHON=sys.executable, KIT_CACHE=str(CACHE.parent), **settings)
    command = ["bash", kit / "run.sh", "out", *words]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    report = folder / "out" / "report.json"
    return done, json.loads(report.read_text()) if report.exists() else None


def statuses(report, step):
    return [each["status"] for each in report["steps"][step]]


def test_a_good_run_and_its_vectors(kit, tmp_path):
    done, report = run(kit, tmp_path, "sweep", "ladder")
    assert (done.returncode, report["passed"], list(report["steps"])) == (0, True, ["ladder", "sweep"]), done.stdout
    assert statuses(report, "ladder") == ["passed"] * 8
    out = tmp_path / "out"
    assert {path.name for path in out.iterdir()} == {"log.txt", "report.json", "summary.txt", "vectors.npz"}
    assert (out / "summary.txt").read_text() == done.stdout
    assert len(vectors.load(out / "vectors.npz").vectors) >= 4
    assert disagreements(out / "vectors.npz") == {}


def test_the_ladder_locates_a_failure_to_load(kit, tmp_path):
    done, report = run(kit, tmp_path, "ladder", STANDIN_QUIRK="no-bare-ports")
    failed = [each["name"] for each in report["steps"]["ladder"] if each["status"] == "failed"]
    assert (done.returncode, failed) == (1, ["rewritten.cubin", "safe.cubin", "tuned.cubin"])
    assert len(statuses(report, "ladder")) == 8 and "CUDA_ERROR_INVALID_IMAGE" in done.stdout


@pytest.mark.parametrize(("fate", "detail"), [("crash", "status 11"), ("wrong", "the port differs from native")])
def test_it_goes_on_after_a_failed_check_and_a_failed_step(kit, tmp_path, fate, detail):
    done, report = run(kit, tmp_path, "libraries", "sweep", STANDIN_FAULT=f"k0:{fate}")
    assert (done.returncode, statuses(report, "libraries")) == (1, ["failed"])  # this kit lacks their images
    first, *rest = statuses(report, "sweep")
    assert (first, "passed" in rest, "failed" in rest) == ("failed", True, False)
    assert detail in report["steps"]["sweep"][0]["detail"]


def test_a_hang_ends_with_the_step_s_time(kit, tmp_path, monkeypatch):
    for name, value in with_standin(tmp_path, 90, STANDIN_FAULT="saxpy:hang").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{build.ROOT}")
    with (tmp_path / "log").open("w") as log:
        results = runner.run_step(Kit(kit, tmp_path, 90), "ladder", log, patience=600, deadline=time.monotonic() + 4)
    assert results[-1]["status"] == "failed" and any("cut short" in each["detail"] for each in results)


@pytest.mark.parametrize(("sm", "why"), [(0, "no GPU"), (86, "this kit holds nothing")])
def test_nothing_runs_without_a_card(kit, tmp_path, sm, why):
    done, report = run(kit, tmp_path, sm=sm)
    assert (done.returncode, report["passed"], report["steps"]) == (3, False, {})
    assert why in done.stdout


def test_an_unknown_step(kit, tmp_path):
    done, report = run(kit, tmp_path, "lader")
    assert (done.returncode, report) == (2, None) and "there is no step 'lader'" in done.stderr


def test_the_steps_reserves_fit_in_eight_minutes():
    assert sum(step.reserved for step in steps.STEPS.values()) + 60 < runner.SECONDS < 8 * 60 - 20


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_the_second_rung_is_ptxas_s_code_in_our_cubin(target, tmp_path):
    images, exits = dict(cargo.ladder(target)), []
    native, rewritten = images["ladder/native.cubin"], images["ladder/rewritten.cubin"]
    assert written_by(rewritten) and not written_by(native)
    assert read_cubin(rewritten).functions == read_cubin(native).functions
    for image in (native, rewritten):
        (tmp_path / "k.cubin").write_bytes(image)
        listing = subprocess.check_output([BIN / "cuobjdump", "-elf", tmp_path / "k.cubin"], text=True)
        exits.append(re.search(r"EXIT_INSTR_OFFSETS\s+Format:.*\s+Value:(.*)", listing)[1])
    assert exits[0] == exits[1]


@pytest.mark.parametrize(
    ("statement", "real", "emulated", "status", "detail"),
    [
        ("add.u32", (1, 1), (1, 1), Status.PASSED, ""),
        ("sin.approx.f32", (1, 2), (3, 3), Status.FAILED, "the port differs from native"),
        ("sin.approx.f32", (1, 1), (3, 3), Status.PASSED, "the emulator differs from the card"),
        ("add.u32", (1, 1), (3, 3), Status.FAILED, "the emulator differs from the card"),
        ("div.u32", (1, 2), (1, 2), Status.PASSED, "port and native differ, as in the emulator"),
        ("shfl.sync.up", (1, 2), (0xDEADBEEF, 0xDEADBEEF), Status.PASSED, ""),
    ],
)
def test_how_the_sweep_judges(statement, real, emulated, status, detail):
    builds = [dict(zip(("native", "port"), np.uint32(each)[:, None], strict=True)) for each in (real, emulated)]
    found, told = sweep.judge(statement, *builds)
    assert (found, told[: len(detail) or None]) == (status, detail)
