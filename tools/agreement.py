"""Hold the form table and the port against nvdisasm, on every word of whole wheels.

python -m tools.agreement cpm-kernels faiss-gpu-cu11
"""

import re
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from relower.arch import ARCHITECTURES, SM90, SM120, SM121
from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from relower.sass.codec import decode
from relower.sass.columns import FORM, REUSE, Words
from relower.sass.text import show
from tools import corpus, life_ranges, meaning, native_code, nvdisasm

_UNREADABLE = re.compile(r"INVALID|\?\?\?")
_BATCH_BYTES = 8 << 20
_SCHEDULING = np.uint64((1 << 17) - 1 << 41)  # stalls and scoreboards are in no text


def sources(wheel: str) -> list[bytes]:
    cubins = native_code.images(wheel, int(corpus.WHEELS[wheel]["source_arch"].removeprefix("sm_")))
    return [cubin for cubin in cubins if cubin[16] == 2]  # linked ones


def distinct_words(cubins: Iterable[bytes]) -> Words:
    code = b"".join(function.code for cubin in cubins for function in read_cubin(cubin).functions)
    return without_repeats(np.frombuffer(code, "<u8").reshape(-1, 2))


def without_repeats(words: Words) -> Words:
    keys = np.stack([words[:, 0], words[:, 1] & ~_SCHEDULING], axis=1)
    return words[np.unique(keys.view("V16"), return_index=True)[1]]


def sample(words: Words, sm: int, count: int) -> Words:
    """A word of each form with each set of reuse flags, and `count` others."""
    words = words[np.random.default_rng(0).permutation(len(words))]
    rows = decode(words.tobytes(), ARCHITECTURES[sm].isa)
    return words[
        np.union1d(
            np.unique(rows[:, FORM] * 16 + rows[:, REUSE], return_index=True)[1], np.arange(min(count, len(words)))
        )
    ]


def misprints(words: Words, sm: int) -> list[str]:
    found = []
    for start in range(0, len(words), _BATCH_BYTES // 16):
        code = words[start : start + _BATCH_BYTES // 16].tobytes()
        ours = (show(row, 16 * at) for at, row in enumerate(decode(code, ARCHITECTURES[sm].isa).tolist()))
        theirs = nvdisasm.texts(meaning.words_of(code), sm)
        found += [f"{mine} is {text}" for mine, text in zip(ours, theirs, strict=True) if mine != text]
    return found


def _batches(cubins: list[bytes]) -> Iterator[list[bytes]]:
    ends = np.cumsum([len(cubin) for cubin in cubins]) // _BATCH_BYTES
    for batch in np.unique(ends):
        yield [cubin for cubin, end in zip(cubins, ends, strict=True) if end == batch]


def _one_cubin_for_each_form(cubins: list[bytes]) -> Iterator[bytes]:
    seen: set[int] = set()
    for cubin in sorted(cubins, key=len):
        read = read_cubin(cubin)
        forms = set(
            decode(b"".join(each.code for each in read.functions), ARCHITECTURES[read.sm].isa)[:, FORM].tolist()
        )
        if forms - seen:
            yield cubin
        seen |= forms


def _findings(wheel: str) -> Iterator[tuple[str, list[str]]]:
    cubins = sources(wheel)
    words = distinct_words(cubins)
    yield f"source: {len(words):,} distinct words printed", misprints(words, read_cubin(cubins[0]).sm)
    for target in (SM120, SM121, SM90):  # `word_agreement` does the others
        ports = {cubin: retarget(cubin, target) for cubin in cubins}
        outputs = [ported.cubin for ported in ports.values()]
        words = distinct_words(outputs)
        yield f"{target.name}: {len(words):,} distinct words printed", misprints(words, target.sm)
        runs = (nvdisasm.run(output, "--print-code", "--no-dataflow") for output in outputs)
        yield (
            f"{target.name}: {len(outputs)} cubins read",
            [done.stderr or "INVALID or ???" for done in runs if done.returncode or _UNREADABLE.search(done.stdout)],
        )
        results = [meaning.compare([(cubin, ports[cubin]) for cubin in batch]) for batch in _batches(cubins)]
        same, sequences = (sum(result[part] for result in results) for part in (0, 1))
        yield (
            f"{target.name}: {same:,} texts mean the same, {sequences:,} became sequences",
            [each for result in results for each in result.differences],
        )
        if target.sm == 120:  # the chart needs ELF ABI 8
            charts = [life_ranges.disagreements(output) for output in _one_cubin_for_each_form(outputs)]
            forms = set().union(*(compared for compared, _ in charts))
            yield (
                f"{target.name}: registers of {len(forms)} forms charted",
                [each for _, found in charts for each in found],
            )


if __name__ == "__main__":
    failures = 0
    for name in sys.argv[1:]:
        for title, faults in _findings(name):
            print(f"{name} {title}; {len(faults)} disagree", *faults[:5], sep="\n    ", flush=True)
            failures += len(faults)
    sys.exit(bool(failures))
