"""A list scheduler. It starts long chains, such as those behind loads, first, while registers are plentiful."""

from collections import Counter, defaultdict

from relower.backends.nvidia.code import BRANCH, Chunk, Code, Step, Word
from relower.backends.nvidia.liveness import Liveness
from relower.backends.nvidia.natives import ORDERED

_COMFORTABLE = 48  # live registers; with a few more, a block of 1,024 threads no longer fits
_COMFORTABLE_PREDICATES = 4
_WINDOW = 64  # ready steps that are considered
# Rough cycles, by how the mnemonic starts. They only set the order: `sass.schedule` times the result.
_LATENCIES = (
    (("LDG", "LD.", "LDL", "ATOM", "TEX"), 300),
    (("LDS", "SHFL", "LDC", "S2R", "D"), 30),
    (("MUFU", "F2I", "I2F.", "I2F ", "F2F.", "FRND", "FLO", "POPC", "FCHK"), 18),
    (("ISETP", "FSETP", "add.64", "subtract.64"), 10),
)


def schedule(code: Code, registers: int) -> None:
    liveness = Liveness(code)
    for chunk in code.chunks:
        _schedule(chunk, liveness, min(_COMFORTABLE, registers * 3 // 4))


def _latency(step: Step) -> int:
    return next((cycles for starts, cycles in _LATENCIES if step.text.startswith(starts)), 5)


def _dependences(steps: list[Step]) -> list[dict[int, int]]:
    """For each step, those that must follow it, and by how many cycles."""
    after: list[dict[int, int]] = [{} for _ in steps]
    writer: dict[Word, int] = {}
    readers: dict[Word, list[int]] = defaultdict(list)
    accesses: list[int] = []
    for at, step in enumerate(steps):
        for word in (word for register in step.sources for word in register.words):
            if word in writer:
                after[writer[word]][at] = _latency(steps[writer[word]])
            readers[word].append(at)
        earlier = []
        for word in (word for register in step.results for word in register.words):
            earlier += [*readers.pop(word, []), writer.get(word, at)]
            writer[word] = at
        if step.access:
            earlier += [each for each in accesses if (other := steps[each].access) and step.access.must_follow(other)]
            if step.access == ORDERED:  # whatever follows it follows those as well
                accesses = [each for each in accesses if each not in earlier]
            accesses.append(at)
        for each in set(earlier) - {at}:
            after[each].setdefault(at, 1)
    return after


def _schedule(chunk: Chunk, liveness: Liveness, comfortable: int) -> None:
    steps = [step for step in chunk.steps if step.text != BRANCH]
    after, heights = _dependences(steps), [0] * len(steps)
    for at in reversed(range(len(steps))):
        heights[at] = max([_latency(steps[at]), *(cycles + heights[each] for each, cycles in after[at].items())])
    waiting = Counter(each for followers in after for each in followers)
    ready, earliest = [at for at in range(len(steps)) if not waiting[at]], [0] * len(steps)
    pressure, order, now = _Pressure(chunk, liveness), [], 0
    while ready:
        ready.sort()
        affordable = [at for at in ready[:_WINDOW] if pressure.allows(steps[at], comfortable)] or ready[:1]
        chosen = min(affordable, key=lambda at: (max(earliest[at], now), -heights[at]))
        now = max(now, earliest[chosen]) + 1
        ready.remove(chosen)
        order.append(steps[chosen])
        pressure.issue(steps[chosen])
        for each, cycles in after[chosen].items():
            earliest[each] = max(earliest[each], now - 1 + cycles)
            waiting[each] -= 1
            if not waiting[each]:
                ready.append(each)
    chunk.steps[: len(steps)] = order


class _Pressure:
    """An estimate of the live words: one counts from its first write in the block to its last read."""

    def __init__(self, chunk: Chunk, liveness: Liveness) -> None:
        self.masks, self.predicates = liveness.masks, liveness.predicates
        self.live, self.kept = liveness.live_in[chunk], liveness.live_out[chunk]
        self.reads = {step: _bits(self.masks[step][1]) for step in chunk.steps}
        self.unread = Counter(bit for bits in self.reads.values() for bit in bits)

    def _after(self, step: Step) -> int:
        last = sum(1 << bit for bit in self.reads[step] if self.unread[bit] == 1)
        return self.live & ~(last & ~self.kept) | self.masks[step][0]

    def allows(self, step: Step, comfortable: int) -> bool:
        after = self._after(step)
        return all(
            (after & file).bit_count() <= max(most, (self.live & file).bit_count())
            for file, most in ((~self.predicates, comfortable), (self.predicates, _COMFORTABLE_PREDICATES))
        )

    def issue(self, step: Step) -> None:
        self.live = self._after(step)
        self.unread.subtract(self.reads[step])
        self.live &= ~sum(1 << bit for bit in _bits(self.masks[step][0] & ~self.kept) if not self.unread[bit])


def _bits(mask: int) -> list[int]:
    bits = []
    while mask:
        bits.append(mask.bit_length() - 1)
        mask ^= 1 << bits[-1]
    return bits
