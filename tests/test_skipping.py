"""`--may-skip`, by which .ci/run and `make test-gpu` fail where tests skip."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
def test_passes(): pass
def test_skips(): pytest.skip("no compiler")
@pytest.mark.skipif(True, reason="no linker")
def test_is_marked(): pass
@pytest.mark.xfail
def test_is_excused(): assert False
@pytest.mark.gpu
def test_on_a_card(): pytest.skip("no card")
"""


@pytest.mark.parametrize(("allowed", "faults"), [("any", 0), ("gpu", 4), ("none", 5)])
def test_a_forbidden_skip_fails_the_run(tmp_path, allowed, faults):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", f"--may-skip={allowed}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    counts = re.findall(r"(\d+) (?:failed|error)", done.stdout.splitlines()[-1])
    assert (sum(map(int, counts)), done.returncode) == (faults, int(faults > 0)), done.stdout
