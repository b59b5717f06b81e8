"""Adding, replacing and removing files as one change that can be undone."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest

from relower.errors import Refused
from relower.jobs.environment.finders import packages_in
from relower.jobs.environment.transaction import Transaction
from relower.jobs.environment.upkeep import transaction_of
from tests.containers import judges
from tests.containers.samples import record_hash
from tests.jobs.commands import in_empty_folder, install, save  # noqa: F401
from tools.fuzz_records import ATTEMPTS

SITE = Path("site")


@pytest.fixture
def original():
    install(SITE, {"demo/old.so": b"old", "demo/kept.so": b"kept", "demo/changed.so": b"before"})
    (SITE / "demo/old.so").chmod(0o751)
    return judges.tree(SITE)


def opened():
    (package,) = packages_in(SITE)
    return transaction_of(package)


def change(transaction):
    transaction.add("demo/new/deep/k.so", [b"ne", b"w"])
    transaction.replace("demo/changed.so", [b"after"])
    transaction.remove("demo/old.so")
    transaction.commit()


def test_all_three_keep_the_record_true_and_are_undone(original):
    change(opened())
    files = {name: content for name, (_, content) in judges.tree(SITE).items() if content is not None}
    own = {name: content for name, content in files.items() if name.startswith("demo/")}
    assert own == {"demo/new/deep/k.so": b"new", "demo/changed.so": b"after", "demo/kept.so": b"kept"}
    judges.assert_true_record(files, "demo-1.0.dist-info/RECORD")
    assert len(opened().undo()) == 3
    assert judges.tree(SITE) == original


@pytest.mark.parametrize("steps", range(6))
def test_a_failure_at_any_rename_can_be_undone(original, monkeypatch, steps):
    def failing(source, target, real=os.replace):
        if not (allowed and allowed.pop()):
            raise OSError("no more")
        real(source, target)

    allowed = [True] * steps
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        if steps < 5:  # the journal twice, two files, and RECORD
            with pytest.raises(OSError, match="no more"):
                change(opened())
        else:
            change(opened())
    opened().undo()
    assert judges.tree(SITE) == original


def test_a_journal_of_the_environment_outlives_a_package_and_its_links(original):
    (SITE / "demo/link.so").symlink_to("old.so")
    before = judges.tree(SITE)
    transaction = Transaction(SITE, SITE / ".relower")
    for name in (name for name, (_, content) in before.items() if content is not None):
        transaction.remove(name)
    transaction.commit()
    assert list(packages_in(SITE)) == []
    Transaction(SITE, SITE / ".relower").undo()
    assert judges.tree(SITE) == before


@pytest.mark.parametrize("name", ["demo/old.so", "demo/new/deep/k.so"])
def test_a_file_that_came_back_or_was_edited_stops_the_undo(original, name):
    change(opened())
    save(SITE / name, b"someone's work")
    before = judges.tree(SITE)
    with pytest.raises(Refused, match="has changed since"):
        opened().undo()
    assert judges.tree(SITE) == before


@pytest.mark.parametrize("claim", [{"original": "missing"}, {"link": "kept.so"}, {"original": record_hash(b"after")}])
def test_a_journal_that_is_wrong_about_a_backup_deletes_no_original(original, claim):
    change(opened())
    stored = json.loads((journal := SITE / "demo-1.0.relower/undo.json").read_text())
    stored["files"]["demo/changed.so"] |= claim
    journal.write_text(json.dumps(stored))
    with suppress(Refused):
        opened().undo()
    assert b"before" in [content for _, content in judges.tree(SITE).values()]


@pytest.mark.parametrize(("kind", "attempt"), ATTEMPTS.items())
def test_mutated_records_are_used_or_rejected(kind, attempt):
    assert {attempt(number, Path.cwd()) for number in range(400)} == {True, kind == "PTX"}


@pytest.mark.parametrize("number", [22124, 29493])
def test_ptx_that_repeats_itself_is_read_to_its_end(number):
    """These took minutes, when each kernel's search ran on through those that follow it."""
    assert ATTEMPTS["PTX"](number, None)


def test_adding_what_exists_or_changing_what_does_not(original):
    with pytest.raises(FileExistsError):
        opened().add("demo/kept.so", [b""])
    with pytest.raises(FileNotFoundError):
        opened().replace("demo/none.so", [b""])
    with pytest.raises(FileNotFoundError):
        opened().remove("demo/none.so")
