"""The manual is true. Its `sh`, `python` and `console` blocks are run, and every other command and link must exist."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from relower import Reason
from relower.cli import app
from tests.containers.samples import require
from tests.jobs.commands import environment, in_empty_folder  # noqa: F401
from tools import corpus

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUN = ("sh", "python", "console")


def blocks(page):
    return [(kind, text) for kind, text in BLOCK.findall(page.read_text("utf-8")) if kind in RUN]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def reader():
    """A reader's shell: relower at hand, and an active environment, `.venv`, that has cpm-kernels."""
    wheel, (python, site) = corpus.wheel("cpm-kernels"), environment(".venv")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    shutil.copytree(ROOT / "examples", "examples")
    pip = Path("shell/pip").absolute()
    pip.parent.mkdir()
    pip.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pip --python "{python}" "$@"\n')
    pip.chmod(0o755)
    return os.environ | {
        "PATH": os.pathsep.join([str(pip.parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "VIRTUAL_ENV": str(python.parent.parent),
        "PYTHONPATH": str(ROOT),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheel.parent),
    }


def execute(command, variables):
    done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


@each_page([page for page in PAGES if blocks(page)])
def test_the_examples_run(page, reader):
    if any(re.search(r"clang|examples/", text) for _, text in blocks(page)):
        require("clang")
    for kind, text in blocks(page):
        if kind == "console":
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                assert execute(["sh", "-c", command], reader).strip() == output.strip()
        else:
            execute(["sh", "-ec", text] if kind == "sh" else [sys.executable, "-c", text], reader)


@each_page(PAGES)
def test_the_commands_exist(page):
    text, commands = page.read_text("utf-8"), typer.main.get_command(app).commands
    code = [line for _, block in BLOCK.findall(text) for line in block.splitlines()]
    code += re.findall(r"`([^`\n]+)`", BLOCK.sub("", text))
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for line in code:
        if found := re.match(r"(?:\$ )?relower (\w+)([^#]*)", line):
            flags = {flag for each in commands[found[1]].params for flag in each.opts}
            assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", found[2])) <= flags | {"--help"}, line
        if found := re.match(r"make ([\w-]+)", line):
            assert found[1] in targets, line
        if found := re.search(r"python -m ([\w.]+)", line):
            assert find_spec(found[1]), line
        if re.fullmatch(r"[\w./]+/[\w.]*\.py", line):
            assert (ROOT / line).exists() or list((ROOT / "src").rglob(line)), line


@each_page(PAGES)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_every_reason_is_explained():
    explained = (ROOT / "docs/refusals.md").read_text("utf-8")
    assert [reason for reason in Reason if f"`{reason}`" not in explained] == []
