"""Porting in place and undoing it, with real installers, and under kills, full disks and races."""

import errno
import json
import os
import random
import resource
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

import relower
from relower.jobs.environment.packages import Environment
from tests.containers import judges, samples
from tests.containers.samples import cubin, entry, fatbin, library
from tests.jobs.commands import environment, in_empty_folder, install, run, run_unprivileged, save  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

CHANGING_FILES = ("transaction.py", "journal.py", "outputs.py", "shutil.py")


class Installed:
    def __init__(self, monkeypatch):
        self.python, self.site = environment("env")
        self.files = {"demo/k.so": library(), "demo/sub/k.fatbin": fatbin(80), "demo/__init__.py": b"text"}
        install(self.site, self.files)
        (self.site / "demo/k.so").chmod(0o751)
        self.original = self.tree()
        self.port = ["port", "--installed", "demo", "--python", self.python, "--to", "sm_120"]
        self.undo = ["undo", "demo", "--python", self.python]
        known = Environment.of(self.python)
        monkeypatch.setattr(Environment, "of", lambda _: known)  # asked once, not hundreds of times
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))

    def tree(self):
        return judges.tree(self.site)

    def assert_true_record(self):
        files = {path.relative_to(self.site).as_posix(): path for path in self.site.rglob("*") if path.is_file()}
        judges.assert_true_record(
            {name: path.read_bytes() for name, path in files.items()}, "demo-1.0.dist-info/RECORD"
        )


@pytest.fixture
def demo(monkeypatch):
    relower.port_bytes(fatbin(), "sm_120")  # loads the compiled loops from the usual cache
    return Installed(monkeypatch)


def test_port_again_for_another_card_and_undo(demo):
    assert "relower undo demo --python" in run(*demo.port).stdout
    once = demo.tree()
    assert once["demo/k.so"] == (0o100751, relower.port_bytes(library(), "sm_120"))
    assert json.loads(once["demo-1.0.relower/undo.json"][1])["format"] == 1
    demo.assert_true_record()
    assert "already ported" in run(*demo.port).stdout
    assert demo.tree() == once
    run(*demo.port, "--to", "sm_90")
    judges.assert_grown([fatbin()], judges.registered((demo.site / "demo/k.so").read_bytes()), [120, 90])
    demo.assert_true_record()
    assert "Restored 2 files" in run(*demo.undo).stdout
    assert demo.tree() == demo.original
    assert "nothing to undo" in run(*demo.undo).stdout


def test_a_refused_kernel_changes_nothing(demo):
    save(demo.site / "demo/sub/k.fatbin", fatbin(entry(samples.with_unknown_instruction(cubin()), 86)))
    before = demo.tree()
    run(*demo.port, code=1)
    assert demo.tree() == before


@pytest.mark.parametrize("victim", ["demo/sub/k.fatbin", "demo-1.0.relower/*.original"])
def test_undo_refuses_if_a_file_or_its_backup_has_changed(demo, victim):
    run(*demo.port)
    min(demo.site.glob(victim)).write_bytes(b"edited")
    before = demo.tree()
    assert "ChangedSince" in run(*demo.undo, code=1).stderr
    assert demo.tree() == before


@pytest.mark.parametrize(("content", "cause"), [(b'{"format": 2}', "format 2"), (b"[", "damaged")])
def test_an_undo_record_that_cannot_be_read(demo, content, cause):
    run(*demo.port)
    save(demo.site / "demo-1.0.relower/undo.json", content)
    assert cause in run(*demo.undo, code=2).stderr


def test_hard_links_open_files_and_links_into_a_cache_keep_the_old_content(demo):
    os.link(demo.site / "demo/k.so", "shared.so")
    (demo.site / "demo/sub/k.fatbin").rename("cached.fatbin")
    (demo.site / "demo/sub/k.fatbin").symlink_to(Path("cached.fatbin").absolute())
    install(demo.site, {**demo.files, "demo/k.so.1": library()})
    (demo.site / "demo/k.so.1").unlink()
    (demo.site / "demo/k.so.1").symlink_to("k.so")
    before = demo.tree()
    with open(demo.site / "demo/k.so", "rb") as in_use:
        assert "Restart" in run(*demo.port).stdout
        assert in_use.read() == Path("shared.so").read_bytes() == library()
    assert Path("cached.fatbin").read_bytes() == fatbin(80) != (demo.site / "demo/sub/k.fatbin").read_bytes()
    assert (demo.site / "demo/k.so.1").is_symlink()
    demo.assert_true_record()
    run(*demo.undo)
    assert demo.tree() == before


def test_equal_files_that_an_installer_linked_are_each_ported(demo):
    first, second = demo.site / "demo/k.so", demo.site / "demo/sub/k.so"
    install(demo.site, {**demo.files, "demo/sub/k.so": library()})
    second.unlink()
    os.link(first, second)  # as uv 0.14 does
    os.link(first, "cached.so")
    before = demo.tree()
    run(*demo.port)
    assert first.read_bytes() == second.read_bytes() == relower.port_bytes(library(), "sm_120")
    assert Path("cached.so").read_bytes() == library()
    demo.assert_true_record()
    run(*demo.undo)
    assert demo.tree() == before


def test_a_disk_without_hard_links(demo, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    run(*demo.port)
    run(*demo.undo)
    assert demo.tree() == demo.original


def test_a_package_without_a_record(demo):
    shutil.rmtree(demo.site / "demo-1.0.dist-info")
    save(demo.site / "demo-1.0.egg-info/PKG-INFO", b"Name: demo\nVersion: 1.0\n")
    save(demo.site / "demo-1.0.egg-info/top_level.txt", b"demo\n")
    before = demo.tree()
    assert "Replaced 2 files" in run(*demo.port).stdout
    run(*demo.undo)
    assert demo.tree() == before


def forked(words, kill_at=None):
    """Run a command in a child that is killed at a line of the code that changes files."""
    if pid := os.fork():
        return pid
    try:
        sys.settrace(line_counter(lambda count: count == kill_at and os.kill(os.getpid(), signal.SIGKILL)))
        run(*words)
        os._exit(0)
    finally:
        os._exit(1)


def line_counter(at_line):
    count = 0

    def trace(frame, event, _):
        nonlocal count
        if event == "line":
            at_line(count := count + 1)
        return trace if frame.f_code.co_filename.endswith(CHANGING_FILES) else None

    return trace


def lines_of(words):
    counts, theirs = [], sys.gettrace()
    sys.settrace(line_counter(counts.append))
    try:
        run(*words)
    finally:
        sys.settrace(theirs)
    return counts


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.parametrize("step", ["port", "undo"])
def test_a_kill_at_fifty_points_leaves_whole_files_and_the_next_run_recovers(demo, step):
    lines = {"port": lines_of(demo.port)}
    ported = demo.tree()
    lines["undo"] = lines_of(demo.undo)
    states = set()
    for turn, point in enumerate(sorted(random.Random(1).sample(lines[step], 50))):
        if step == "undo":
            run(*demo.port)
        assert exit_code(forked(getattr(demo, step), kill_at=point)) == -signal.SIGKILL
        now = demo.tree()
        assert all(now[name] in (demo.original[name], ported[name]) for name in demo.original)
        states.add(tuple(now[name] == ported[name] for name in demo.original))
        if turn % 2:
            run(*demo.port)
            assert demo.tree() == ported
        run(*demo.undo)
        assert demo.tree() == demo.original
    assert len(states) > 2  # some kills fell between two renames


def test_a_disk_that_fills_up_at_any_write(demo, monkeypatch):
    def failing(descriptor):
        if not (allowed and allowed.pop()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", failing)
    for count in range(6):  # the journal, two files, RECORD, the journal again, and its folder
        allowed = [True] * count
        assert "No space left" in run(*demo.port, code=3).stderr
        assert demo.tree() == demo.original
    allowed = [True] * 6
    run(*demo.port)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        run(*demo.undo)  # needs no room at all
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert demo.tree() == demo.original


def test_a_read_only_folder(demo):
    folder = demo.site / "demo/sub"
    for words in (demo.port, demo.undo):
        folder.chmod(0o555)
        before = demo.tree()
        done = run_unprivileged(*words)
        assert (done.returncode, done.stderr) == (3, f"relower: {folder}: Permission denied\n")
        assert demo.tree() == before
        folder.chmod(0o755)
        run(*words)
    assert demo.tree() == demo.original


def test_runs_at_once(demo):
    run(*demo.port)
    ported = demo.tree()
    for words, expected in [(demo.undo, demo.original), (demo.port, ported)] * 3:
        assert [exit_code(pid) for pid in [forked(words) for _ in range(3)]] == [0, 0, 0]
        assert demo.tree() == expected


def test_an_unknown_package_or_python(demo, monkeypatch):
    assert "other: not installed" in run("undo", "other", "--python", demo.python, code=2).stderr
    monkeypatch.undo()
    assert "not a Python" in run("undo", "demo", "--python", "no-such-python", code=2).stderr


def test_an_environment_of_python_3_8():
    pythons = [*Path.home().glob(".pyenv/versions/3.8.*/bin/python"), *Path("/usr").glob("bin/python3.8")]
    if not pythons:
        pytest.skip("Python 3.8 is not installed")
    _, site = environment("old", pythons[0])
    install(site, {"torch/lib/libtorch_cuda.so": library()}, "torch", "1.13.1")
    before = judges.tree(Path("old"))
    assert "needs Python 3.9" in run("doctor", "--python", "old", "--to", "120").stdout
    run("port", "--installed", "Torch", "--python", "old", "--to", "120")
    assert "runs natively" in run("doctor", "--python", "old", "--to", "120").stdout
    run("undo", "torch", "--python", "old")
    assert judges.tree(Path("old")) == before


@pytest.mark.parametrize("left", [None, b'{"format": 1, "files": {}}'])
def test_backups_that_no_record_names_are_never_deleted(demo, left):
    run(*demo.port)
    journal = demo.site / "demo-1.0.relower/undo.json"
    kept = journal.read_bytes()
    save(journal, left) if left else journal.unlink()
    before = demo.tree()
    for words in (demo.undo, demo.port, [*demo.port, "--to", "sm_90"]):
        assert f"remove {journal.parent} " in run(*words, code=1).stderr
        assert demo.tree() == before
    save(journal, kept)
    run(*demo.undo)
    assert demo.tree() == demo.original


@pytest.mark.parametrize("can_link", [True, False])
def test_a_port_by_root_keeps_the_owner_and_the_group(demo, monkeypatch, can_link):
    def owners():
        return {(path.lstat().st_uid, path.lstat().st_gid) for path in demo.site.rglob("*")}

    if os.geteuid():
        pytest.skip("only root can give a file away")
    if not can_link:
        monkeypatch.setattr(os, "link", lambda *_: os.stat("no links here"))
    for path in (demo.site, *demo.site.rglob("*")):
        os.chown(path, 1234, 5678)
    (demo.site / "demo/k.so").chmod(0o4750)
    for words in (demo.port, demo.undo):
        run(*words)
        assert owners() == {(1234, 5678)}
        assert demo.tree()["demo/k.so"][0] == 0o104750


def test_a_reinstall_that_leaves_the_backups_behind(demo):
    run(*demo.port)
    backups = judges.tree(demo.site / "demo-1.0.relower")
    for name in ("demo", "demo-1.0.dist-info"):
        shutil.rmtree(demo.site / name)
    install(demo.site, {"demo/sub/k.fatbin": fatbin(86)})
    assert "demo-1.0.relower if it is still there" in run(*demo.undo, code=1).stderr
    assert "demo-1.0.relower.old1" in run(*demo.port).stderr
    assert judges.architectures((demo.site / "demo/sub/k.fatbin").read_bytes()) == [86, 120]
    run(*demo.undo)
    assert (demo.site / "demo/sub/k.fatbin").read_bytes() == fatbin(86)
    assert judges.tree(demo.site / "demo-1.0.relower.old1") == backups


def test_after_only_target_every_message_leads_to_undo(demo):
    run(*demo.port, "--only-target")
    command = shlex.join(map(str, ["relower", *demo.undo]))
    assert command in run(*demo.port, "--force", "--safe", code=1).stderr
    assert command in run(*demo.port[:-1], "sm_90", code=1).stderr
    assert command in run("doctor", "--python", demo.python, "--to", "sm_90").stdout
    run(*demo.undo)
    run(*demo.port[:-1], "sm_90")


@pytest.mark.parametrize(
    ("error", "code"), [(PermissionError(13, "Permission denied"), 3), (MemoryError(), 3), (KeyboardInterrupt(), 130)]
)
def test_a_failure_on_one_package_hides_no_other(demo, monkeypatch, error, code):
    def failing(source, target, real=os.replace):
        if "second" in str(target):
            raise error
        real(source, target)

    for name in ("second", "third"):
        install(demo.site, {f"{name}/k.fatbin": fatbin(80)}, name)
    monkeypatch.setattr(os, "replace", failing)
    told = run(*demo.port, "--installed", "second", "--installed", "third", "--report", "r.json", code=code).stdout
    assert ["undo demo" in told, "undo second" in told, "undo third" in told] == [True, False, code == 3]
    if code == 3:
        report = json.loads(Path("r.json").read_text())
        assert [(each["input"], each["reason"]) for each in report["errors"]] == [("second", "System")]
        assert len(report["outputs"]) == 3


@pytest.mark.parametrize("name", ["demo/k.so", "demo-1.0.dist-info/RECORD", "demo-1.0.relower/undo.json"])
def test_the_report_replaces_no_file_of_the_environment(demo, name):
    run(*demo.port)
    before = demo.tree()
    assert "is an input" in run(*demo.port, "--report", demo.site / name, code=2).stderr
    assert demo.tree() == before
