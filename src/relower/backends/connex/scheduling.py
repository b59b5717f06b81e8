"""Fill delay slots with later instructions that are ready, and with nop only where there is none.

What starts a pass needs no gap: before it stand the jump and its delay slot, or the endwhere that opens a routine.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable

from relower.backends.connex.code import Code, Unit, Virtual
from relower.connex.hazards import EARLY_OPERANDS, KEEPS_FLAGS, WHERE
from relower.connex.instructions import OPERANDS, Opcode

_DATA, _SUMS = "data", "sums"
_LONGEST_TRIED = 200  # in a longer body one slot is not worth scheduling it again for each counter


def _schedule(units: list[Unit]) -> list[Code]:
    return _Scheduler(units).run()


def schedule(setup: list[Unit], body: list[Unit]) -> tuple[list[Code], list[Code]]:
    """Row counters advance at the end of a pass. Taken across the back edge, one can fill a slot of the next pass."""
    best = _schedule(body)
    steps = [unit for unit in body if unit.advances_row] if len(best) <= _LONGEST_TRIED else []
    for step in reversed(steps):
        others = [unit for unit in body if unit is not step]
        (counter,), operands = _resources(step)[1], _resources(step)[0]
        uses = [index for index, unit in enumerate(others) if counter in _resources(unit)[0]]
        if uses and not any(operands & _resources(unit)[1] for unit in others):  # neither operand is spilled
            moved = [*others[: uses[0]], step, *others[uses[0] :]]
            if len(code := _schedule(moved)) < len(best):
                best, body, setup = code, moved, [*setup, Unit([Code(Opcode.SUB, step.head[0].operands)])]
    return _schedule(setup), best


def _resources(unit: Unit) -> tuple[set[Hashable], set[Hashable]]:
    """What it reads and what it writes. Two accesses to data may turn out to be the same row."""
    reads, writes = set[Hashable](), set[Hashable]()
    for code in unit:
        reads.update(register.number for register in code.read)
        if code.written:
            writes.add(code.written.number)
        if code.opcode in (Opcode.READ, Opcode.IREAD, Opcode.WRITE, Opcode.IWRITE):
            place = ("spill", code.operands[1]) if isinstance(code.operands[1], int) else _DATA
            (reads if code.written else writes).add(place)
        if code.opcode in (Opcode.REDUCE, Opcode.REDUCE_U):
            writes.add(_SUMS)
    return reads, writes


class _Scheduler:
    def __init__(self, units: list[Unit]) -> None:
        self.units, self.code = units, list[Code]()
        self.followers: list[list[int]] = [[] for _ in units]
        self.awaited: list[int] = []
        writer: dict[Hashable, int] = {}
        readers: dict[Hashable, list[int]] = defaultdict(list)
        for index, unit in enumerate(units):
            reads, writes = _resources(unit)
            earlier = {writer[each] for each in reads | writes if each in writer}
            earlier.update(reader for each in writes for reader in readers.pop(each, ()))
            self.awaited.append(len(earlier))
            for other in earlier:
                self.followers[other].append(index)
            for each in reads - writes:
                readers[each].append(index)
            writer.update(dict.fromkeys(writes, index))
        self.ready = [index for index, count in enumerate(self.awaited) if not count]

    def run(self) -> list[Code]:
        while self.ready:
            self._advance(lambda unit: True)
        return self.code

    def _advance(self, allowed: Callable[[Unit], bool]) -> None:
        """Place the earliest unit that can go here, or else a nop."""
        index = next(
            (i for i in self.ready if allowed(self.units[i]) and not self._too_soon(self.units[i].head[0])), None
        )
        if index is None:
            self.code.append(Code(Opcode.NOP))
            return
        self.ready.remove(index)
        unit = self.units[index]
        self.code += unit.head
        end_of_wait = len(self.code) + unit.wait
        while len(self.code) < end_of_wait:
            self._advance(_keeps_flags if unit.tail[0].opcode in WHERE else _keeps_shift_register)
        self.code += unit.tail
        for follower in self.followers[index]:
            self.awaited[follower] -= 1
            if not self.awaited[follower]:
                insort(self.ready, follower)

    def _too_soon(self, code: Code) -> bool:
        fresh = self.code[-1].written if self.code else None
        early = EARLY_OPERANDS.get(code.opcode, "")
        return fresh is not None and any(
            letter in early and isinstance(operand, Virtual) and operand.number == fresh.number
            for letter, operand in zip(OPERANDS[code.opcode], code.operands, strict=True)
        )


def _keeps_flags(unit: Unit) -> bool:
    return all(code.opcode in KEEPS_FLAGS for code in unit)


def _keeps_shift_register(unit: Unit) -> bool:
    return all(code.opcode is not Opcode.LDSH for code in unit)
