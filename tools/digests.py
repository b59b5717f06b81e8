"""Digests of ported cubins, to show that a change leaves every byte as it was.

    python -m tools.digests [WHEEL...]

A WHEEL is a name in tests/corpus.json; the default is the whole corpus. Run it before and after, and compare.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator

from relower.arch import TARGETS
from relower.containers.cubin import read_cubin
from relower.errors import Refused
from relower.retarget.pipeline import drafts
from tools import corpus, coverage


def digests(name: str, cubins: Iterable[bytes]) -> Iterator[str]:
    """A line for each target, with the tuned and the safe port."""
    hashes = {(target, safe): hashlib.sha256() for target in TARGETS for safe in (False, True)}
    for cubin in cubins:
        for safe in (False, True):
            try:
                written = [draft.write().cubin for draft in drafts(read_cubin(cubin), TARGETS, safe=safe)]
            except Refused as refusal:
                written = [str(refusal).encode()] * len(TARGETS)
            for target, content in zip(TARGETS, written, strict=True):
                hashes[target, safe].update(content)
    for target in TARGETS:
        yield " ".join([name, target.name, *(hashes[target, safe].hexdigest()[:16] for safe in (False, True))])


if __name__ == "__main__":
    for wheel in sys.argv[1:] or corpus.WHEELS:
        packed = coverage.read_sources(corpus.wheel(wheel)).cubins
        print(*digests(wheel, (each.unpack() for each, _ in packed)), sep="\n", flush=True)
