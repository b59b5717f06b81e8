"""Ctrl-C ends every command with 130, wherever it falls."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from relower.cli import COMMANDS, app
from relower.cli.exits import with_exit_codes
from relower.interrupts import run_interruptibly
from relower.jobs.outputs import whole_file
from tests.containers.samples import require
from tests.jobs.commands import in_empty_folder  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

press = partial(signal.raise_signal, signal.SIGINT)


class Finalized:
    def __del__(self):
        press()


def in_a_callback():
    ctypes.CFUNCTYPE(None)(press)()


def turned_into_another_error():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("as NumPy does") from None


def swallowed():
    with suppress(KeyboardInterrupt):
        press()


def ending_of(command):
    """The exit code and the standard error of a forked process."""
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with open("errors", "w", buffering=1) as sys.stderr:
                run_interruptibly(with_exit_codes(command))
        except SystemExit as ending:
            os._exit(ending.code)
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), Path("errors").read_text()


@pytest.mark.parametrize("place", [press, Finalized, in_a_callback, turned_into_another_error, swallowed])
def test_nothing_is_written_afterwards(place):
    def command():
        with whole_file(Path("out")):
            place()

    assert ending_of(command) == (130, "relower: interrupted\n")
    assert os.listdir() == ["errors"]


@pytest.mark.parametrize("place", [Finalized, in_a_callback])
def test_work_that_writes_nothing_stops_too(place):
    def command():
        place()
        for _ in range(3000):
            time.sleep(0.01)
        Path("finished").touch()

    assert ending_of(command) == (130, "relower: interrupted\n")
    assert os.listdir() == ["errors"]


def test_while_a_program_is_emulated():
    require("cc")
    words = ["emulate", "--to", "120", "--report", "r.json", "--", "sh", "-c", "kill -INT $PPID; exec sleep 30"]
    assert ending_of(lambda: app(words)) == (130, "relower: interrupted\n")


def test_while_the_commands_load():
    hook = f"sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'typer' and signal.raise_signal({signal.SIGINT}))"
    start = f"import signal, sys; signal.signal(2, signal.SIG_DFL); {hook}; from relower.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", start, COMMANDS[0]], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
