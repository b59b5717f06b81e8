"""Run build/gpu-kit on the stand-in driver, with only the packages that it may count on.

python -m tests.gpu_kit.rehearse PYTHON_3_12 SM [STEP...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.driver.support import with_standin
from tools.gpu_kit.build import FOLDER, PROVIDED


def rehearse(python, sm, *steps):
    packages = FOLDER.with_name("gpu-kit-python")
    subprocess.run([python, "-m", "venv", packages], check=True)
    subprocess.run([packages / "bin" / "pip", "install", "--quiet", *PROVIDED], check=True)
    with tempfile.TemporaryDirectory() as folder:
        environment = with_standin(Path(folder), sm, STANDIN_ROUNDS="1", PYTHON=str(packages / "bin" / "python"))
        command = ["bash", FOLDER / "run.sh", FOLDER.with_name("gpu-kit-rehearsal"), *steps]
        return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(rehearse(*sys.argv[1:]))
