import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from relower.cli import app
from relower.retarget import lowering
from relower.sass.columns import OFFSET
from relower.selftest import runner
from tests.driver.support import with_standin


def selftest(*arguments):
    return CliRunner().invoke(app, ["selftest", *map(str, arguments)])


def on_standin(folder, sm, *cases, limit=runner.EMULATOR_SECONDS, **settings):
    script = f"import relower.cli, relower.selftest.runner as r; r.CARD_SECONDS = {limit}; relower.cli.main()"
    command = [sys.executable, "-c", script, "selftest", *(f"--case={name}" for name in cases)]
    done = subprocess.run(command, env=with_standin(folder, sm, **settings), cwd=folder, capture_output=True, text=True)
    report = folder / "relower-selftest.json"
    return done, json.loads(report.read_text()) if report.exists() else None


def test_an_emulated_run_and_its_report(tmp_path):
    """tests/test_install.py runs every case."""
    done = selftest("--emulate", "12.0", "--case", "calls", "--case", "atomics", "--report", tmp_path / "report.json")
    assert done.exit_code == 0, done.output
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format"], report["target"], report["card"], report["passed"]) == (1, "sm_120", None, True)
    assert {case["name"]: case["status"] for case in report["cases"]} == {"atomics": "passed", "calls": "passed"}


def do_nothing(sites):
    pass


def rebase_pointers_too(sites):
    sites[OFFSET] = sites[OFFSET] + 0x400


@pytest.mark.parametrize(
    ("broken", "fault", "case", "symptom"),
    [
        ("shared_access", do_nothing, "scaled-shared-addresses", "stray access"),
        ("shared_access", rebase_pointers_too, "generic-pointers", "words of argument 1 differ"),
        ("program_counter", do_nothing, "bank-4-addresses", "GoneOnTarget: LEPC"),
    ],
)
def test_a_broken_rule_fails_and_names_its_case(monkeypatch, broken, fault, case, symptom):
    rules = [each._replace(apply=fault) if each.apply.__name__ == broken else each for each in lowering.RULES]
    monkeypatch.setattr(lowering, "RULES", rules)
    done = selftest("--emulate", "sm_90", "--case", case, "--case", "jump-table")
    assert done.exit_code == 1
    assert done.stderr.endswith(f"these cases failed: {case}\n")
    assert f"failed  {case}" in done.stdout and symptom in done.stdout
    assert "passed  jump-table" in done.stdout


def test_a_card_gives_times_and_a_report(tmp_path):
    done, report = on_standin(
        tmp_path, 121, "code-relocations", "sm_120-on-sm_121", "half-precision", STANDIN_ROUNDS="1"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert report["card"] == {"name": "Stand-in", "sm": 121, "multiprocessors": 2, "driver": "13.1"}
    assert [case["status"] for case in report["cases"]] == ["failed", "passed", "passed"]
    assert "CUDA_ERROR_NO_BINARY_FOR_GPU (ports do not rely on this)" in done.stdout
    assert "1.50 times the native build's time" in done.stdout


@pytest.mark.parametrize(
    ("fate", "detail"), [("crash", "ended with status 11"), ("fault", "CUDA_ERROR_ILLEGAL_ADDRESS")]
)
def test_one_failure_does_not_hide_the_rest(tmp_path, fate, detail):
    settings = {"STANDIN_ROUNDS": "1", "STANDIN_FAULT": f"shared_memory:{fate}"}
    done, report = on_standin(tmp_path, 90, "fatbin-eager", "bank-4-addresses", **settings)
    assert (done.returncode, report["passed"]) == (1, False)
    assert [case["status"] for case in report["cases"]] == ["failed", "passed"]
    assert report["cases"][0]["detail"].startswith("sm_86-abi7: ") and detail in report["cases"][0]["detail"]


@pytest.mark.parametrize(
    ("quirk", "statuses", "detail"),
    [
        (
            "no-bare-ports",
            ["failed", "passed"],
            "it loads only in a fatbin (cuModuleLoadData",
        ),
        ("no-ptx", ["passed", "passed"], "the driver does not build the PTX"),
        ("own-ptx-version", ["failed", "passed"], "its PTX version is 90, not 80"),
    ],
)
def test_what_a_driver_dislikes_hides_no_case_about_code(tmp_path, quirk, statuses, detail):
    done, report = on_standin(tmp_path, 90, "bare-cubin", "jump-table", STANDIN_ROUNDS="2", STANDIN_QUIRK=quirk)
    assert [case["status"] for case in report["cases"]] == statuses
    assert [len(case["runs"]) for case in report["cases"]] == [5, 9]
    assert detail in done.stdout


def test_a_load_error_hides_no_other_build(tmp_path):
    _, report = on_standin(tmp_path, 90, "fatbin-lazy", STANDIN_ROUNDS="1", STANDIN_QUIRK="no-first-port")
    assert [run["status"] for run in report["cases"][0]["runs"]] == ["passed", "failed", "passed"]


def test_the_emulator_as_the_reference_still_finds_a_wrong_port(tmp_path):
    settings = {"STANDIN_QUIRK": "no-ptx", "STANDIN_FAULT": "shared_memory:wrong"}
    done, _ = on_standin(tmp_path, 90, "fatbin-lazy", **settings)
    assert done.returncode == 1 and "words of argument 1 differ" in done.stdout


def test_a_hang_is_cut_short(tmp_path):
    done, report = on_standin(
        tmp_path, 90, "bare-cubin", limit=3, STANDIN_ROUNDS="1", STANDIN_FAULT="shared_memory:hang"
    )
    assert done.returncode == 1
    assert report["cases"][0]["detail"].endswith("no result after 3 seconds")


@pytest.mark.parametrize(
    ("sm", "message"), [(0, "no GPU: the driver says cuInit: CUDA_ERROR_NO_DEVICE"), (86, "is sm_86")]
)
def test_without_a_card_to_port_to(tmp_path, sm, message):
    done, report = on_standin(tmp_path, sm)
    assert (done.returncode, report) == (3, None)
    assert message in done.stderr and "--emulate" in done.stderr


def test_without_a_gpu():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-m", "relower", "selftest"], env=hidden, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.startswith("relower: no GPU")


@pytest.mark.parametrize("arguments", [("sm_75",), ("sm_90", "--case", "flag-04-bare"), ("sm_90", "--report", ".")])
def test_bad_usage(arguments):
    assert selftest("--emulate", *arguments).exit_code == 2
