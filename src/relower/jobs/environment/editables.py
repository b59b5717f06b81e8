"""Where Python finds the code of an editable install. Its RECORD lists only the files that point there."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path


def is_editable(info: Path) -> bool:
    try:
        return json.loads((info / "direct_url.json").read_bytes())["dir_info"]["editable"] is True
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return False


def source_places(info: Path, listed: list[Path]) -> list[Path]:
    """Files and folders. `listed` is what its RECORD has."""
    places: list[Path] = []
    for file in (file for file in listed if file.parent == info.parent and file.is_file()):
        if file.suffix == ".pth":
            lines = (line.strip() for line in file.read_text("utf-8", "surrogateescape").splitlines())
            folders = (file.parent / line for line in lines if line and not line.startswith(("#", "import ")))
            places += [place for folder in folders if folder.is_dir() for place in _importable(folder)]
        elif file.suffix == ".py" and "editable" in file.name:
            places += [place for path in _paths_named_in(file) for place in _module_at(path)]
    return list(dict.fromkeys(place.resolve() for place in places))


def _importable(folder: Path) -> Iterator[Path]:
    """A project's root also holds the copies that its build left."""
    for place in sorted(folder.iterdir()):
        if place.name.partition(".")[0].isidentifier() and place.name not in ("build", "dist", "venv"):
            yield place


def _paths_named_in(hook: Path) -> list[Path]:
    """The import hooks of setuptools, scikit-build-core, meson-python and hatchling spell out absolute paths."""
    try:
        nodes = list(ast.walk(ast.parse(hook.read_bytes())))
    except (SyntaxError, ValueError, RecursionError):
        return []
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    paths = [Path(text) for text in texts if text.isprintable() and len(text) < 4096]
    return [path for path in paths if path.is_absolute() and len(path.parts) > 2]


def _module_at(path: Path) -> list[Path]:
    if path.name == "__init__.py":
        return [path.parent]
    return [path] if path.exists() else sorted(path.parent.glob(f"{path.name}.*"))
