"""The packages that conda, mamba or micromamba installed, by their records in conda-meta."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from relower.errors import BadInput
from relower.jobs.environment.finders import Origin, Package

_METADATA = re.compile(r"(.*/site-packages/)[^/]+\.(dist-info/METADATA|egg-info/PKG-INFO)")


def conda_packages(prefix: Path) -> Iterator[Package]:
    for record in sorted(prefix.glob("conda-meta/*.json")):
        try:
            name, version, files = read_conda_record(record.read_bytes())
        except BadInput as error:
            name, version, lister = record.stem, "", partial(_damaged, error)
        else:
            lister = partial(_installed, files)
        yield Package(name, version, record, prefix, Origin.CONDA, lister)


def read_conda_record(content: bytes) -> tuple[str, str, list[str]]:
    try:
        stored = json.loads(content)
        name, version, files = stored["name"], stored["version"], list(stored.get("files", []))
        if all(isinstance(text, str) and b"\0" not in os.fsencode(text) for text in (name, version, *files)):
            return name, version, files
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise BadInput("its record in conda-meta is damaged; reinstall it")


def conda_program(prefix: Path) -> str:
    """The one that last changed the environment."""
    history = prefix / "conda-meta/history"
    text = history.read_text("utf-8", "replace") if history.is_file() else ""
    return str(["conda", *re.findall(r"(?m)^# cmd: \S*?(micromamba|mamba|conda)(?:\.exe)? ", text)][-1])


def cuda_in_conda(packages: list[Package]) -> int | None:
    """The major version of the CUDA that conda installed."""
    names = ("cuda-version", "cudatoolkit", "cuda-cudart", "cuda-nvrtc", "libcublas")
    versions = (each.version for each in packages if each.origin == Origin.CONDA and each.name in names)
    return next((int(major[1]) for version in versions if (major := re.match(r"(\d{1,3})(\.|$)", version))), None)


def _damaged(error: BadInput, _: Package) -> list[str]:
    raise error


def _installed(files: list[str], package: Package) -> list[str]:
    """Without its links to other files of the environment, and without a Python package that pip has replaced."""
    prefix = package.root.resolve()
    replaced = tuple(
        found[1] for found in map(_METADATA.fullmatch, files) if found and not (prefix / found[0]).exists()
    )

    def is_alias(path: Path) -> bool:
        return (
            path.is_symlink()
            and (real := Path(os.path.realpath(path))).is_relative_to(prefix)
            and "pkgs" not in real.parts
        )

    return [name for name in files if not name.startswith(replaced) and not is_alias(prefix / name)]
