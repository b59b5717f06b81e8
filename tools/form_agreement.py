"""Hold the printer against nvdisasm on every distinct form of the whole corpus, as shipped and as ported.

python -m tools.form_agreement
"""

import sys
from collections import defaultdict

import numpy as np

from relower.arch import ARCHITECTURES, TARGETS
from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from relower.sass.codec import decode
from relower.sass.columns import FORM, REUSE
from tools import agreement, corpus, coverage

_PER_FORM = 8  # words with other operands, each from another cubin

Samples = dict[tuple[int, int], set[bytes]]  # by form and reuse flags


def _collect(image: bytes, samples: dict[int, Samples]) -> None:
    cubin = read_cubin(image)
    code = b"".join(function.code for function in cubin.functions)
    rows = decode(code, ARCHITECTURES[cubin.sm].isa)
    for at in np.unique(rows[:, FORM] * 16 + rows[:, REUSE], return_index=True)[1].tolist():
        words = samples[cubin.sm].setdefault((rows.item(at, FORM), rows.item(at, REUSE)), set())
        if len(words) < _PER_FORM:
            words.add(code[16 * at : 16 * at + 16])


def main() -> int:
    samples: dict[int, Samples] = defaultdict(dict)
    for wheel in corpus.WHEELS:
        for packed, _ in coverage.read_sources(corpus.wheel(wheel)).cubins:
            source = packed.unpack()
            for image in (source, *(retarget(source, target).cubin for target in TARGETS)):
                _collect(image, samples)
    failures = 0
    for sm, found in sorted(samples.items()):
        words = np.frombuffer(b"".join(sorted(set[bytes]().union(*found.values()))), "<u8").reshape(-1, 2)
        faults, forms = agreement.misprints(words, sm), {form for form, _ in found}
        print(
            f"sm_{sm}: {len(forms):,} forms in {len(words):,} words; {len(faults)} disagree", *faults[:9], sep="\n    "
        )
        failures += len(faults)
    return failures


if __name__ == "__main__":
    sys.exit(bool(main()))
