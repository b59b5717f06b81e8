"""Port every statement of tools/wide_ptx.py with the checks on, and run each port beside its source in the emulator.

python -m tools.sweep [SM...]
"""

import re
import sys
from collections import Counter, defaultdict

import numpy as np

from relower.arch import SM90, SM120
from relower.device import Argument, Call
from relower.emulate.sass import Emulator
from relower.errors import Refused
from relower.jobs.checked import checked_port
from tools import wide_ptx
from tools.gpu_kit.vectors import SHARED_BYTES

_WORDS = 0x2000
# With the instructions issued, or with the architecture: on the targets envreg10 is the end of reserved shared memory.
_VARIES = re.compile(r"%(clock|globaltimer|total_smem|envreg10)|cvta")


def arguments(seed: int) -> list[Argument]:
    """A third of the words are any bits, a third small integers, and a third floats near the range of a byte."""
    random = np.random.default_rng(seed)
    kinds = [
        random.integers(0, 2**32, _WORDS, np.uint32),
        random.integers(-20, 40, _WORDS, np.int32).view(np.uint32),
        (random.standard_normal(_WORDS, np.float32) * 150).view(np.uint32),
    ]
    words = np.choose(random.integers(0, len(kinds), _WORDS), kinds)
    return [words, words[:64].tobytes()]


class _Runner:
    def __init__(self, image: bytes) -> None:
        self._emulator = Emulator(patience=20_000)
        self._module = self._emulator.load(image)

    def result(self, name: str) -> bytes | None:
        """None for a fault: many statements are given addresses, masks or barriers that make no sense."""
        call = Call(name, arguments(int(name[1:])), shared=SHARED_BYTES)
        try:
            return call.run(self._emulator, self._module).buffers[0].tobytes()
        except Refused:
            return None


def sweep(sm: int) -> bool:
    statements, counts, notes = wide_ptx.statements(), Counter[str](), defaultdict(list)
    for source in wide_ptx.cubins(sm):
        original, expected = _Runner(source), dict[str, bytes | None]()
        for target in (SM120, SM90):
            ported = checked_port(source, target, safe=False)
            port = _Runner(ported.cubin)
            for outcome in ported.outcomes:
                name, statement = outcome.name, statements[int(outcome.name[1:])]
                if name not in expected:
                    expected[name] = None if _VARIES.search(statement) else original.result(name)
                if outcome.refusal:
                    verdict = f"refused ({outcome.refusal.reason})"
                elif expected[name] is None:
                    verdict = "ported, not run"
                else:
                    verdict = "ported, same results" if port.result(name) == expected[name] else "DIFFERENT"
                counts[f"{target.name}: {verdict}"] += 1
                notes[f"{target.name}: {verdict}"] += [] if verdict.startswith("ported") else [statement]
    for title, count in sorted(counts.items()):
        print(f"sm_{sm} to {title}: {count:,}", *notes[title], sep="\n    ", flush=True)
    return not any("DIFFERENT" in title for title in counts)


if __name__ == "__main__":
    sys.exit(not all([sweep(int(sm)) for sm in sys.argv[1:] or ("86", "80", "89")]))
