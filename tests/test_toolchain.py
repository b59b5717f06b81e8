"""A cached build depends on its key alone: not on the builds before it, its folder or the caller's variables."""

import shutil

import pytest

from tools import cuda_ir, toolchain

CALLS = 'extern "C" __global__ void k(int n) { printf("%d", n); }'
# nvcc makes the names of these unique by its folder and its process.
UNNAMED = "namespace { __device__ int x; __global__ void k() { x = 1; } }"


@pytest.fixture
def forget(monkeypatch, tmp_path):
    monkeypatch.setattr(toolchain, "CACHE", tmp_path / "cache")
    return lambda: shutil.rmtree(tmp_path / "cache")


@pytest.mark.parametrize(
    "build", [lambda: toolchain.old_ptx(CALLS, 80), lambda: toolchain.ptx(UNNAMED)], ids=["nvrtc", "nvcc"]
)
def test_a_second_build_is_the_first(forget, monkeypatch, build):
    first = build()
    forget()
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-Dx=y")
    assert build() == first


def test_other_packages_build_anew(forget, monkeypatch):
    assert "nvidia_cuda_nvcc-13.0.88.dist-info" in toolchain._packages()
    assert [toolchain.cached("key", lambda each=each: each) for each in (b"old", b"new")] == [b"old", b"old"]
    monkeypatch.setattr(toolchain, "_packages", lambda: ["nvidia_cuda_nvcc-14.0.0.dist-info"])
    assert toolchain.cached("key", lambda: b"new") == b"new"


def test_another_clang_under_the_same_name_builds_anew(forget, monkeypatch, tmp_path):
    clang = tmp_path / "clang"
    monkeypatch.setattr(cuda_ir, "CLANG", str(clang))
    for version in ("14", "19"):
        clang.write_text(f"#!/bin/sh\necho {version}\n")
        clang.chmod(0o755)
        toolchain.version.cache_clear()
        assert cuda_ir.ir("") == version + "\n"
