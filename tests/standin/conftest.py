import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.containers.samples import require
from tests.jobs.commands import in_empty_folder, run  # noqa: F401


@dataclass
class Emulated:
    out: str  # the command's
    err: str
    said: str  # by relower
    report: dict


@pytest.fixture
def emulate(capfd):
    require("cc")

    def emulated(*command, to="sm_120", options=(), code=0):
        capfd.readouterr()
        result = run("emulate", "--to", to, "--report", "report.json", *options, "--", *command, code=code)
        return Emulated(*capfd.readouterr(), result.stderr, json.loads(Path("report.json").read_text()))

    return emulated
