import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relower.containers.cubin import attributes
from relower.errors import BadInput

NAMES = st.integers(0, 5)
RECORDS = st.lists(
    st.tuples(NAMES, st.sampled_from([1, 2, 3]), st.binary(min_size=2, max_size=2))
    | st.tuples(NAMES, st.just(4), st.binary(max_size=300))
)


def section(records):
    heads = (bytes([form, name]) + struct.pack("<H", len(value)) * (form == 4) for name, form, value in records)
    return b"".join(head + value for head, (*_, value) in zip(heads, records, strict=True))


@given(RECORDS, st.frozensets(NAMES))
def test_the_columns_give_back_the_records(records, wanted):
    parsed, chosen = attributes.parse(section(records)), [each for each in records if each[0] in wanted]
    assert list(parsed) == records
    assert parsed.among(wanted) == [(name, value) for name, _, value in chosen]
    assert parsed.only(wanted) == section(chosen)


@given(RECORDS, RECORDS)
def test_an_unknown_format_is_found_anywhere(before, after):
    with pytest.raises(BadInput, match="format 9"):
        attributes.parse(section([*before, (1, 9, bytes(2)), *after]))


@given(RECORDS, st.integers(1, 11))
def test_a_cut_record_is_bad_input(records, missing):
    with pytest.raises(BadInput, match="past the end"):
        attributes.parse(section([*records, (1, 4, bytes(8))])[:-missing])
