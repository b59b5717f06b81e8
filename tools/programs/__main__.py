"""python -m tools.programs [NAME...]: whole programs on ported packages, under `relower emulate --compare`."""

import os
import subprocess
import sys
from pathlib import Path

from tools.ported_environment import ported_environment, ported_torch


def _beside_torch(requirement: str, *port_options: str) -> Path:
    ported_torch("2.0.1")
    return ported_environment("torch-2.0.1", requirement, *port_options, beside=("torch==2.0.1", "scipy", "setuptools"))


PROGRAMS = {
    "transformer": lambda: ported_torch("2.0.1"),
    "detection": lambda: _beside_torch("torchvision==0.15.2"),
    "quantisation": lambda: _beside_torch("bitsandbytes==0.41.3", "--include", "*cuda117.so"),
    "search": lambda: ported_environment("faiss", "faiss-gpu-cu11==1.11.0"),
}


def main(names: list[str]) -> None:
    emulate = [sys.executable, "-m", "relower", "emulate", "--to", os.environ.get("SM", "120"), "--compare", "--"]
    for name in names or PROGRAMS:
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([*emulate, PROGRAMS[name](), "-W", "ignore", script], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
