import shutil

import pytest

from benchmarks.connex import OPERATIONS, executed, matmul_row
from tests.backends.connex.test_examples import CLANG

LIMITS = {"add i32": 2, "sub i32": 2, "mul i32": 9, "sdiv i16": 200}
LIMITS |= {"add f16": 140, "sub f16": 140, "mul f16": 125, "div f16": 200, "lt f16": 20}


@pytest.mark.parametrize("name", OPERATIONS)
def test_executed_instructions(name):
    assert 2 <= executed(name) <= LIMITS.get(name, OPERATIONS[name][0] - 1)


@pytest.mark.skipif(not shutil.which(CLANG), reason="needs clang")
def test_the_inner_loop_of_the_matrix_multiply():
    assert 5 <= matmul_row() <= 7
