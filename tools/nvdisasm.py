"""Ask nvdisasm what words mean."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.toolchain import BIN

NOP = 0x000FC000000000000000000000007918
_LINE = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", re.MULTILINE)
_BAD_ADDRESS = re.compile(r"at address 0x([0-9a-f]+)")


def run(content: bytes, *options: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.cubin")
        path.write_bytes(content)
        return subprocess.run([BIN / "nvdisasm", *options, path], capture_output=True, text=True)


def texts(words: Sequence[int], sm: int) -> list[str | None]:
    """The text of each word, at the address of its position; None for a word that nvdisasm rejects."""
    sm = max(sm, 89)  # sm_8x is one encoding, and nvdisasm spells all of it out only for its last member
    rejected: set[int] = set()
    while True:
        code = b"".join((NOP if i in rejected else word).to_bytes(16, "little") for i, word in enumerate(words))
        done = run(code, "--binary", f"SM{sm}", "--no-dataflow")
        if not done.returncode:
            break
        # One bad word suppresses the whole listing.
        bad = {int(address, 16) // 16 for address in _BAD_ADDRESS.findall(done.stderr)}
        if bad <= rejected:
            raise RuntimeError(done.stderr)
        rejected |= bad
    found = {int(address, 16) // 16: tidy(text) for address, text in _LINE.findall(done.stdout)}
    return [None if i in rejected else found.get(i) for i in range(len(words))]


def tidy(text: str) -> str:
    return " ".join(text.split()).replace(" ,", ",")
