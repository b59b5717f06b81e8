import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tools.toolchain import PTXAS

ROOT = Path(__file__).parent.parent.parent


def with_standin(folder, sm, **settings):
    """The environment of a process that finds the stand-in where it looks for NVIDIA's driver."""
    if not shutil.which("gcc"):
        pytest.skip("building the stand-in driver needs gcc")
    source, library = Path(__file__).with_name("standin.c"), folder / "libcuda.so.1"
    subprocess.run(["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", source, "-o", library], check=True)
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    shutil.copy(source.with_suffix(".py"), folder)
    standin = {"STANDIN_SM": str(sm), "STANDIN_PTXAS": str(PTXAS["13.0"])}
    return {**os.environ, "LD_LIBRARY_PATH": paths, "PYTHONPATH": str(folder), **standin, **settings}
