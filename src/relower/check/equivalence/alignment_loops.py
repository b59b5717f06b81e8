"""Rebuilds the map from source to port. Order is kept, so each source instruction takes the first row that fits.

The map is only a guess until `value_loops` has proved it.
"""

from typing import Final

from relower.check.equivalence import pairs, values
from relower.check.equivalence.pairs import COUNTERPART, KIND, ROLE, Map, Pair
from relower.check.faults import ALLOWED, NONE, USED, Fault, Records, note
from relower.compiled import compiled, inner, wide
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    INSTRUCTION_BYTES,
    D,
    Indices,
    Ints,
    Mask,
)

# Where the alignment stands
FUNCTION: Final = 0
ORIGIN: Final = 1  # NONE before a function is begun
AT: Final = 2
SEQUENCE_END: Final = 3  # the last row of the source instruction's replacement; NONE until it has been looked for


@compiled
def align(pair: Pair, functions: Indices, cursor: Indices, plan: Map, is_aligned: Mask, found: Records) -> bool:
    """Returns false when it stops at an instruction whose replacement has to be looked for, and can be resumed."""
    for number in range(cursor[FUNCTION], len(functions)):
        if cursor[ORIGIN] == NONE:
            cursor[ORIGIN], cursor[AT] = functions[number, pairs.SOURCE_START], functions[number, pairs.START]
        cursor[FUNCTION], found[0, ALLOWED] = number, found[0, USED] + 1
        if not _align_function(pair, functions[number], cursor, plan, found):
            return False
        is_aligned[number], cursor[ORIGIN] = found[0, USED] < found[0, ALLOWED], NONE
    return True


@inner
def _align_function(pair: Pair, function: Indices, cursor: Indices, plan: Map, found: Records) -> bool:
    source, forms, at, end = pair.source, pair.forms, cursor[AT], function[pairs.END]
    for origin in range(cursor[ORIGIN], function[pairs.SOURCE_END]):
        if pairs.is_idle(forms, source, origin):
            continue
        if not pair.is_replaced[source[origin, FORM]]:
            last = _counterpart(pair, function, origin, at)
        elif cursor[SEQUENCE_END] == NONE:
            cursor[ORIGIN], cursor[AT] = origin, at
            return False
        else:
            last, cursor[SEQUENCE_END] = cursor[SEQUENCE_END], NONE
        if last == end:
            note(found, Fault.NO_COUNTERPART, min(at, end - 1), origin, NONE, 0, 0)
            return True
        for row in range(at, last + 1):
            plan.origins[row] = origin
        plan.mapped[origin, COUNTERPART], at = last, last + 1
    following = end
    for origin in range(function[pairs.SOURCE_END] - 1, function[pairs.SOURCE_START] - 1, -1):
        following = plan.mapped[origin, COUNTERPART] if not pairs.is_idle(forms, source, origin) else following
        plan.mapped[origin, COUNTERPART] = following
    for row in range(at, end):
        plan.origins[row] = NONE
        if not _is_pure(forms, pair.rows[row, FORM]):
            note(found, Fault.EXTRA_EFFECT, row, NONE, NONE, 0, 0)
    return True


@inner
def _counterpart(pair: Pair, function: Indices, origin: int, first: int) -> int:
    """The function's end, if an instruction with an effect comes before any that fits."""
    is_move = pairs.moves_constant(pair.forms, pair.operands, pair.source, origin)
    missing = (1 << pair.operands[pair.source[origin, FORM], D, pairs.WORDS]) - 1
    for at in range(first, function[pairs.END]):
        if is_move:
            missing &= ~_words_filled(pair, function, origin, at)
        if not missing if is_move else _fits(pair, origin, at):
            return at
        if not _is_pure(pair.forms, pair.rows[at, FORM]):
            break
    return int(function[pairs.END])


@inner
def _is_pure(forms: Ints, form: int) -> bool:
    return wide(forms[form, ROLE]) <= pairs.SPILL


@inner
def _fits(pair: Pair, origin: int, at: int) -> bool:
    """The same operation, guard and results. What a port also inserts must have the same sources as well."""
    source, rows, forms, operands = pair.source, pair.rows, pair.forms, pair.operands
    old, new = source[origin, FORM], rows[at, FORM]
    if forms[old, pairs.OPERATION] != forms[new, pairs.OPERATION]:
        return False
    if source[origin, GUARD] != rows[at, GUARD] or source[origin, GUARD_NEGATED] != rows[at, GUARD_NEGATED]:
        return False
    is_ambiguous = pairs.LOGIC < forms[old, ROLE] <= pairs.SPILL
    for place in range(pairs.FIRST_COLUMN, forms.shape[1]):
        column = forms[old, place]
        if column == NONE:
            break
        kind = operands[old, column, KIND]
        if kind == operands[new, column, KIND] and source[origin, column] == rows[at, column]:
            continue
        if operands[old, column, pairs.WRITES]:
            return False
        if is_ambiguous and kind in (pairs.NAMED, pairs.NUMBER):
            is_immediate = kind == pairs.NUMBER == operands[new, column, KIND]
            if not (is_immediate and column == pairs.moved_column(forms, operands, source, origin)):
                return False
    return True


@inner
def _words_filled(pair: Pair, function: Indices, origin: int, at: int) -> int:
    """The words of a constant move's destination that a row finishes, a bit for each."""
    rows, forms, operands = pair.rows, pair.forms, pair.operands
    form, role = rows[at, FORM], forms[rows[at, FORM], ROLE]
    written = pairs.register_of(operands, rows, at, D, 0)
    wanted = pairs.register_of(operands, pair.source, origin, D, 0)
    if written == NONE or not _is_pure(forms, form):
        return 0
    is_a_step = role == pairs.READ_SPECIAL and forms[form, pairs.DETAIL] == 0
    is_a_step |= role == pairs.MULTIPLY_ADD and pairs.moved_column(forms, operands, rows, at) == NONE
    if role == pairs.LOAD_CONSTANT:
        offset = pairs.constant_offset(operands, rows, at)
        loaded = pairs.meaning(pair.meanings, function, wide(rows[at, BANK]), offset, False)
        is_a_step = loaded & values.KINDS == values.BIASED
    if is_a_step:
        return 0
    words = (1 << operands[form, D, pairs.WORDS]) - 1
    return 0 if abs(written - wanted) > 4 else words << written - wanted + 4 >> 4


@inner
def lands_well(function: Indices, mapped: Ints, origins: Ints, old_offset: int, new_offset: int) -> bool:
    """Whether a jump to the new offset leads, past insertions, to the counterpart of what was at the old."""
    origin = function[pairs.SOURCE_START] + old_offset // INSTRUCTION_BYTES
    at = function[pairs.START] + new_offset // INSTRUCTION_BYTES
    if min(old_offset, new_offset) < 0 or (old_offset | new_offset) % INSTRUCTION_BYTES:
        return False
    if origin >= function[pairs.SOURCE_END] or at >= function[pairs.END] or origins[at] == NONE:
        return False
    return bool(mapped[origins[at], COUNTERPART] == mapped[origin, COUNTERPART])
