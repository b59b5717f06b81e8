import pefile
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relower.containers.binary import read_binary
from relower.containers.limits import Limits
from relower.containers.span import Span, zeros
from relower.errors import Refused
from tests.containers import judges, samples
from tests.containers.test_host_elf import adding, filler, replaced


def test_each_wrapper_points_at_its_grown_fatbin():
    original = samples.dll(samples.fatbin(86), samples.fatbin(75, 80))
    twice = replaced(replaced(original, adding(120)), adding(90))
    judges.assert_grown(judges.wrapped_in_dll(original), judges.wrapped_in_dll(twice), [120, 90])
    pe = pefile.PE(data=twice)
    assert [
        warning for warning in pe.get_warnings() if "section" in warning.lower() and "EntryPoint" not in warning
    ] == []
    assert len(pe.sections) == 3
    assert (pe.sections[-1].IMAGE_SCN_MEM_READ, pe.sections[-1].IMAGE_SCN_MEM_WRITE) == (True, False)
    assert pe.OPTIONAL_HEADER.CheckSum == 0


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 3000), st.none() | st.integers(1, 3000)), min_size=1, max_size=4),
    st.sampled_from([b"", b"a certificate..."]),
)
def test_any_fatbins_may_grow_shrink_or_stay_under_a_true_checksum(sizes, certificate):
    old = [filler(size, n + 1) for n, (size, _) in enumerate(sizes)]
    new = [size and filler(size, n + 1) for n, (_, size) in enumerate(sizes)]
    blob = replaced(samples.dll(*old, checksum=1, certificate=certificate), lambda fatbin: new[fatbin[80] - 1])
    assert judges.wrapped_in_dll(blob) == [each or before for each, before in zip(new, old, strict=True)]
    pe = pefile.PE(data=blob, fast_load=True)
    assert pe.verify_checksum()
    assert pe.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0
    assert b"certificate" not in blob


def test_a_full_header_is_an_obstacle():
    assert "no room" in read_binary(Span.of(samples.dll(headers_size=0x1B0)), Limits()).host.obstacle.detail


def test_an_image_cannot_reach_two_gibibytes():
    binary = read_binary(Span.of(samples.dll()), Limits())
    with pytest.raises(Refused, match="2 GiB"):
        binary.with_fatbins({binary.fatbins[0].offset: [zeros((1 << 31) - 4096)]})
