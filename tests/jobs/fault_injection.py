"""Fail the Nth system call that changes a file, for every N, in each command that writes.

usage: python -m tests.jobs.fault_injection [SCENARIO | FAULT]...

strace makes the faults, in a child of this warm process. After each, every file must be whole, the command must have
ended as it says, and both running it again and undoing it must end well.
"""

import ctypes
import gc
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from io import StringIO
from mmap import mmap
from pathlib import Path
from unittest.mock import patch

import typer

from relower.cli import app
from relower.interrupts import run_interruptibly
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.transaction import _is_empty_folder
from relower.jobs.porting import worker
from tests.containers import judges, samples
from tests.jobs import stacks
from tests.jobs.commands import environment, install, save

CHANGING = (
    "/^(p?writev?(64|2)?|sendfile|copy_file_range|f?truncate|fallocate|f(data)?sync|flock|open(at)?"
    "|(rename|link|symlink|unlink|mkdir)(at2?)?|rmdir|[fl]?ch(mod|own)(at2?)?|utimensat|[fl]?setxattr)$"
)
FAULTS = {
    "fails once": "error=EIO",
    "fails from then on": "error=ENOSPC",
    "kill": "signal=KILL",
    "Ctrl-C": "signal=INT",
}
ENDINGS = {"fails once": (0, 3), "fails from then on": (0, 3), "kill": (-9,), "Ctrl-C": (130,)}
PROGRAM = typer.main.get_command(app)
WORLD = Path("env")
OWNER = 1234, 5678
_PR_SET_PTRACER = 0x59616D61


@dataclass
class Scenario:
    command: list
    undo: list | None = None  # leads from any state to the one before `port`
    first: list | None = None  # runs before, without faults
    mended: list = field(default_factory=list)  # most faults leave the same state as another


def porting():
    save(WORLD / "in/k.so", samples.library())
    (WORLD / "in/k.so.1").symlink_to("k.so")
    save(WORLD / "out/in/k.so", b"an earlier output")
    inputs = [WORLD / "in", samples.wheel(WORLD)]
    return Scenario(["port", *inputs, "--to", "120", "-o", WORLD / "out", "--overwrite", "--report", WORLD / "r.json"])


def porting_in_place():
    python, site = environment(WORLD)
    install(site, {"demo/k.so": samples.library(), "demo/sub/k.fatbin": samples.fatbin(80)})
    (site / "demo/k.so").chmod(0o750)
    (site / "demo/sub/k.fatbin").rename(WORLD / "cached.fatbin")
    (site / "demo/sub/k.fatbin").symlink_to((WORLD / "cached.fatbin").absolute())
    return Scenario(
        ["port", "--installed", "demo", "--python", python, "--to", "120"], ["undo", "demo", "--python", python]
    )


def porting_again():
    once = porting_in_place()
    return Scenario([*once.command, "--to", "90"], once.undo, first=once.command)


def porting_loose_files():
    save(WORLD / "lib/k.so", samples.library())
    save(WORLD / "lib/k.fatbin", samples.fatbin(80))
    return Scenario(["port", "--in-place", WORLD / "lib", "--to", "120"], ["undo", "--in-place", WORLD / "lib"])


def fixing():
    os.environ.update(stacks.settings("index"))
    stack = stacks.Stack()
    return Scenario(stack.fix, stack.undo)


def undoing(scenario):
    return lambda: Scenario((done := scenario()).undo, done.undo, first=done.command)


SCENARIOS = {
    "port": porting,
    "port --installed": porting_in_place,
    "port --installed again": porting_again,
    "undo": undoing(porting_in_place),
    "port --in-place": porting_loose_files,
    "fix": fixing,
    "undo --all": undoing(fixing),
}


def run(*words):
    with redirect_stdout(text := StringIO()), redirect_stderr(text):
        assert not PROGRAM(list(map(str, words)), standalone_mode=False), f"{words[0]} failed: {text.getvalue()}"


def state():
    """Without the undo records, which also list what was never put in place."""
    return {
        name: (*entry, (WORLD / name).lstat()[4:6]) if not name.endswith("undo.json") else None
        for name, entry in judges.tree(WORLD).items()
    }


def copy(source, destination):
    shutil.rmtree(destination, ignore_errors=True)
    subprocess.run(["cp", "-a", source, destination], check=True)


def traced(words, injections):
    """Returns the exit code and what was printed. The calls are in the file `calls`."""
    printed, (waiting, go) = mmap(-1, 1 << 16), os.pipe()
    if not (pid := os.fork()):
        code, text = 1, StringIO()
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.read(waiting, 1)
            with redirect_stdout(text), redirect_stderr(text):
                run_interruptibly(lambda: PROGRAM(list(map(str, words))))
        except SystemExit as ending:
            code = ending.code
        except BaseException as error:
            text.write(f"Traceback: {error!r}")
        finally:
            printed.write(text.getvalue().encode()[: len(printed)])
            os._exit(code)
    options = [f"--inject={each}" for each in injections]
    with subprocess.Popen(["strace", "-p", str(pid), "-qq", "-o", "calls", f"--trace={CHANGING}", *options]) as tracer:
        while "TracerPid:\t0" in Path(f"/proc/{pid}/status").read_text() and tracer.poll() is None:
            time.sleep(0.002)
        os.write(go, b"!")
    os.close(go)
    os.close(waiting)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), printed[:].rstrip(b"\0").decode()


def calls_made():
    """The name and the line of each, and whether it can change a file."""
    found = re.findall(r"^((\w+)\(.*)", Path("calls").read_text(), re.MULTILINE)
    return [
        (name, line, not name.startswith("open") or bool(re.search("O_WRONLY|O_RDWR", line))) for line, name in found
    ]


def injections(fault, calls, index):
    """strace counts each name apart. Files can still be read, and locks released, on a disk that takes no more."""
    before, name = Counter(name for name, *_ in calls[:index]), calls[index][0]
    if fault != "fails from then on":
        return [f"{name}:{FAULTS[fault]}:when={before[name] + 1}"]
    names = {name for name, *_ in calls} | {"unlink", "unlinkat", "rmdir"}
    later = [f"{each}:{FAULTS[fault]}:when={before[each] + 1}+" for each in names - {"open", "openat", "flock"}]
    return later + injections("fails once", calls, index) * (name in ("open", "openat", "flock"))


def differences(found, *allowed):
    names = set(found).union(*allowed)
    return sorted(name for name in names if all(found.get(name, 0) != each.get(name, 0) for each in allowed))


def judge(scenario, fault, ending, original, start, end):
    code, printed = ending
    assert "INJECTED" in Path("calls").read_text() or "signal" in FAULTS[fault], "the fault was not made"
    assert code in ENDINGS[fault], f"exit code {code}: {printed}"
    assert not re.search("Traceback|Exception|a fault in relower", printed), printed
    now = state()
    if code == 3 and "r.json" in now and now["r.json"] != end["r.json"]:
        assert json.loads(now.pop("r.json")[1])["errors"], "the report hides the failure"
    broken = [name for name in differences(now, start, end) if not re.search(r"\.relower\b", name)]
    broken = [name for name in broken if not _is_empty_folder(WORLD / name)]  # the next run gives it its owner
    assert not broken, f"neither old nor new: {broken}"
    if code == 0:
        assert not [name for name in differences(now, end) if ".relower-" not in name], "exit code 0, but not done"
    records = [path.read_bytes() for path in sorted(WORLD.rglob("undo.json"))]
    if (damage := (now, records)) not in scenario.mended:
        mend(scenario, original, end)
        scenario.mended.append(damage)


def mend(scenario, original, end):
    copy(WORLD, "damaged")
    run(*scenario.command)
    assert not differences(state(), end), f"after another run: {differences(state(), end)}"
    if scenario.undo:
        run(*scenario.undo)
        assert not differences(state(), original), f"after another run and undo: {differences(state(), original)}"
    if scenario.undo not in (None, scenario.command):
        copy("damaged", WORLD)
        run(*scenario.undo)
        assert not differences(state(), original), f"after undo: {differences(state(), original)}"


def failures_of(name, faults):
    scenario = SCENARIOS[name]()
    for path in (WORLD, *WORLD.rglob("*")) if os.geteuid() == 0 else ():
        os.lchown(path, *OWNER)
    original = state()
    if scenario.first:
        run(*scenario.first)
    start = state()
    copy(WORLD, "start")
    run(*scenario.command)  # also loads all that it needs, so that every child makes the same calls
    end = state()
    gc.freeze()
    copy("start", WORLD)
    assert traced(scenario.command, [])[0] == 0
    calls, failures = calls_made(), 0
    points = [index for index, (*_, can_change) in enumerate(calls) if can_change]
    for fault in faults:
        for index in points:
            copy("start", WORLD)
            try:
                judge(scenario, fault, traced(scenario.command, injections(fault, calls, index)), original, start, end)
            except AssertionError as error:
                failures += 1
                print(f"{name}, {fault} at {calls[index][1]}:\n    {error}", flush=True)
    counts = f"{len(points)} calls, {len(points) * len(faults)} faults, {len(scenario.mended)} states"
    print(f"{name}: {counts}, {failures} FAILED", flush=True)
    return failures


def remembering(translate):
    """It touches no file, and would take most of the time."""
    known = {}

    def remembered(load, *rest):
        if (key := pickle.dumps((load, rest))) not in known:
            known[key] = translate(load, *rest)
        return known[key]

    return remembered


def main(*names):
    failures = 0
    assert set(names) <= {*SCENARIOS, *FAULTS}, f"choose among {[*SCENARIOS, *FAULTS]}"
    faults = [name for name in names if name in FAULTS] or list(FAULTS)
    os.environ["RELOWER_CACHE_MIB"] = "0"  # so that every run makes the same calls
    patch.object(worker, "translate", remembering(worker.translate)).start()
    for name in [name for name in names if name in SCENARIOS] or SCENARIOS:
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            patch.object(Environment, "of", cache(Environment.of)),
        ):
            failures += failures_of(name, faults)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
