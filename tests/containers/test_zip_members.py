import io
import random
import zipfile

import pytest
from isal import isal_zlib

from relower.containers.span import CHUNK
from relower.containers.zip_members import add_member


def packed(contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, chunks in enumerate(contents):
            add_member(archive, zipfile.ZipInfo(str(name)), chunks, sum(map(len, chunks)))
    return file.getvalue()


@pytest.mark.parametrize("full_blocks", [0, 1, 9])
def test_zipfile_unpacks_a_last_block_of_any_length(full_blocks):
    contents = [[b"ab" * (CHUNK // 2)] * full_blocks + [(b"abc" * 9)[:length]] for length in range(20)]
    with zipfile.ZipFile(io.BytesIO(packed(contents))) as archive:
        assert [archive.read(name) for name in archive.namelist()] == list(map(b"".join, contents))


def test_the_packed_bytes_are_the_same_wherever_the_compressor_lies():
    """ISA-L alone packs one in 5,000 of these differently: their first bytes come again."""
    noise = random.Random(0).randbytes
    contents = [[(start := noise(12)) + noise(9) + start[2:] + noise(9) + start + noise(40)] for _ in range(1000)]
    first, in_the_way = packed(contents), []
    for _ in range(64):
        in_the_way += [isal_zlib.compressobj(1), bytearray(70_000)]
        assert packed(contents) == first
