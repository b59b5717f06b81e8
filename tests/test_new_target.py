"""The manual's recipe for a target, followed to the letter, gives one that every command takes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from relower.arch import SM100
from tests.targets import targets_with
from tools import toolchain

RECIPE = re.findall(
    r"```py\n# ([\w/]+)\.py\n(.*?)```",
    (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8"),
    re.DOTALL,
)
# Appends the recipe's lines to their modules as those are imported.
HOOK = """
from importlib.machinery import SourceFileLoader

unchanged = SourceFileLoader.get_code

def get_code(loader, name):
    if name not in {additions!r}:
        return unchanged(loader, name)
    return compile(loader.get_source(name) + {additions!r}[name], loader.path, "exec")

SourceFileLoader.get_code = get_code
"""
SOURCE = 'extern "C" __global__ void twice(int* p) { __shared__ int s[32]; s[threadIdx.x ^ 1] = p[threadIdx.x]; '
SOURCE += "__syncthreads(); p[threadIdx.x] = 2 * s[threadIdx.x]; }"
IR = """
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @seven(ptr %p) {
  store i32 7, ptr %p
  ret void
}
"""


@pytest.mark.parametrize("target", ["sm_130", *(each.name for each in targets_with(SM100))])
def test_every_command_takes_the_target(target, tmp_path):
    additions = {"relower." + path.replace("/", "."): lines for path, lines in RECIPE}
    assert len(additions) == 3
    (tmp_path / "sitecustomize.py").write_text(HOOK.format(additions=additions) if target == "sm_130" else "")

    def relower(line):
        command, variables = [sys.executable, "-m", "relower", *line.split()], {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "k.cubin").write_bytes(toolchain.cubin(SOURCE, 86))
    (tmp_path / "k.ll").write_text(IR)
    np.save(tmp_path / "p.npy", np.arange(32, dtype=np.int32))
    ported = f"out/k.{target}.cubin"
    assert "can be ported" in relower(f"doctor k.cubin --to {target}")
    assert "ported 1 of 1" in relower(f"port k.cubin --to {target} -o out")
    assert json.loads(relower(f"check k.cubin {ported} --json"))["totals"]["passed"] == 1
    relower(f"run {ported} --block 32 -o ported.npz p.npy")
    assert (np.load(tmp_path / "ported.npz")["arg0"] == 2 * (np.arange(32) ^ 1)).all()
    relower(f"compile k.ll --to {target} -o compiled.cubin")
    relower("run compiled.cubin -o compiled.npz p.npy")
    assert np.load(tmp_path / "compiled.npz")["arg0"][:2].tolist() == [7, 1]
