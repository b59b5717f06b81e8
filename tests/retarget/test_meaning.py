"""nvdisasm's text of each port means what its text of the source did. `make agreement` does whole wheels."""

import pytest

from relower.arch import SM90, SM120, SM121
from relower.retarget import retarget
from tests.targets import sampled
from tools import agreement, meaning, native_code


def _compare(cubins, target, **options):
    comparison = meaning.compare([(cubin, retarget(cubin, target, **options)) for cubin in cubins])
    assert comparison.differences == []
    assert comparison.same > 100 * comparison.sequences
    return comparison


@pytest.mark.parametrize("target", [SM90, SM120, *sampled()], ids=lambda target: target.name)
def test_kernels(target):
    assert _compare(native_code.kernels(86), target).same > 5000


@pytest.mark.parametrize("target", [SM90, SM120, SM121], ids=lambda target: target.name)
def test_cpm_kernels(target):
    assert _compare(agreement.sources("cpm-kernels"), target).same == 11744


@pytest.mark.parametrize("target", [SM90, SM120], ids=lambda target: target.name)
def test_part_of_faiss(target):
    cubins = [cubin for cubin in agreement.sources("faiss-gpu-cu11") if len(cubin) < 200_000][::6]
    assert _compare(cubins, target).same > 20_000


def test_a_changed_operand_is_noticed():
    source = native_code.kernels(86)[2]
    ported = retarget(source, SM120)
    code = meaning.read_cubin(ported.cubin).functions[0].code
    first = int(ported.outcomes[0].counterparts[0])
    broken = ported.cubin.replace(code, code[: first + 2] + b"\x07" + code[first + 3 :])
    assert len(meaning.compare([(source, type(ported)(broken, ported.outcomes))]).differences) == 1
