"""Environments in the cache that hold published packages, ported in place for sm_120 and sm_90."""

import subprocess
import sys
from pathlib import Path

from tools.toolchain import CACHE


def ported_environment(name: str, requirement: str, *port_options: str, beside: tuple[str, ...] = ()) -> Path:
    """The Python of the environment `name`, which gains this package unless it has it."""
    folder, package = CACHE / "environments" / name, requirement.partition("==")[0]
    if not (done := folder / f"{requirement}.ported").exists():
        python = next(Path.home().glob(".pyenv/versions/3.10.*/bin/python"), "3.10")
        porting = ["--python", folder, "--to", "sm_120", "--to", "sm_90", *port_options]
        for words in (
            ["uv", "venv", "--allow-existing", "--no-python-downloads", "--python", python, folder],
            ["uv", "pip", "install", "--python", folder, requirement, "numpy<2", *beside],
            ["relower", "port", "--installed", package, *porting],
        ):
            subprocess.run([sys.executable, "-m", *words], check=True)
        done.touch()
    return folder / "bin" / "python"


def ported_torch(version: str) -> Path:
    """With what its operator samples import."""
    return ported_environment(f"torch-{version}", f"torch=={version}", beside=("expecttest", "pyyaml", "packaging"))
