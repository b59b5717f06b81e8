"""A real wheel: its kernels match NumPy, and their ports match them bit for bit. `make test-gpu` asks a card."""

import zipfile
from functools import cache

import pytest

from relower.arch import ARCHITECTURES, TARGETS
from relower.containers.cubin import read_cubin
from relower.containers.fatbin import CUBIN, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.driver import Gpu
from relower.emulate.sass import Emulator
from relower.errors import Unavailable
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.cpm_cases import CASES
from tests.targets import targets_with
from tools.corpus import wheel


@cache
def cubins():
    """The sm_86 cubin of each kernel."""
    with zipfile.ZipFile(wheel("cpm-kernels")) as archive:
        fatbins = [archive.read(name) for name in archive.namelist() if name.endswith(".fatbin")]
    images = [image for each in fatbins for image in read_fatbin(Span.of(each), 0, Limits()).images]
    blobs = [image.packed().unpack() for image in images if (image.kind, image.sm) == (CUBIN, 86)]
    return {function.name: blob for blob in blobs for function in read_cubin(blob).functions}


@cache
def port(blob, target, safe):
    ported = retarget(blob, target, safe=safe)
    assert not [each for each in ported.outcomes if each.refusal]
    return ported.cubin


def results(device, image, kernel):
    bench = Bench(device, image, kernel)
    CASES[kernel](bench)
    return bench.record


def test_every_kernel_has_a_case():
    assert cubins().keys() == CASES.keys()
    assert len(CASES) == 59


@pytest.mark.parametrize("kernel", CASES)
def test_ports_match_the_original_bit_for_bit(kernel):
    original = cubins()[kernel]
    expected = results(Emulator(patience=10**6), original, kernel)
    for target in targets_with():
        for safe in (False, True):
            emulator = Emulator(target.sm + safe, patience=10**6)
            assert results(emulator, port(original, target, safe), kernel) == expected, (target.name, safe)


@pytest.fixture(scope="module")
def gpu():
    try:
        card = Gpu()
    except Unavailable as error:
        pytest.skip(str(error))
    if card.card.sm not in [target.sm for target in TARGETS]:
        pytest.skip(f"relower does not port to sm_{card.card.sm}")
    return card


@pytest.mark.gpu
@pytest.mark.parametrize("safe", [True, False], ids=["safe", "default"])
@pytest.mark.parametrize("kernel", CASES)
def test_ports_match_numpy_on_the_gpu(gpu, kernel, safe):
    results(gpu, port(cubins()[kernel], ARCHITECTURES[gpu.card.sm], safe), kernel)
