"""The undo record of a transaction. It is a stored format.

It is written before anything that it describes. It names every content that a file may have, so the next run tells
from the files alone how far this one got.
"""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from relower.errors import BadInput
from relower.jobs.outputs import whole_file
from relower.jobs.ownership import make_folders, take_owner

FORMAT = 1
MISSING = "missing"  # stands for the hash of a file that is not there


@dataclass
class History:
    original: str  # hashes, as RECORD writes them
    ported: list[str]
    link: str | None  # where the file pointed, if it was a symbolic link; it then has no backup


@dataclass
class Journal:
    path: Path
    files: dict[str, History] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # that were made for new files
    emptied: dict[str, int] = field(default_factory=dict)  # the permissions of folders that may go with their files

    @staticmethod
    def load(path: Path) -> "Journal":
        if not path.exists():
            return Journal(path)
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise BadInput(f"{path} has format {stored['format']}, from another relower; upgrade this one")
            files = {
                _file_name(name): History(
                    str(entry["original"]),
                    list(entry["ported"]),
                    None if entry["link"] is None else _path(entry["link"]),
                )
                for name, entry in stored["files"].items()
            }
            emptied = {_path(name): mode & 0o7777 for name, mode in stored.get("emptied", {}).items()}
            return Journal(path, files, list(map(_path, stored.get("folders", []))), emptied)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            way_out = f"reinstall the package, and then remove {path.parent} if it is still there"
            raise BadInput(f"{path} is damaged; {way_out}") from error

    def save(self) -> None:
        stored = {"format": FORMAT, "files": {name: asdict(history) for name, history in self.files.items()}}
        optional = {"folders": self.folders, "emptied": self.emptied}
        content = json.dumps(stored | {key: value for key, value in optional.items() if value}, indent=1).encode()
        if not self.path.exists() or self.path.read_bytes() != content:
            make_folders(self.path.parent)
            with whole_file(self.path) as file:
                file.write(content)
        for path in (self.path.parent, self.path):  # also those that a killed run made
            take_owner(path, path.parent.resolve())


def _path(stored: object) -> str:
    if not isinstance(stored, str) or b"\0" in os.fsencode(stored) or not stored:
        raise ValueError(stored)
    return stored


def _file_name(stored: object) -> str:
    if Path(name := _path(stored)).name in ("", ".."):
        raise ValueError(stored)
    return name
