"""Words made from the form table's own rows, with random modifiers and operands, for nvdisasm to judge."""

import random

from relower.arch.isa import Isa
from relower.sass.forms import anatomy
from relower.sass.syntax import Kind, Layout, Operand
from relower.sass.table import layouts

_CONTROL = 0x7E5 << 105  # no scoreboards, and a stall of 5


def random_words(isa: Isa, per_row: int, seed: int = 0) -> list[int]:
    chance = random.Random(seed)
    return [_word(layout, chance) for layout in layouts(isa) for _ in range(per_row)]


def _word(layout: Layout, chance: random.Random) -> int:
    modifiers, operands, _, _ = anatomy(layout)
    word = layout.bits | _CONTROL
    for modifier in modifiers:
        word |= modifier.field.put(chance.choice(list(modifier.spellings)))
    for operand in operands.values():
        word |= operand.field.put(_value(operand, chance))
    return word


def _value(operand: Operand, chance: random.Random) -> int:
    lowest, end = operand.field.bounds
    if operand.kind in (Kind.REGISTER, Kind.UNIFORM):
        return end - 1 if chance.random() < 0.15 and operand.may_be_zero else 4 * chance.randrange(14)
    if operand.kind in (Kind.PREDICATE_SET, Kind.UNIFORM_PREDICATE_SET):
        return chance.randrange(1, 0x80)
    if operand.kind is Kind.SCOREBOARD:
        return chance.randrange(6)
    step = 16 if operand.kind is Kind.TARGET else 1 << operand.field.shift
    if end > 1 << 31:
        lowest, end = -1 << 24, 1 << 24
    values = [0, step, 4 * step, chance.randrange(lowest, end, step), chance.randrange(lowest, end, step)]
    return chance.choice([value for value in values if value < end])
