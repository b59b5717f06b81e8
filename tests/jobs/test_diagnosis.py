"""The cases that users bring, and the verdict on each."""

import base64
import bz2
import json
import os
import platform
import shlex
from pathlib import Path

import pytest

import relower
from tests.containers import judges, samples
from tests.containers.samples import cubin, entry, fatbin, library, linked_against, ptx_entry
from tests.jobs.commands import environment, in_empty_folder, install, run, save  # noqa: F401


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    return environment("env")[1]


def findings(*words, to="sm_120"):
    before = judges.tree(Path())
    result = json.loads(run("doctor", *words, "--to", to, "--json").stdout)
    assert judges.tree(Path()) == before
    assert (result["format"], result["target"]) == (1, to)
    return {package["name"]: {**package, "notes": "\n".join(package["notes"])} for package in result["packages"]}


@pytest.mark.parametrize("to", ["sm_120", "sm_90"])
def test_old_code_without_ptx_is_cured_by_the_command_that_is_given(site, to):
    install(site, {"demo/k.so": library()})
    install(site, {"plain/k.so": library(extra="int x;")}, "plain")
    (demo,) = findings(to=to).values()
    assert (demo["verdict"], demo["files"]) == ("portable", ["demo/k.so"])
    assert f"$ {demo['command']}" in run("doctor", "--to", to).stdout
    run(*shlex.split(demo["command"])[1:])
    assert findings(to=to)["demo"]["verdict"] == "native"


def test_a_torch_that_is_held_back_and_an_extension_built_against_it(site):
    bundled = {f"torch/lib/{name}": library() for name in ("libcudnn.so.8", "libnccl-a1.so.2", "libnvrtc.so.11.2")}
    install(site, {"torch/lib/libtorch_cuda.so": linked_against("libcublas.so.11"), **bundled}, "torch", "2.0.1")
    install(site, {"nvidia/cublas/lib/libcublas.so.11": library()}, "nvidia_cublas_cu11")
    install(site, {"ext.so": linked_against("libc10_cuda.so", fatbin(86, ptx_entry(86)))}, "ext")
    found = findings()
    assert found["torch"]["verdict"] == "portable"
    assert found["torch"]["nvidia_libraries"] == ["cuBLAS", "cuDNN", "NCCL", "NVRTC"]
    assert "upgrading is the better cure" in found["torch"]["notes"]
    assert (found["nvidia_cublas_cu11"]["verdict"], found["nvidia_cublas_cu11"]["command"]) == ("cannot-help", None)
    assert "CUDA 12.8" in found["nvidia_cublas_cu11"]["detail"]
    assert "torch, which needs porting as well" in found["ext"]["notes"]
    run("port", "--installed", "torch", "--to", "120")
    assert findings()["ext"]["notes"] == ""


@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_a_fatbin_in_python_source(site, pack):
    install(site, {"model/quantize.py": b'code = "$' + base64.b64encode(pack(fatbin())) + b'"\n'}, "model")
    for found in (findings()["model"], *findings(site / "model").values()):
        assert (found["verdict"], found["command"]) == ("portable", None)
        assert "relower.port_bytes" in found["notes"]


def test_ptx_as_new_as_the_code():
    (found,) = findings(save("k.so", library(fatbin(86, ptx_entry(86))))).values()
    assert found["verdict"] == "ptx"
    assert "first start is slow" in found["detail"]


def test_ptx_much_older_than_the_code():
    (found,) = findings(save("k.so", library(fatbin(86, ptx_entry(50))))).values()
    assert (found["verdict"], found["command"]) == ("portable", "relower port k.so --to sm_120")
    assert "stubs" in found["notes"]


def test_host_code_that_checks_the_generation():
    in_python = {"k.so": library(), "a.py": b"assert torch.cuda.get_device_capability()[0] == 8"}
    in_library = {"k.so": library(fatbin(), extra='const char why[] = "it only supports Ampere GPUs";')}
    for name, files in {"a": in_python, "b": in_library, "c": {"k.so": library()}}.items():
        samples.wheel(Path("house"), files, name)
    assert ["heuristic" in found["notes"] for found in findings("house").values()] == [True, True, False]


def test_a_wheel_for_another_processor(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "AMD64")
    wheel = samples.wheel(Path(), {"k.dll": samples.dll()})
    assert findings(wheel)[str(wheel)]["verdict"] == "portable"
    assert findings(wheel, to="sm_121")[str(wheel)]["verdict"] == "cannot-help"  # a DGX Spark is always aarch64
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert "built for x86-64 and the card's machine is aarch64" in findings(wheel)[str(wheel)]["detail"]


def test_only_sm_90a_or_sm_100_code():
    (found,) = findings(save("k.so", library(fatbin(entry(cubin(90), 90, flags=0x100011), 100)))).values()
    assert found["verdict"] == "cannot-help"
    assert "only sm_90a, sm_100" in found["detail"]


def test_kernels_that_may_ask_for_more_shared_memory_than_the_card_has():
    asks = "int cudaFuncSetAttribute(void); int prepare(void) { return cudaFuncSetAttribute(); }"
    save("a100.so", library(fatbin(80), extra=asks))
    save("rtx30.so", library(fatbin(86), extra=asks))
    assert ["99 KiB" in found["notes"] for found in findings("a100.so", "rtx30.so").values()] == [True, False]
    assert findings("a100.so", to="sm_90")["a100.so"]["notes"] == ""


def test_our_sm_120_code_is_not_taken_to_run_on_sm_121():
    save("k.fatbin", relower.port_bytes(fatbin(), "sm_120"))
    assert [relower.doctor("k.fatbin", to).packages[0].verdict for to in (120, 121)] == ["native", "portable"]


def test_unlinked_code_in_a_package_is_no_cause_for_alarm(site):
    unlinked = samples.nvcc(samples.SOURCE % 1, "-c")
    install(site, {"sdk/k.o": unlinked, "sdk/libk.a": b"!<arch>\n" + unlinked}, "sdk")
    assert findings() == {}


def test_a_damaged_file_does_not_hide_the_other_packages(site):
    install(site, {"cut/k.so": library()[:-9]}, "cut")
    install(site, {"demo/k.so": library()})
    result = run("doctor", "--to", "120", code=2)
    assert "demo 1.0: can be ported" in result.stdout
    assert "cut: cut/k.so: truncated" in result.stderr


@pytest.mark.parametrize(
    ("answer", "code", "text"), [("8.6\n12.0", 0, "sm_120"), ("8.6", 3, "sm_86"), (None, 3, "--to")]
)
@pytest.mark.parametrize("command", ["doctor", "port"])
def test_the_card_in_the_machine_is_the_default(monkeypatch, command, answer, code, text):
    if answer:
        save("bin/nvidia-smi", f"#!/bin/sh\necho '{answer}'\n".encode()).chmod(0o755)
    save("k.fatbin", fatbin())
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    assert text in run(command, "k.fatbin", code=code).output
