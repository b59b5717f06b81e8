"""Port the corpus with the checks on, and hold the printer against nvdisasm on every distinct word of the ports.

    python -m tools.word_agreement ARCH[,ARCH...] [WHEEL...]

One analysis serves all the targets. A WHEEL is a name in tests/corpus.json or a file; the default is the whole corpus.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from relower.arch import Target, parse_target
from relower.jobs.checked import checked, drafts_of
from relower.sass.columns import Words
from tools import agreement, corpus, coverage


def port(wheel: Path, targets: list[Target], words: dict[Target, list[Words]]) -> int:
    """Adds each port's words, and returns how many functions were refused or retried."""
    sources = coverage.read_sources(wheel)
    ported, faults = Counter[Target](), {target: Counter[str]() for target in targets}
    for (packed, _), copies in sources.cubins.items():
        for draft in drafts_of(packed.unpack(), targets, safe=False):
            result = checked(draft, safe=False)
            words[draft.target].append(agreement.distinct_words([result.cubin]))
            for outcome in result.outcomes:
                if outcome.refusal or outcome.retried:
                    faults[draft.target][str(outcome.refusal or f"only with --safe: {outcome.retried}")] += copies
                ported[draft.target] += copies * (outcome.is_kernel and not outcome.refusal)
    for target in targets:
        some = (f"{count:,}: {fault}" for fault, count in faults[target].most_common(20))
        print(
            f"{wheel.name}, {target.name}: {ported[target]:,} of {sources.kernels:,}", *some, sep="\n    ", flush=True
        )
    return sum(each.total() for each in faults.values())


def disagreements(target: Target, words: list[Words]) -> int:
    distinct = agreement.without_repeats(np.concatenate(words))
    faults = agreement.misprints(distinct, target.sm)
    print(f"{target.name}: {len(distinct):,} words; {len(faults)} disagree", *faults[:20], sep="\n    ", flush=True)
    return len(faults)


def main(names: str, *wheels: str) -> int:
    targets = [parse_target(name) for name in names.split(",")]
    words: dict[Target, list[Words]] = {target: [] for target in targets}
    paths = [corpus.wheel(each) if each in corpus.WHEELS else Path(each) for each in wheels or corpus.WHEELS]
    return sum(port(path, targets, words) for path in paths) + sum(disagreements(*each) for each in words.items())


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
