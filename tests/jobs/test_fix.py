"""`fix`, `doctor --check` and `undo --all`, with the real pip, uv and dynamic loader."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import relower
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.transaction import Transaction
from tests.containers import samples
from tests.containers.samples import fatbin
from tests.jobs import stacks
from tests.jobs.builds import OTHER, PLAIN, built
from tests.jobs.commands import PROGRAM, in_empty_folder, install, run, save  # noqa: F401
from tests.jobs.stacks import LINKER, SPARSE, TORCH, Stack
from tests.jobs.test_installed import exit_code, forked, lines_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def stack(request, monkeypatch):
    for name, value in stacks.settings("index").items():
        monkeypatch.setenv(name, value)
    stack = Stack(getattr(request, "param", "uv"))
    known = Environment.of("env")
    monkeypatch.setattr(Environment, "of", lambda _: known)  # asked once, not hundreds of times
    return stack


def outcome(*words, code=0):
    return json.loads(run(*words, "--json", code=code).stdout)


def assert_true_records(site):
    listed = set()
    for record in (each for each in site.glob("*.dist-info/RECORD") if not each.parent.is_symlink()):
        for name, digest, _ in (line.rsplit(",", 2) for line in record.read_text().splitlines()):
            path = site / name.strip('"')
            listed.add(path)
            assert path.is_file()
            assert digest in ("", samples.record_hash(path.read_bytes())), name
    assert {path for path in (site / "nvidia").rglob("*") if path.is_file()} <= listed


@pytest.mark.parametrize("stack", ["uv", "pip"], indirect=True)
def test_from_the_error_to_a_working_environment_and_back_without_a_network(stack):
    assert stack.loaded_linker() == 1
    assert "$ relower fix --to sm_120 --python env" in run(*stack.check, code=1).stdout
    result = run(*stack.fix)
    assert f"  {stack.installer}: " in result.stderr
    assert "all 2 imports from NVIDIA's upgraded libraries are still there" in result.stdout
    assert result.stdout.endswith("Next: relower selftest --python env/bin/python\n")
    run(*stack.check)
    stack.pip("check")
    assert stack.loaded_linker() == 8
    assert "nvidia-cusparse-cu12==12.5.8.93\n" in stack.pip("list", "--format=freeze")
    assert not (stack.site / "nvidia/cusparse/include/old").exists()
    assert_true_records(stack.site)
    fixed = stack.tree()
    assert "nothing to fix" in run(*stack.fix).stdout
    assert stack.tree() == fixed
    shutil.rmtree("index")
    run(*stack.undo)
    assert stack.tree() == stack.original
    assert "changed nothing" in run(*stack.undo).stdout


def test_the_plan_and_what_is_left(stack):
    plan = outcome("fix", "--python", "env", "--to", "5090", "--dry-run")
    assert stack.tree() == stack.original
    assert [(step["action"], step["package"]) for step in plan["steps"]] == [
        ("port", "ext"),
        ("port", "torch"),
        ("upgrade", "nvidia-cusparse-cu12"),
        ("upgrade", "nvidia-cuda-nvrtc-cu12"),
        ("upgrade", "nvidia-nvjitlink-cu12"),
        ("relax", "torch"),
    ]
    done = outcome(*shlex.split(plan["next"])[1:], "--yes")
    assert [step["status"] for step in done["steps"]] == ["done"] * 6
    assert (plan["working"], done["working"]) == ([], ["ext", "nvidia-cusparse-cu12", "torch"])
    left = {each["subject"]: (each["way_round"], each["blocks"]) for each in done["obstacles"]}
    assert left.keys() == {"triton", "torch"}
    assert left["torch"] == ("set TORCH_CUDA_ARCH_LIST=8.6+PTX", False)
    assert "TORCH_COMPILE_DISABLE" in left["triton"][0]
    assert (stack.site / "torch-2.4.1.dist-info/METADATA").read_text().splitlines()[3:] == [
        'Requires-Dist: nvidia-cusparse-cu12>=12.1.0.106; python_version >= "3"',
        "Requires-Dist: nvidia_cuda_nvrtc_cu12>=12.1.105",
        "Requires-Dist: triton==3.0.0",
        "",
        "Requires-Dist: nvidia_cuda_nvrtc_cu12~=12.1.105",  # in the description
    ]


def test_it_asks(stack):
    words = ["fix", "--python", "env", "--to", "5090"]
    assert "use: relower fix --to sm_120 --python env --yes" in run(*words, code=2).stderr
    ours, theirs = os.openpty()
    os.write(ours, b"\ny\n")
    declined = subprocess.run([*PROGRAM, *words], stdin=theirs, capture_output=True, text=True)
    assert (declined.returncode, "[y/N]" in declined.stderr, stack.tree()) == (1, True, stack.original)
    run(*stack.fix)
    assert "--yes" in run(*stack.undo[:-1], code=2).stderr
    subprocess.run([*PROGRAM, *stack.undo[:-1]], stdin=theirs, capture_output=True, check=True)
    assert stack.tree() == stack.original
    os.close(ours), os.close(theirs)


def test_a_wheel_that_cannot_be_fetched_changes_nothing(stack):
    next(Path("index").glob("*nvrtc*")).unlink()
    assert "could not fetch" in run(*stack.fix, code=3).stderr
    assert stack.tree() == stack.original


def test_a_symbol_that_would_go_missing_changes_nothing(stack):
    stacks.new_wheels("index", function="renamed")
    assert "libtorch_cuda.so needs sparse of libcusparse.so.12" in run(*stack.fix, code=1).stderr
    moved = {"elsewhere/libcusparse.so.12": stacks.sparse("12.8", fatbin(120))}
    stacks.wheel("index", "nvidia-cusparse-cu12", "12.5.8.93", moved)
    shutil.rmtree("uv-cache")
    assert "libtorch_cuda.so needs libcusparse.so.12," in run(*stack.fix, code=1).stderr
    stacks.new_wheels("index")
    stacks.wheel("index", "nvidia-nvjitlink-cu12", "12.8.93", {LINKER: stacks.linker("12.1")})
    shutil.rmtree("uv-cache")
    assert "libcusparse.so.12 needs link_12_8 of libnvJitLink.so.12" in run(*stack.fix, code=1).stderr
    assert stack.tree() == stack.original


def test_what_the_new_releases_need_is_installed_and_what_is_newer_stays(stack):
    stack.pip("uninstall", "nvidia-nvjitlink-cu12")
    newer = {stacks.NVRTC: stacks.shared_object(stacks.NVRTC, stacks.banner("12.9"))}
    stack.pip("install", "--no-deps", stacks.wheel("old", "nvidia-cuda-nvrtc-cu12", "12.9.86", newer))
    before = stack.tree()
    steps = [(step["action"], step["package"]) for step in outcome(*stack.fix)["steps"] if "nvidia" in step["package"]]
    assert steps == [("upgrade", "nvidia-cusparse-cu12"), ("install", "nvidia-nvjitlink-cu12")]
    assert stack.loaded_linker() == 8
    run(*stack.undo)
    assert stack.tree() == before


def test_a_second_fix_for_a_later_card_is_undone_with_the_first(stack):
    run(*stack.fix)
    nvrtc = {stacks.NVRTC: stacks.shared_object(stacks.NVRTC, stacks.banner("12.9"))}
    stacks.wheel("index", "nvidia-cuda-nvrtc-cu12", "12.9.86", nvrtc)
    stacks.wheel("index", "nvidia-nvjitlink-cu12", "12.9.86", {LINKER: stacks.linker("12.1", "12.8", "12.9")})
    run(*stack.fix, "--to", "spark")
    assert [path.name for path in stack.site.glob("*nvrtc*.dist-info")] == ["nvidia_cuda_nvrtc_cu12-12.9.86.dist-info"]
    run(*stack.check, "--to", "spark")
    run(*stack.undo)
    assert stack.tree() == stack.original


def test_refusals_hold_up_nothing_else(stack):
    install(stack.site, {"half/k.fatbin": built(PLAIN + OTHER, "broken_86")}, "half")
    install(stack.site, {"none/k.fatbin": built(PLAIN, "broken_86")}, "none")
    done = outcome(*stack.fix, code=1)
    steps = {step["package"]: step for step in done["steps"]}
    assert [name for name, step in steps.items() if step["status"] != "done"] == ["none"]
    assert steps["half"]["result"] == "1 of 2 kernels; refused: add (UnknownInstruction)"
    assert [each["subject"] for each in done["obstacles"] if each["blocks"]] == ["none", "half"]
    shutil.rmtree(stack.site / "none-1.0.dist-info")
    assert "a trap stands in for 1" in outcome(*stack.check, code=1)["problems"][0]


def test_what_an_installer_has_replaced_since_stays_and_the_rest_goes_back(stack):
    run(*stack.fix)
    later = stacks.wheel("old", "nvidia-nvjitlink-cu12", "12.9.86", {LINKER: stacks.linker("12.1", "12.8", "12.9")})
    stack.pip("install", "--no-deps", later, stacks.wheel("old", "ext", "2.0", {"ext/k.fatbin": fatbin(120)}))
    assert "nvidia-nvjitlink-cu12 was reinstalled" in run(*stack.undo).stderr
    versions = stack.pip("list", "--format=freeze").split()
    assert {"ext==2.0", "nvidia-nvjitlink-cu12==12.9.86", "nvidia-cusparse-cu12==12.1.0.106"} <= set(versions)
    backups = [path.read_bytes() for path in stack.site.glob("nvidia-nvjitlink-cu12.upgraded.relower.old1/*")]
    assert stacks.linker("12.1") in backups
    assert stack.loaded_linker() == 1


def test_an_edited_file_stops_the_undo_of_its_package_only(stack):
    run(*stack.fix)
    (stack.site / SPARSE).unlink()
    save(stack.site / SPARSE, b"edited")
    assert "nvidia-cusparse-cu12: " in run(*stack.undo, code=1).stderr
    assert (stack.site / SPARSE).read_bytes() == b"edited"
    assert {(stack.site / TORCH).read_bytes()} < {content for _, content in stack.original.values()}


def test_uv_run_puts_the_old_packages_back_and_a_fix_mends_that(stack, monkeypatch):
    project = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.8"\n'
    save("pyproject.toml", f'{project}dependencies = ["torch", "nvidia-nvjitlink-cu12==12.1.105"]\n'.encode())
    uv = [os.environ["UV"], "run", "--quiet", "--python", stack.python, "--find-links", "old"]
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "env")

    def linker(*options):
        return int(subprocess.check_output([*uv, *options, "python", "-B", "-c", "import torch"]))

    assert linker() == 1
    assert "uv run --no-sync" in run(*stack.fix).stdout
    assert (linker("--no-sync"), linker()) == (8, 1)
    run(*stack.check, code=1)
    run(*stack.fix)
    assert linker("--no-sync") == 8


def test_an_interruption_among_the_renames_is_told_of_and_seen_by_the_check(stack, monkeypatch):
    finish, calls = Transaction.finish, iter(range(99))

    def interrupted(transaction):
        if next(calls) == 3:
            raise KeyboardInterrupt
        finish(transaction)

    monkeypatch.setattr(Transaction, "finish", interrupted)
    assert "Finish it with: relower fix" in run(*stack.fix, code=130).stderr
    assert "cut short" in outcome(*stack.check, code=1)["problems"][0]
    run(*stack.fix)
    assert stack.loaded_linker() == 8


@pytest.mark.parametrize("step", ["fix", "undo"])
def test_kills(stack, step):
    """`make fix-kills` does more of them, by the clock."""
    relower.port_bytes(fatbin(), "sm_120")
    lines = {"fix": lines_of(stack.fix)}
    fixed = stack.packages()
    lines["undo"] = lines_of(stack.undo)
    last_fifth = lines[step][len(lines[step]) * 4 // 5 :]  # where a fix renames
    for turn, point in enumerate(random.Random(1).sample(lines[step], 3) + random.Random(1).sample(last_fifth, 3)):
        if step == "undo":
            run(*stack.fix)
        assert exit_code(forked(getattr(stack, step), kill_at=point)) == -signal.SIGKILL
        if turn % 2:
            run(*stack.fix)
            assert stack.packages() == fixed
        run(*stack.undo)
        assert stack.tree() == stack.original
