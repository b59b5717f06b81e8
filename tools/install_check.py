"""Install relower as a user would, outside the checkout, and try both of its jobs there.

usage: python -m tools.install_check PYTHON...

Each Python gets the wheel and a git URL, through pip and through `uv tool install`. The URL installs what is committed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from relower.selftest.cases import CASES
from tools import corpus

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv"]
INSTALLERS = ("pip", "uv tool")
_INHERITED = ("PYTHONPATH", "VIRTUAL_ENV", "NUMBA_BOUNDSCHECK")


def run(folder: Path, *command: object, programs: Path | None = None) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    environment |= {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    if programs:  # with a cache of its own, so that this is a first run
        environment |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "XDG_CACHE_HOME": str(folder / "cache")}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def build(folder: Path) -> Path:
    """The wheel is built from the sdist, so that both must be whole."""
    run(folder, *UV, "build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    (wheel,) = (folder / "dist").glob("*.whl")
    return wheel


def install(folder: Path, python: str, installer: str, url: str) -> Path:
    """Returns the folder with the programs."""
    requirement = f"relower[compile] @ {url}"
    if installer == "pip":
        run(folder, python, "-m", "venv", "env")
        run(folder, folder / "env/bin/pip", "install", requirement)
        return folder / "env/bin"
    run(folder, *UV, "tool", "install", "--python", python, requirement)
    assert run(folder, folder / "bin/relower", "--version").startswith("relower ")
    return folder / "tools/relower/bin"


def try_porting(folder: Path, programs: Path) -> None:
    printed = run(folder, "relower", "port", corpus.wheel("cpm-kernels"), "--to", "sm_120", programs=programs)
    assert "ported 59 of 59 kernels" in printed
    printed = run(folder, "relower", "selftest", "--emulate", "sm_120", programs=programs)
    expected = [["passed", case.name] for case in CASES if 120 in case.targets]
    assert [line.split() for line in printed.splitlines()[1:-1]] == expected, printed


def try_compiling(folder: Path, programs: Path) -> None:
    shutil.copytree(ROOT / "examples", folder / "examples")
    assert "cycles" in run(folder, "python", "examples/connex/run.py", "dot", "I16", programs=programs)
    run(folder, "sh", "examples/nvidia/run.sh", programs=programs)
    judge = "import numpy as np; assert (np.load('out.npz')['arg3'] == 2.5 * np.arange(1000) + 1).all()"
    run(folder, "python", "-c", judge, programs=programs)


def main(pythons: list[str]) -> None:
    with tempfile.TemporaryDirectory() as shared:
        urls = (build(Path(shared)).as_uri(), f"git+file://localhost{ROOT}")  # older pips want a host
        for python, installer, url in product(pythons, INSTALLERS, urls):
            with tempfile.TemporaryDirectory() as name:
                programs = install(Path(name), python, installer, url)
                try_porting(Path(name), programs)
                try_compiling(Path(name), programs)
                version = run(Path(name), "python", "--version", programs=programs).strip()
            print(f"{version}, {installer}, {'git URL' if url.startswith('git') else 'wheel'}: works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
