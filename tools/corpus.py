"""The published wheels that relower is measured on, downloaded by pinned hash into a cache."""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.toolchain import CACHE

WHEELS = {
    entry["requirement"].partition("==")[0]: entry
    for entry in json.loads((Path(__file__).parent.parent / "tests" / "corpus.json").read_text())
}

# Only benchmarks use it.
LATER_TORCH = {
    "requirement": "torch==2.4.1",
    "pip_args": "--no-deps --only-binary :all: --python-version 3.8 --platform manylinux1_x86_64",
    "file": "torch-2.4.1-cp38-cp38-manylinux1_x86_64.whl",
    "sha256": "c99e1db4bf0c5347107845d715b4aa1097e601bdc36343d758963055e9599d93",
}


def wheel(name: str) -> Path:
    return download(WHEELS[name])


def download(entry: dict[str, str]) -> Path:
    path = CACHE / "corpus" / entry["file"]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # so that no other process reads half a wheel
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder]
            subprocess.run([*command, *entry["pip_args"].split(), entry["requirement"]], check=True)
            Path(folder, path.name).replace(path)
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != entry["sha256"]:
            raise RuntimeError(f"{path} does not have its pinned hash: delete it and try again")
    return path


if __name__ == "__main__":
    print(wheel(sys.argv[1]))
