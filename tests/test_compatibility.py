"""What has been released keeps working. `released/surface.txt` only ever grows: `--bless` adds what is new."""

import dataclasses
import enum
import inspect
import json
import shutil
from importlib import import_module
from pathlib import Path

import typer

from relower.check import Fault
from relower.cli import app
from relower.cli.exits import ExitCode
from relower.jobs.diagnosis.verdicts import Finding
from relower.jobs.porting.report import FileResult, KernelResult
from tests.containers import judges, samples
from tests.jobs.commands import environment, in_empty_folder, install, run, save  # noqa: F401

RELEASED = Path(__file__).parent / "released"
PUBLIC_MODULES = ("relower", "relower.ir", "relower.connex")
RESULT_TYPES = (KernelResult, FileResult, Finding)  # reached through a Report or a Diagnosis


def signature(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}: {'keyword' if each.kind is each.KEYWORD_ONLY else f'argument {place}'} {each.name}{default}"
    required = [each.name for each in inspect.signature(function).parameters.values() if each.default is each.empty]
    yield f"{name}: requires {', '.join(required) or 'nothing'}"


def members(name, kind):
    yield name
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name}" + f" = {each.value}" * issubclass(kind, str) for each in kind)
        return
    if issubclass(kind, Exception):
        yield from (f"{name}: is a {base.__name__}" for base in kind.__mro__[1:-2])
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    yield from (f"{name}.{each.name}" for each in fields if not each.name.startswith("_"))
    for base in (each for each in kind.__mro__ if each.__module__.startswith("relower")):
        for member, value in vars(base).items():
            if not member.startswith("_"):
                yield from signature(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]


def python_surface():
    for module in map(import_module, PUBLIC_MODULES):
        for each in module.__all__:
            name, value = f"{module.__name__}.{each}", getattr(module, each)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield from signature(name, value) if inspect.isfunction(value) else [name]
    for kind in RESULT_TYPES:
        yield from members(kind.__name__, kind)


def command_surface():
    for name, command in typer.main.get_command(app).commands.items():
        for each in command.params:
            if each.param_type_name == "option":
                for takes in [""] if each.is_flag else [" VALUE", " VALUE..."][: 1 + each.multiple]:
                    yield from (f"$ relower {name} {flag}{takes}{', required' * each.required}" for flag in each.opts)
    yield from (f"exit code {each.value}: {each.name}" for each in ExitCode)


def keys(name, value):
    """Each path into a JSON value, with the types found there."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from keys(f"{name}.{key}", each)
    elif isinstance(value, list) and value:
        for each in value:
            yield from keys(f"{name}[]", each)
    else:
        yield f"{name}: {type(value).__name__}"


def report_with_every_part():
    """A port with a refused kernel, and an input that is bad."""
    fatbin = samples.fatbin(samples.entry(samples.with_unknown_instruction(samples.cubin()), 86))
    samples.wheel(Path(), {"demo/k.so": samples.linked_against("libcublas.so.11", fatbin)})
    save("cut.fatbin", samples.fatbin()[:100])
    inputs = ("demo-1.0-py3-none-any.whl", "cut.fatbin")
    run("port", *inputs, "--to", "sm_120", "--partial", "--report", "report.json", code=2)
    return json.loads(Path("report.json").read_text())


def json_surface():
    yield from keys("port report", report_with_every_part())
    yield from keys("doctor", json.loads(run("doctor", "demo-1.0-py3-none-any.whl", "--to", "120", "--json").stdout))
    install(environment("env")[1], {"demo/k.fatbin": samples.fatbin(), "demo/libcudnn.so.8": samples.library()})
    yield from keys("fix", json.loads(run("fix", "--python", "env", "--to", "120", "--yes", "--json").stdout))
    faulty = save("k.cubin", samples.with_unknown_instruction(samples.cubin()))
    yield from keys("check", json.loads(run("check", faulty, "--json", code=1).stdout))
    yield from (f"check finding: {each.name}" for each in Fault)
    run("selftest", "--emulate", "sm_90", "--case", "bare-cubin", "--report", "selftest.json")
    yield from keys("selftest report", json.loads(Path("selftest.json").read_text()))


def test_the_released_surface_is_whole_and_all_of_it_is_on_record(bless):
    released = set((RELEASED / "surface.txt").read_text().splitlines())
    current = {*python_surface(), *command_surface(), *json_surface()}
    assert sorted(released - current) == []
    if bless:
        (RELEASED / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(current)))
    else:
        assert sorted(current - released) == [], "this would be released for good; if that is meant, use --bless"


def test_a_report_says_all_that_one_of_format_1_did():
    released, report = json.loads((RELEASED / "report-1.json").read_text()), report_with_every_part()
    assert set(keys("", released)) <= set(keys("", report))
    for key in ("format", "targets", "outputs", "totals", "nvidia_libraries"):
        assert report[key] == released[key]
    for part, facts in {
        "kernels": ("input", "file", "name", "demangled", "source", "target", "status", "reason", "stub"),
        "files": ("input", "file", "target", "status", "source", "reason"),
        "errors": ("input", "reason"),
    }.items():
        then, now = ([[row[fact] for fact in facts] for row in each[part]] for each in (released, report))
        assert now == then != []


def test_an_undo_record_of_format_1_restores_its_package():
    """The fixture is a site-packages as an in-place port left it, with text in the place of GPU code."""
    python, site = environment("env")
    shutil.copytree(RELEASED / "undo-1", site, dirs_exist_ok=True)
    assert "Restored 2 files" in run("undo", "demo", "--python", python).stdout
    assert (site / "demo/k.so").read_bytes() == b"original\n"
    assert (site / "demo/linked.so").readlink() == Path("cached.so")
    files = {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*") if path.is_file()}
    judges.assert_true_record(files, "demo-1.0.dist-info/RECORD")
    assert not (site / "demo-1.0.relower").exists()
