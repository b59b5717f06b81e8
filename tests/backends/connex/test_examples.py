import os
import shutil
import subprocess

import numpy as np
import pytest

from examples.connex.run import NAMES, TYPES, arguments, clang_command
from relower.connex.machine import Edition
from tests.backends.connex.judges import check, on_connex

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


@pytest.mark.parametrize(("name", "element"), CASES)
def test_examples_equal_llvm_on_the_published_machine(name, element):
    check(example_ir(name, element, 32), arguments(name, element, 69), edition=Edition.PUBLISHED)


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_intrinsics_and_vector_arguments_from_c(target):
    source = """
        typedef short vector __attribute__((vector_size(64)));
        void repeat(long) __asm__("llvm.connex.repeat.x.times"), end(void) __asm__("llvm.connex.end.repeat");
        void send(vector) __asm__("llvm.connex.reduce.v32i16");
        void k(vector *a, vector step, long n) { repeat(n); *a += step; send(*a); end(); }"""
    command = [CLANG, f"--target={target}-linux-gnu", "-O2", "-S", "-emit-llvm", "-xc", "-", "-o", "-"]
    text = subprocess.run(command, input=source, check=True, capture_output=True, text=True).stdout
    run = on_connex(text, [np.zeros(32, np.int16), np.full(32, 2, np.int16), 3])
    assert run.results["reductions"].tolist() == [64, 128, 192]
