import re
import subprocess
from pathlib import Path

import pytest

import relower
from tests.containers import samples
from tests.jobs.commands import in_empty_folder, run, save  # noqa: F401
from tools import toolchain


def mnemonics(lines):
    return [re.search(r"(?<![\w@!])[A-Z][A-Z0-9]{2,}(?=[ .;]|$)", line)[0] for line in lines]


def disassembled(blob, name):
    text = subprocess.check_output([toolchain.BIN / "nvdisasm", "-c", save("judged.cubin", blob)], text=True)
    body = text.partition(f"\n.text.{name}:")[2].partition("//---")[0]
    return [each for each in mnemonics(re.findall(r"/\*[0-9a-f]{4}\*/(.*)", body)) if each != "NOP"]


@pytest.mark.parametrize("part", ["scale", "float*, int", "_Z5sc"])
def test_both_sides_are_the_real_code(part):
    wheel = samples.wheel(Path(), {"k.so": samples.library()})
    title, where, _, *lines = run("explain", wheel, part, "--to", "sm_120").stdout.splitlines()
    assert (title, where) == ("scale(float*, int)", "in k.so, from sm_86 to sm_120")
    left, right = ([line[7:].partition(" # ")[0].split(" | ")[side].strip() for line in lines] for side in (0, 1))
    for shown, blob in ((left, samples.cubin()), (right, relower.port_bytes(samples.cubin(), "sm_120"))):
        assert [each for each in mnemonics(filter(None, shown)) if each != "NOP"] == disassembled(blob, "_Z5scalePfi")
    assert all(" # " in line for line in lines if "c[0x0]" in line.partition(" | ")[0])


def test_a_refused_kernel_shows_its_code_and_the_reason():
    printed = run("explain", save("k", samples.with_unknown_instruction(samples.cubin())), "add", "--to", "90", code=1)
    assert "STG" in printed.stdout
    assert "Refused, UnknownInstruction" in printed.stdout.splitlines()[-1]


@pytest.mark.parametrize(("part", "cause"), [("a", "part of 2 names"), ("mul", "part of no kernel's name")])
def test_a_name_that_fits_several_kernels_or_none(part, cause):
    error = run("explain", save("k", samples.fatbin()), part, "--to", "120", code=2).stderr
    assert cause in error
    assert "scale(float*, int)" in error
