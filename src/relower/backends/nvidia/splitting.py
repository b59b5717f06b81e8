"""Split the 64-bit moves, sums and selects that were allocated whole.

Pairs are aligned, so the low half of a result never overwrites the high half of a source.
"""

from relower.backends.nvidia.code import ADD_64, MOVE, MOVE_64, SELECT_64, SUBTRACT_64, Code, Operand, Register, Step

_HALVES = {
    MOVE_64: (MOVE, MOVE),
    SELECT_64: ("SEL {0}, {1}, {2}, {3}",) * 2,
    ADD_64: ("IADD3 {0}, {1}, PT, {2}, {3}, RZ", "IADD3.X {0}, PT, PT, {2}, {3}, RZ, {1}, !PT"),
    SUBTRACT_64: ("IADD3 {0}, {1}, PT, {2}, -{3}, RZ", "IADD3.X {0}, PT, PT, {2}, ~{3}, RZ, {1}, !PT"),
}


def split_wide_steps(code: Code) -> None:
    for chunk in code.chunks:
        chunk.steps = [part for step in chunk.steps for part in _split(step) if not _copies_onto_itself(part)]


def _split(step: Step) -> list[Step]:
    if step.text not in _HALVES:
        return [step]
    return [
        Step(text, [_half(each, word) for each in step.operands], 1 if word else step.writes, line=step.line)
        for word, text in enumerate(_HALVES[step.text])
    ]


def _half(operand: Operand, word: int) -> Operand:
    if isinstance(operand, int):
        return operand >> 32 * word & 0xFFFFFFFF
    return operand.part(word) if isinstance(operand, Register) and not operand.virtual.is_predicate else operand


def _copies_onto_itself(step: Step) -> bool:
    registers = [*step.results, step.copied] if step.copied else []
    return len({(each.virtual.number or 0) + each.first for each in registers}) == 1
