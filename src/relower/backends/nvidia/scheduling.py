"""A list scheduler. It starts long chains, such as those behind loads, first, while registers are plentiful."""

from collections import Counter, defaultdict

from relower.backends.nvidia.code import BRANCH, Chunk, Code, Step, Word
from relower.backends.nvidia.liveness import Liveness
from relower.backends.nvidia.natives import ORDERED

_COMFORTABLE = 48  # live registers; with a few more, a block of 1,024 threads no longer fits
_COMFORTABLE_PREDICATES = 4
_SLOW = 300
_WINDOW = 64  # ready steps that are considered
# Rough cycles, by how the mnemonic starts. They only set the order: `sass.schedule` times the result.
_LATENCIES = (
    (("LDG", "LD.", "LDL", "ATOM", "TEX", "TLD", "TXD", "SULD"), _SLOW),
    (("LDS", "SHFL", "LDC", "S2R", "D"), 30),
    (("MUFU", "F2I", "I2F.", "I2F ", "F2F.", "FRND", "FLO", "POPC", "FCHK"), 18),
    (("ISETP", "FSETP", "add.64", "subtract.64"), 10),
)


def schedule(code: Code, registers: int, *, batch: int = 0) -> None:
    """After spilling, all `registers` are there to be used, and slow loads start `batch` at a time.

    A wait is for all loads on its scoreboard. So if each freed register started one, each use would wait for the last.
    """
    liveness = Liveness(code)
    for chunk in code.chunks:
        if not batch:
            _schedule(chunk, liveness, min(_COMFORTABLE, registers * 3 // 4))
        elif any(step.slot for step in chunk.steps):
            _schedule(chunk, liveness, registers, batch)


def _latency(step: Step) -> int:
    return next((cycles for starts, cycles in _LATENCIES if step.text.startswith(starts)), 5)


def _dependences(steps: list[Step]) -> list[dict[int, int]]:
    """For each step, those that must follow it, and by how many cycles."""
    after: list[dict[int, int]] = [{} for _ in steps]
    writer: dict[Word, int] = {}
    readers: dict[Word, list[int]] = defaultdict(list)
    accesses: list[int] = []
    users: dict[int, int] = {}  # of each word of the frame, the last
    has_spills, last_slow = any(step.slot for step in steps), -1
    for at, step in enumerate(steps):
        for word in (word for register in step.sources for word in register.words):
            if word in writer:
                after[writer[word]][at] = _latency(steps[writer[word]])
            readers[word].append(at)
        earlier = []
        for word in (word for register in step.results for word in register.words):
            earlier += [*readers.pop(word, []), writer.get(word, at)]
            writer[word] = at
        earlier += [users[word] for word in step.slot if word in users]
        users |= dict.fromkeys(step.slot, at)
        if _latency(step) == _SLOW and has_spills:  # in order, or later ones could take the registers of earlier ones
            earlier.append(last_slow)
            last_slow = at
        if step.access:
            earlier += [each for each in accesses if (other := steps[each].access) and step.access.must_follow(other)]
            if step.access == ORDERED:  # whatever follows it follows those as well
                accesses = [each for each in accesses if each not in earlier]
            accesses.append(at)
        for each in set(earlier) - {at, -1}:
            after[each].setdefault(at, 1)
    return after


def _schedule(chunk: Chunk, liveness: Liveness, comfortable: int, batch: int = 0) -> None:
    steps = [step for step in chunk.steps if step.text != BRANCH]
    after, heights = _dependences(steps), [0] * len(steps)
    for at in reversed(range(len(steps))):
        heights[at] = max([_latency(steps[at]), *(cycles + heights[each] for each, cycles in after[at].items())])
    waiting = Counter(each for followers in after for each in followers)
    ready, earliest = [at for at in range(len(steps)) if not waiting[at]], [0] * len(steps)
    pressure, order, now = _Pressure(chunk, liveness), list[Step](), 0
    while ready:
        ready.sort()
        is_loading = not order or _latency(order[-1]) == _SLOW
        rooms = {at: comfortable - batch * (_latency(steps[at]) == _SLOW and not is_loading) for at in ready[:_WINDOW]}
        affordable = [at for at, room in rooms.items() if pressure.allows(steps[at], room)] or ready[:1]
        loads = [at for at in affordable if batch and _latency(steps[at]) == _SLOW and earliest[at] <= now]
        chosen = min(loads or affordable, key=lambda at: (max(earliest[at], now), -heights[at]))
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
