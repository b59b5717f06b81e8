import os
import shutil
import subprocess

import pytest

from examples.connex.run import NAMES, TYPES, arguments, clang_command
from tests.backends.connex.judges import check

CLANG = os.environ.get("CLANG", "clang")
CASES = [(name, element) for name in NAMES for element in TYPES if (name, element) != ("popcount", "HALF")]
pytestmark = pytest.mark.skipif(not shutil.which(CLANG), reason="needs clang")


def example_ir(name, element, width):
    return subprocess.run(
        clang_command(name, element, width, "-", CLANG), check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize(("name", "element"), CASES)
@pytest.mark.parametrize("lanes", [32, 128, 1024])
def test_examples_equal_llvm(name, element, lanes):
    run = check(example_ir(name, element, lanes), arguments(name, element, 2 * lanes + 5), [lanes])
    assert run.cycles > 10
