"""Write build/gpu-kit: python -m tools.gpu_kit.build [ARCH...]"""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

from relower.arch import parse_target
from tools.gpu_kit import cargo
from tools.gpu_kit.records import COMMON

ROOT = Path(__file__).parent.parent.parent
FOLDER = ROOT / "build" / "gpu-kit"
LARGEST = 45 << 20
USUAL = ("sm_120", "sm_121", "sm_90")  # more than three targets do not fit
PROVIDED = ("numpy", "numba", "cuda-bindings", "rich", "typer", "pytest")  # by the machine that has the card
_BORROWED = [Path("tests/emulate/sass", name) for name in ("bench.py", "cpm_cases.py", "twin_cases.py")]
_PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64", "manylinux1_x86_64")


def write(folder: Path, archives: Mapping[str, cargo.Files]) -> None:
    """All but the wheels."""
    lib, litter = folder / "lib", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "src" / "relower", lib / "relower", ignore=litter)
    shutil.copytree(ROOT / "tools" / "gpu_kit", lib / "tools" / "gpu_kit", ignore=litter)
    (lib / "tools" / "gpu_kit" / "run.sh").rename(folder / "run.sh")
    (lib / _BORROWED[0].parent).mkdir(parents=True)
    for path in _BORROWED:
        shutil.copy(ROOT / path, lib / path)
    for package in (Path("tools"), *_BORROWED[0].parents[:-1]):
        (lib / package / "__init__.py").touch()  # or an installed package of that name would win
    shutil.copy(ROOT / "docs" / "gpu-kit.md", folder / "README.md")
    described = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    (folder / "COMMIT").write_text(described.stdout)
    (folder / "cargo").mkdir()
    for name, members in archives.items():
        with zipfile.ZipFile(folder / "cargo" / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members:
                archive.writestr(member, content)


def carried() -> list[str]:
    """relower's other dependencies, in the versions that the tests ran with."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names = [Requirement(each).name for each in project["dependencies"] + project["optional-dependencies"]["gpu"]]
    return [f"{name}=={version(name)}" for name in names if name not in PROVIDED]


def main() -> None:
    targets = [parse_target(name) for name in sys.argv[1:] or USUAL]
    shutil.rmtree(FOLDER, ignore_errors=True)
    write(FOLDER, {COMMON: cargo.common(targets), **{each.name: cargo.for_target(each) for each in targets}})
    wanted = ["--only-binary=:all:", "--python-version=3.12", *(f"--platform={each}" for each in _PLATFORMS)]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", FOLDER / "wheels"]
    subprocess.run([*download, *wanted, *carried()], check=True)
    size = sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file())
    print(f"{FOLDER}: {size / (1 << 20):.1f} MiB")
    if size > LARGEST:
        sys.exit(f"that is more than {LARGEST >> 20} MiB")


if __name__ == "__main__":
    main()
