"""The undo record of a transaction. It is a stored format.

It is written before anything that it describes. It names every content that a file may have, so the next run tells
from the files alone how far this one got.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from relower.errors import BadInput
from relower.jobs.outputs import whole_file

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

    @staticmethod
    def load(path: Path) -> "Journal":
        if not path.exists():
            return Journal(path)
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise BadInput(f"{path} has format {stored['format']}, from another relower; upgrade this one")
            files = {
                name: History(str(entry["original"]), list(entry["ported"]), entry["link"] and str(entry["link"]))
                for name, entry in stored["files"].items()
            }
            return Journal(path, files, list(map(str, stored.get("folders", []))))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{path} is damaged; reinstall the package") from error

    def save(self) -> None:
        stored = {"format": FORMAT, "files": {name: asdict(history) for name, history in self.files.items()}}
        content = json.dumps(stored | ({"folders": self.folders} if self.folders else {}), indent=1).encode()
        if not self.path.exists() or self.path.read_bytes() != content:
            with whole_file(self.path) as file:
                file.write(content)
