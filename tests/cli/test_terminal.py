"""How the commands behave towards terminals, pipes and shells."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.containers import samples
from tests.jobs.commands import PROGRAM, in_empty_folder, run, save  # noqa: F401

COLOUR = re.compile(rb"\x1b\[[0-9;]*[39][0-8](;[0-9;]*)?m")


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "FORCE_COLOR")}
    process = subprocess.Popen(
        [*PROGRAM, *words], stdout=theirs, stderr=theirs, env={**inherited, "TERM": "xterm", **environment}
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0, shown
    return shown


def test_a_terminal_gets_a_bar_and_colour_unless_told_otherwise():
    words = ("port", save("k.fatbin", samples.fatbin()), "--to", "120", "--overwrite")
    shown = on_a_terminal(*words)
    assert COLOUR.search(shown)
    assert re.search(rb"Porting 1 cubin.*100%", shown)
    assert not COLOUR.search(on_a_terminal(*words, NO_COLOR="1"))
    assert "\x1b" not in run(*words).output


def test_names_are_printed_as_text():
    hostile = samples.with_unknown_instruction(samples.cubin()).replace(b"add\0", b"\x1bc\xff\0")
    name = os.fsdecode(b"[red] a\tb\n\x1b[2J\xff.cubin")
    result = run("port", save(name, hostile), "--to", "120", "--partial", "--report", "report.json")
    assert r"[red] a\tb\n\x1b[2J\udcff.cubin" in result.stdout
    assert r"\x1bc\udcff: " in result.stdout
    assert "\x1b" not in result.output + run("doctor", name, "--to", "120").output
    assert os.listdir("relowered") == [name.replace(".cubin", ".sm_120.cubin")]


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    for options in ([], ["--json"]):
        words = ["doctor", save("k.fatbin", samples.fatbin()), "--to", "120", *options]
        assert subprocess.run([*PROGRAM, *words], stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)


@pytest.mark.parametrize("command", ["doctor", "port", "undo", "explain"])
def test_help_has_examples(command):
    assert f"relower {command} " in run(command, "--help").stdout.partition("Example")[2]


def test_help_loads_no_numerical_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    assert "typer" in imports.stderr
    assert "numpy" not in imports.stderr


def test_the_shell_completes_targets():
    asked = {"_RELOWER_COMPLETE": "complete_bash", "COMP_WORDS": "relower port --to sm_12", "COMP_CWORD": "3"}
    assert subprocess.check_output(PROGRAM, env={**os.environ, **asked}, text=True).split() == ["sm_120", "sm_121"]


@pytest.mark.parametrize(
    "words",
    [
        "port --to 120",
        "port k --installed k --to 120",
        "port k --to sm_75",
        "port k --to 120 --jobs 0",
        "port k --to 120 --limit image",
        "port k --to 120 --limit speed=3",
        "port --installed k -o out --to 120",
    ],
)
def test_bad_usage(words):
    save("k", samples.fatbin())
    assert run(*words.split(), code=2).stderr


@pytest.mark.parametrize("name", ["-x", "a\u3000b", "caf\udce9", "it's $HOME!\\", "a\n'b\\1", "é"])
def test_a_printed_command_runs_as_printed(name):
    samples.require("bash")
    path = save(f"{name}.fatbin", samples.fatbin())
    (command,) = re.findall(r"^  \$ (.*)", run("doctor", "--to", "120", "--", path).stdout, re.MULTILINE)
    words = subprocess.check_output(["bash", "-c", r'relower() { printf "%s\0" "$@"; }; ' + command])
    run(*os.fsdecode(words).split("\0")[:-1])
    assert os.listdir("relowered") == [path.name]


@pytest.mark.parametrize(
    ("started", "variables", "printed"),
    [
        ("bin/relower", {"PATH": "bin"}, "relower"),
        ("bin/relower", {"PATH": "elsewhere"}, "{here}/bin/relower"),
        ("bin/relower", {"PATH": "bin", "UV": "uv"}, "{here}/bin/relower"),
        ("relower/__main__.py", {"PATH": "bin"}, f"{sys.executable} -m relower"),
    ],
)
def test_a_printed_command_names_this_relower(monkeypatch, started, variables, printed):
    save("bin/relower", b"").chmod(0o755)
    monkeypatch.setattr(sys, "argv", [started])
    monkeypatch.delenv("UV", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    told = run("doctor", save("k.fatbin", samples.fatbin()), "--to", "120").stdout
    assert f"$ {printed.format(here=os.getcwd())} port k.fatbin" in told
