"""Real wheels from PyPI, end to end."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pefile
import pytest

import relower
from tests.containers import judges
from tests.jobs.commands import environment, in_empty_folder, run  # noqa: F401
from tools import corpus

INSTALLERS = {
    "pip": lambda python, verb, *words: ["pip", "--python", python, verb, *words, *["--yes"] * (verb == "uninstall")],
    "uv": lambda python, verb, *words: ["uv", "pip", verb, "--python", python, "--cache-dir", "cache", *words],
}


def installer(name, python, verb, *words):
    options = ["--no-index", "--no-deps"] * (verb == "install")
    environ = {**os.environ, "UV_LINK_MODE": "hardlink"}
    subprocess.run([sys.executable, "-m", *INSTALLERS[name](python, verb, *words), *options], check=True, env=environ)


@pytest.mark.parametrize("sm", [90, 120, 121])
def test_cpm_kernels_ports_whole(sm):
    report = relower.port(corpus.wheel("cpm-kernels"), to=sm)
    assert report.totals == {"kernels": 59, "ported": 59, "refused": 0}
    before, after = judges.members(corpus.wheel("cpm-kernels")), judges.wheel_members(report.outputs[0])
    fatbins = [name for name in before if name.endswith(".fatbin")]
    judges.assert_grown([before[name] for name in fatbins], [after[name] for name in fatbins], [sm])
    assert all(after[name] == content for name, content in before.items() if name.endswith(".py"))


@pytest.mark.parametrize("name", INSTALLERS)
def test_the_ported_cpm_kernels_installs_over_the_original(name):
    printed = run("port", corpus.wheel("cpm-kernels"), "--to", "sm_120").stdout
    wheel = "relowered/cpm_kernels-1.0.11+relower.sm120-py3-none-any.whl"
    for text in ("ported 59 of 59 kernels", f"pip install --force-reinstall --no-deps {wheel}", "never been run"):
        assert text in printed
    python, site = environment("env")
    for each in (corpus.wheel("cpm-kernels"), wheel):
        installer(name, python, "install", each)
    question = "from importlib.metadata import version; print(version('cpm-kernels'))"
    assert subprocess.check_output([python, "-c", question], text=True) == "1.0.11+relower.sm120\n"
    assert judges.architectures((site / "cpm_kernels/kernels/cuda/gelu.fatbin").read_bytes())[-1] == 120


@pytest.mark.parametrize("name", INSTALLERS)
def test_doctor_port_in_place_and_undo(name):
    (python, site), (other, _) = environment("env"), environment("other")
    for each in (python, other):
        installer(name, each, "install", corpus.wheel("cpm-kernels"))
    gelu = site / "cpm_kernels/kernels/cuda/gelu.fatbin"  # uv may also link it under its hash
    assert sum(map(gelu.samefile, Path().rglob(gelu.name))) == {"pip": 1, "uv": 3}[name]
    before, options = judges.tree(Path()), ["--python", python, "--to", "sm_120"]

    assert "cpm-kernels 1.0.11: can be ported" in run("doctor", *options).stdout
    assert "ported 59 of 59" in run("port", "--installed", "cpm_kernels", *options).stdout
    assert "cpm-kernels 1.0.11: runs natively" in run("doctor", *options).stdout
    changed = {path for path, _ in judges.tree(Path()).items() ^ before.items()}
    assert all(path.startswith("env/") for path in changed)
    run("undo", "cpm-kernels", "--python", python)
    assert judges.tree(Path()) == before

    run("port", "--installed", "cpm-kernels", *options)
    installer(name, python, "uninstall", "cpm-kernels")
    assert list(site.glob("cpm*")) == []


def test_faiss_ports_and_its_library_registers_every_grown_fatbin():
    original = corpus.wheel("faiss-gpu-cu11")
    run("port", original, "--to", "sm_120", "--to", "sm_90", "--partial", "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    for target in ("sm_120", "sm_90"):
        working = [kernel for kernel in report["kernels"] if kernel["target"] == target and not kernel["stub"]]
        assert len(working) == 569
        assert sum(kernel["status"] == "ported" for kernel in working) >= 0.9 * 569
    library = "faiss_gpu_cu11.libs/libfaiss-0d555e31.so"
    ported = judges.wheel_members(report["outputs"][0])[library]
    with zipfile.ZipFile(original) as archive:
        archive.extractall("faiss")
    unported, beside = Path("faiss", library).read_bytes(), Path("faiss", library).parent.absolute()
    before, after = judges.registered(unported, beside), judges.registered(ported, beside)
    assert len(after) == 182
    judges.assert_grown(before, after, [90, 120])
    assert len(ported) - len(unported) < 1.05 * (sum(map(len, after)) - sum(map(len, before)))


def test_the_windows_wheel_of_ctranslate2():
    original, name = corpus.wheel("ctranslate2"), "ctranslate2/ctranslate2.dll"
    assert "the driver compiles its PTX" in run("port", original, "--to", "sm_120").stdout
    assert not Path("relowered").exists()
    assert "cudnn64_8.dll" in run("port", original, "--to", "sm_120", "--force").stdout
    before, after = judges.members(original)[name], judges.wheel_members(next(Path("relowered").iterdir()))[name]
    assert len(judges.wrapped_in_dll(after)) == 24
    judges.assert_grown(judges.wrapped_in_dll(before), judges.wrapped_in_dll(after), [120])
    old, new = (pefile.PE(data=each, fast_load=True) for each in (before, after))
    for pe in (old, new):
        pe.parse_data_directories([0, 1, 5])  # exports, imports and base relocations
    assert new.get_warnings() == old.get_warnings()
    assert len(new.DIRECTORY_ENTRY_EXPORT.symbols) == len(old.DIRECTORY_ENTRY_EXPORT.symbols)


def test_autoawq_ports_whole_with_its_spills_and_uniform_predicates():
    report = relower.port(corpus.wheel("autoawq-kernels"), to="sm_120")
    assert report.totals == {"kernels": 277, "ported": 277, "refused": 0}
