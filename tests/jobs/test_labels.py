"""The names of ported wheels, as pip and uv take them, and the report's hashes."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.containers import judges, samples
from tests.containers.samples import fatbin
from tests.jobs import stacks
from tests.jobs.commands import environment, in_empty_folder, install, run, save  # noqa: F401

FLASH = "demo-1.0+cu123torch2.4cxx11abiFALSE"


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    ("stem", "version", "options"),
    [("demo-1.0+cu118", "1.0+cu118", []), (FLASH, "1.0", []), ("demo-1.0", "1.0", ["--keep-version"])],
)
def test_the_documented_command_takes_the_port_under_the_old_pin(monkeypatch, installer, stem, version, options):
    wheel = samples.wheel(Path("house"), version=version).rename(f"house/{stem}-py3-none-any.whl")
    run("port", wheel, "--to", "120", "-o", "ported", *options)
    (ported,) = Path("ported").iterdir()
    assert ported.name == f"{stem}-1relower_sm120-py3-none-any.whl"
    assert f"Version: {version}\n".encode() in judges.wheel_members(ported)[f"demo-{version}.dist-info/METADATA"]
    for name, value in stacks.settings("house").items():
        monkeypatch.setenv(name, value)
    python, site = environment("env")
    install(site, {"demo/k.fatbin": fatbin()}, version=version)
    words = {
        "pip": ["pip", "--python", python, "install", "--force-reinstall"],
        "uv": ["uv", "pip", "install", "--python", python, "--reinstall-package", "demo"],
    }[installer]
    places = ["--find-links", "house", "--find-links", "ported"]
    wanted = ported if (installer, stem) == ("pip", FLASH) else f"demo=={version}"  # as with the original
    subprocess.run([sys.executable, "-m", *words, "--no-deps", *places, wanted], check=True)
    assert (site / "demo/k.fatbin").read_bytes() == judges.wheel_members(ported)["demo/k.fatbin"] != fatbin()


def test_uv_run_keeps_a_ported_wheel_only_as_the_projects_source(monkeypatch):
    run("port", samples.wheel(Path("house")), "--to", "120")
    for name, value in stacks.settings("house").items():
        monkeypatch.setenv(name, value)
    save("pyproject.toml", b'[project]\nname = "p"\nversion = "1"\ndependencies = ["demo==1.0"]\n')
    (ported,), (python, site) = Path("relowered").iterdir(), environment(".venv")

    def is_ported_after(*words):
        for each in (words, ["run", "python", "-c", ""]):
            subprocess.run([os.environ["UV"], *each], check=True, env=os.environ | {"UV_PYTHON": str(python)})
        return (site / "demo/k.fatbin").read_bytes() != fatbin()

    assert not is_ported_after("pip", "install", ported)
    assert is_ported_after("add", ported)


def test_a_second_port_keeps_the_version_that_the_first_kept():
    run("port", samples.wheel(Path()), "--to", "120", "--keep-version", "-o", "once")
    run("port", "once", "--to", "90", "-o", "twice")
    assert [path.name for path in Path("twice").iterdir()] == ["demo-1.0-2relower_sm90_sm120-py3-none-any.whl"]


def test_the_report_has_the_hashes():
    def row(path):
        return {"path": str(path), "sha256": hashlib.sha256(Path(path).read_bytes()).hexdigest()}

    def hashes(*words):
        run("port", *words, "--to", "120", "--report", "report.json")
        report = json.loads(Path("report.json").read_text())
        assert report["output_hashes"] == list(map(row, report["outputs"])) != []
        return report["input_hashes"]

    inputs = [samples.wheel(Path()), save("k.fatbin", fatbin())]
    assert hashes(*inputs) == list(map(row, inputs))
    before = row(Path("k.fatbin").resolve())
    assert hashes("--in-place", "k.fatbin") == [before]
