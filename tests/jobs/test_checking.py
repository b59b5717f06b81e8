"""`relower check`, and the checks inside a port."""

import json
from dataclasses import replace

import pytest

import relower
from relower.arch import SM120
from relower.arch.isa import ISA_12X
from relower.containers.cubin import read_cubin
from relower.retarget import Draft, drafts, retarget
from relower.sass.codec import decode, encode
from relower.sass.columns import OFFSET, WAITS
from tests.jobs.commands import errors, in_empty_folder, port, run, save  # noqa: F401
from tools import corpus, toolchain


def original(name="basic"):
    return toolchain.cubin(toolchain.kernel_source(name), 86)


def spoiled(blob, column):
    """The first function loses its waits, or loads its stack pointer from elsewhere."""
    code = read_cubin(blob).functions[0].code
    rows = decode(code, ISA_12X)
    rows[: 1 if column == OFFSET else None, column] = 0
    return blob.replace(code, encode(rows)[0].tobytes())


def test_a_ported_wheel_passes_with_and_without_its_original():
    wheel = corpus.wheel("cpm-kernels")
    (ported,) = relower.port(wheel, to=120).outputs
    assert run("check", ported).stdout.endswith("for hazards: 59 passed.\n")
    report = json.loads(run("check", wheel, ported, "--json").stdout)
    assert report["totals"] == {"functions": 59, "passed": 59, "failed": 0, "not-checkable": 0, "trap": 0}
    assert {(each["source"], each["architecture"]) for each in report["functions"]} == {("sm_86", "sm_120")}


def test_native_code_is_checked_for_hazards():
    assert "passed" in run("check", save("k.cubin", original())).stdout


def test_a_hazard_names_its_kernel_and_instruction():
    blob = spoiled(retarget(original(), SM120).cubin, WAITS)
    printed = run("check", save("k.cubin", blob), code=1).stdout
    assert f"k.cubin, sm_120: {read_cubin(blob).functions[0].name}\n  ResultNotAwaited: `" in printed
    assert "1 failed" in printed


def test_only_the_original_shows_a_wrong_constant():
    path = save("k.cubin", spoiled(retarget(original(), SM120).cubin, OFFSET))
    run("check", path)
    report = json.loads(run("check", save("old.cubin", original()), path, "--json", code=1).stdout)
    assert [each["check"] for each in report["functions"][0]["findings"]] == ["equivalence"]


def test_the_wrong_original_fails():
    path = save("k.cubin", retarget(original(), SM120).cubin)
    assert (
        "has no cubin with these functions" in run("check", save("old.cubin", original("shared")), path, code=1).stdout
    )


def test_unknown_instructions_are_not_passed():
    assert (
        "could not be checked"
        in run("check", save("k.cubin", toolchain.cubin(toolchain.kernel_source("async"), 90)), code=1).stdout
    )


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["missing"], 2, "missing: no such file"),
        (["text"], 2, "text: not a cubin"),
        (["cut"], 2, "cut: truncated"),
        (["new", "old"], 2, "new: it has no code that can be ported"),
        (["old", "old"], 1, "old: it has no code for any of sm_120"),
        (["old", "new", "new"], 2, "give one file"),
    ],
)
def test_bad_input(words, code, cause):
    files = {"old": original(), "new": retarget(original(), SM120).cubin, "text": b"text", "cut": original()[:900]}
    for name, content in files.items():
        save(name, content)
    (line,) = errors(run("check", *words, code=code))
    assert cause in line


@pytest.fixture
def spoil(monkeypatch):
    """Makes the first kernel's port faulty in these modes."""

    def arrange(column, modes):
        def faulty(draft, refusing=()):
            ported, first = write(draft, refusing), draft.source.functions[0].name
            is_safe = draft.results[0].code == drafts(draft.source, [SM120], safe=True)[0].results[0].code
            is_spoilt = first not in refusing and ("safe" if is_safe else "tuned") in modes
            return replace(ported, cubin=spoiled(ported.cubin, column)) if is_spoilt else ported

        write = Draft.write
        monkeypatch.setattr(Draft, "write", faulty)

    return arrange


def test_a_kernel_that_fails_a_check_gets_the_safe_lowering(spoil):
    spoil(OFFSET, ["tuned"])
    assert "1 with the safe lowering" in run("port", save("k.cubin", original()), "--to", "sm_120").stdout
    output, report, _ = port(original())
    first, *others = report["kernels"]
    assert (first["status"], first["retried"].partition(":")[0]) == ("ported", "NotEquivalent")
    assert {each["retried"] for each in others} == {None}
    safe, tuned = (drafts(read_cubin(original()), [SM120], safe=each)[0].results for each in (True, False))
    assert [each.code for each in read_cubin(output).functions] == [each.code for each in safe[:1] + tuned[1:]]
    assert "This is the safe lowering" in run("explain", "k.cubin", first["name"], "--to", "sm_120").stdout


@pytest.mark.parametrize("column", [WAITS, OFFSET])
def test_a_port_refuses_what_fails_a_check(spoil, column):
    spoil(column, ["tuned", "safe"])
    name = read_cubin(original()).functions[0].name
    explained = run("explain", save("k.cubin", original()), name, "--to", "sm_120", code=1).stdout
    assert "Refused, NotEquivalent: its port failed a check" in explained
    run("port", save("k.cubin", original()), "--to", "sm_120", code=1)
    output, report, _ = port(original(), "--partial")
    first, *others = report["kernels"]
    assert (first["status"], first["reason"]) == ("refused", "NotEquivalent")
    assert {each["status"] for each in others} == {"ported"}
    assert "1 refused by the port" in run("check", "k.cubin", save("out.cubin", output)).stdout
