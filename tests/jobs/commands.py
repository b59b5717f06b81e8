"""Run relower's commands as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from relower.cli import app
from tests.containers import judges, samples

PROGRAM = [sys.executable, "-m", "relower"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, code=0):
    """In this process, which has the compiled loops loaded."""
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_unprivileged(*words):
    """In a new process to which permissions apply, even if the tests run as root."""
    prefix = []
    if os.geteuid() == 0:
        samples.require("setpriv")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    return subprocess.run([*prefix, *PROGRAM, *words], capture_output=True, text=True)


def errors(result):
    """The lines on standard error, without those that only a cold or slow machine prints."""
    return [line for line in result.stderr.splitlines() if not line.startswith(("First run: ", "Porting "))]


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def port(content, *options, name="k.bin", to="sm_120"):
    """Port one file. Returns the output, the report and what was printed."""
    result = run("port", save(name, content), "--to", to, "--report", "report.json", "--overwrite", *options)
    report = json.loads(Path("report.json").read_text())
    assert Path(name).read_bytes() == content
    (output,) = report["outputs"]
    return Path(output).read_bytes(), report, result.stdout


def writes_nothing(path, code, *options, to="sm_120"):
    """Returns the one line of the error, or all that was printed if there is none."""
    path = save("k.bin", path) if isinstance(path, bytes) else path
    before = judges.tree(Path())
    result = run("port", path, "--to", to, *options, code=code)
    assert judges.tree(Path()) == before
    if code == 0:
        return result.stdout
    (line,) = errors(result)
    assert str(path) in line or code == 3
    return line


def install(site, files, name="demo", version="1.0"):
    for path, content in samples.package_files(files, name, version).items():
        save(site / path, content)


def environment(folder, python=sys.executable):
    """An empty virtual environment. Returns its Python and its site-packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return Path(folder, "bin", "python").absolute(), next(Path(folder).absolute().glob("lib/*/site-packages"))
