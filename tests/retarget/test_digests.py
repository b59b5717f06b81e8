"""The ported bytes of the test kernels change only on purpose. `pytest --bless` records them anew."""

from pathlib import Path

from tools import native_code
from tools.digests import digests
from tools.toolchain import KERNELS

RECORD = Path(__file__).with_name("digests.txt")


def test_the_ported_bytes_are_as_recorded(bless):
    names = sorted(path.stem for path in KERNELS.glob("*.cu"))
    builds = zip(names, native_code.kernels(86), native_code.kernels(80), strict=True)
    actual = [line for name, *cubins in builds for line in digests(name, cubins)]
    if bless:
        RECORD.write_text("".join(f"{line}\n" for line in actual))
    assert actual == RECORD.read_text().splitlines()
