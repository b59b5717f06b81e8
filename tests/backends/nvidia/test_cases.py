"""Each file holds IR and, as comments, what the named passes make of it. `--bless` rewrites that."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from relower.arch import SM120
from relower.backends.nvidia.compiler import NVIDIA, compile_kernel
from relower.ir import read_llvm

MARK = "; expected:\n"


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("cases").glob("*.ll")), ids=lambda path: path.stem)
def test_case(path, bless):
    source, expected = path.read_text().split(MARK)
    passes = re.search("; after: (.*)", source)[1].split()
    target = replace(NVIDIA, **dict.fromkeys(re.findall("; without: (.*)", source), False))
    shown = []

    def watch(name, text):
        if name in passes:  # the stalls are the scheduler's, which has its own cases
            shown.extend(re.sub(r"^\[.*?\] ", "", line) for line in text().splitlines())

    compile_kernel(read_llvm(path).functions[0], SM120, watch, target)
    actual = "".join(f"; {line}\n" for line in shown)
    if bless:
        path.write_text(source + MARK + actual)
    else:
        assert actual == expected
