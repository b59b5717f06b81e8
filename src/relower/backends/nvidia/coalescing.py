"""Remove copies, by making the smaller of two virtual registers a part of the larger."""

from relower.backends.nvidia.code import Code, Register, Virtual
from relower.backends.nvidia.liveness import Liveness


def coalesce(code: Code) -> None:
    while _merge(code):
        pass


def _merge(code: Code) -> bool:
    liveness = Liveness(code)
    conflicts, members = liveness.conflicts(), [1 << word for word in range(liveness.count)]
    merged: dict[Virtual, tuple[Virtual, int]] = {}

    def resolve(register: Register) -> Register:
        while register.virtual in merged:
            virtual, offset = merged[register.virtual]
            register = register._replace(virtual=virtual, first=register.first + offset)
        return register

    for chunk in sorted(code.chunks, key=lambda each: -each.depth):
        for step in chunk.steps:
            if not step.copied or not (step.copied.virtual.can_spill and step.results[0].virtual.can_spill):
                continue
            small, large = sorted(map(resolve, (step.results[0], step.copied)), key=lambda each: each.virtual.size)
            offset, size = large.first - small.first, small.virtual.size
            if small.virtual is large.virtual or offset % size:
                continue
            pairs = [
                (liveness.starts[small.virtual] + n, liveness.starts[large.virtual] + offset + n) for n in range(size)
            ]
            if not any(conflicts[a] & members[b] or conflicts[b] & members[a] for a, b in pairs):
                merged[small.virtual] = large.virtual, offset
                for a, b in pairs:
                    conflicts[b] |= conflicts[a]
                    members[b] |= members[a]
    for chunk in code.chunks:
        for step in chunk.steps:
            step.operands = [resolve(each) if isinstance(each, Register) else each for each in step.operands]
        chunk.steps = [step for step in chunk.steps if not step.copied or step.copied != step.results[0]]
    return bool(merged)
