"""A Python environment, which need not be relower's own, and the packages in it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.errors import BadInput
from relower.jobs.environment.conda import conda_packages
from relower.jobs.environment.finders import Package, packages_in, torch_extensions
from relower.jobs.survey.gpu_files import GpuFile, may_hold_gpu_code, packaged_file

_TEXT = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh")  # most files of an environment, not worth opening

# Runs in the other Python, which may be as old as 3.8, and imports none of its packages.
_QUESTION = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os, platform, site, sysconfig
home = sysconfig.get_path("purelib")
if site.ENABLE_USER_SITE and not os.access(home, os.W_OK):
    home = site.getusersitepackages()
print()
print(json.dumps([sys.path, sys.version_info[:2], platform.machine(), sys.prefix, home]))
"""


@dataclass(frozen=True)
class Environment:
    python: str
    version: tuple[int, int]
    processor: str
    path: list[Path]
    prefix: Path
    site: Path  # where this user's pip installs

    @staticmethod
    def of(python: str | os.PathLike[str] | None) -> "Environment":
        """That of a Python program or an environment's folder; else the active one; else relower's own."""
        chosen = python or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or _default_python()
        inside = (Path(chosen, place) for place in ("bin/python", "Scripts/python.exe", "python.exe"))
        program = os.fspath(next(filter(Path.is_file, inside), chosen))
        try:
            answer = subprocess.run(
                [program, "-B", "-c", _QUESTION], stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60
            )
            path, (major, minor), machine, prefix, site = json.loads(answer.stdout.splitlines()[-1])
        except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError) as error:
            raise BadInput(f"{program}: not a Python that runs; name the environment's with --python") from error
        folders = [Path(entry) for entry in path]
        return Environment(program, (major, minor), processor_name(machine), folders, Path(prefix), Path(site))

    @property
    def sites(self) -> list[Path]:
        return [folder for folder in dict.fromkeys([*self.path, self.site]) if folder.is_dir()]

    def packages(self) -> list[Package]:
        """Each under the name that its installer knows, and the extensions that its torch has built."""
        from_conda, distributions = list(conda_packages(self.prefix)), self.distributions()
        owned = {
            (self.prefix / name).parent
            for package in from_conda
            for name in (package.files() if package.version else [])
            if name.endswith(("METADATA", "PKG-INFO"))
        }
        found = from_conda + [package for package in distributions if package.info not in owned]
        has_torch = any(package.key == "torch" for package in distributions)
        return [*sorted(found, key=lambda each: each.key), *(torch_extensions(self.version) if has_torch else [])]

    def distributions(self) -> list[Package]:
        """As Python knows them. Of two with one name, the one that Python would import."""
        found: dict[str, Package] = {}
        for folder in self.path:
            for package in packages_in(folder):
                found.setdefault(package.key, package)
        return [found[name] for name in sorted(found)]

    def package(self, name: str) -> Package:
        """conda and Python may each know one by this name. That which has been ported goes first."""
        named = [each for each in (*self.packages(), *self.distributions()) if each.key == canonicalize_name(name)]
        if not named:
            raise BadInput(f"not installed for {self.python}; `relower doctor` lists the packages with GPU code")
        return max(named, key=lambda package: package.state.exists())


def _default_python() -> str:
    """An environment that uv or pipx made for relower alone has nothing of the user's."""
    is_tool = any(Path(sys.prefix, mark).exists() for mark in ("uv-receipt.toml", "pipx_metadata.json"))
    return (is_tool and (shutil.which("python") or shutil.which("python3"))) or sys.executable


def in_package(package: Package, names: list[str], limits: Limits) -> Iterator[GpuFile]:
    """A link to another of the package's files is left to follow that file. One into a cache counts as the file."""
    paths = {name: package.root / name for name in names if not name.endswith(_TEXT)}
    binaries = {name: path for name, path in paths.items() if may_hold_gpu_code(path)}
    real = {path.resolve() for path in binaries.values() if not path.is_symlink()}
    for name, path in binaries.items():
        if not (path.is_symlink() and path.resolve() in real) and (file := packaged_file(name, Span.of(path), limits)):
            yield file


def processor_name(machine: str) -> str:
    return {"x86_64": "x86-64", "amd64": "x86-64", "arm64": "aarch64"}.get(machine.lower(), machine)
