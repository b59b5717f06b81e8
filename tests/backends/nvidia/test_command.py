import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import relower
from relower.backends.nvidia.compiler import PASSES
from relower.cli import app
from tools.cuda_ir import EXAMPLES

CASE = Path(__file__).with_name("cases") / "compare_with_flags.ll"


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_the_example_script(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([EXAMPLES / "run.sh"], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["arg3"], 2.5 * np.arange(1000) + 1)


def test_run_compiles_first(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(1, np.int32))
    done = command("run", CASE, "--to", "sm_90", "-o", tmp_path / "out.npz", "--", tmp_path / "x.npy", -5, 3)
    assert (done.exit_code, np.load(tmp_path / "out.npz")["arg0"].tolist()) == (0, [1])


@pytest.mark.parametrize("name", PASSES)
def test_print_after(name, tmp_path):
    done = command("compile", CASE, "--to", "12.1", "-o", tmp_path / "k.cubin", "--print-after", name)
    assert done.stdout.startswith(f"; k after {name}\n")
    assert ("icmp" if PASSES.index(name) < PASSES.index("select") else "ISETP.LE.AND.EX") in done.stdout
    assert (tmp_path / "k.cubin").read_bytes() == relower.compile(CASE, to="sm_121")


@pytest.mark.parametrize(
    ("options", "cause"), [("--print-after parse", "choose from read, lower"), ("--lanes 32", "nothing on a GPU")]
)
def test_bad_options(options, cause, tmp_path):
    done = command("compile", CASE, "--to", "sm_120", "-o", tmp_path / "k.cubin", *options.split())
    assert (done.exit_code, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
