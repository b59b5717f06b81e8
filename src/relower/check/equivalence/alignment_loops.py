"""Rebuilds the map from source to port. Order is kept, so each source instruction takes the first row that fits.

The map is only a guess until `value_loops` has proved it.
"""

from typing import Final

from relower.check.equivalence import pairs, values
from relower.check.equivalence.pairs import COUNTERPART, IS_NOTABLE, IS_PLAIN, KEEPS_ORDER, Function, Map, Pair
from relower.check.faults import ALLOWED, NONE, USED, Fault, Records, note
from relower.compiled import Table, compiled, inner
from relower.sass.columns import (
    BANK,
    FORM,
    GUARD,
    GUARD_NEGATED,
    INSTRUCTION_BYTES,
    READ_SIGNAL,
    WAITS,
    WRITE_SIGNAL,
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
def align(pair: Pair, functions: Table[Function], cursor: Indices, plan: Map, is_aligned: Mask, found: Records) -> bool:
    """Returns false when it stops at an instruction whose replacement has to be looked for, and can be resumed."""
    for number in range(cursor[FUNCTION], len(functions)):
        if cursor[ORIGIN] == NONE:
            cursor[ORIGIN], cursor[AT] = functions[number].source_start, functions[number].start
        cursor[FUNCTION], found[0, ALLOWED] = number, found[0, USED] + 1
        if not _align_function(pair, functions[number], cursor, plan, found):
            return False
        is_aligned[number], cursor[ORIGIN] = found[0, USED] < found[0, ALLOWED], NONE
    return True


@inner
def _align_function(pair: Pair, function: Function, cursor: Indices, plan: Map, found: Records) -> bool:
    source, forms, at, end = pair.source, pair.forms, cursor[AT], function.end
    for origin in range(cursor[ORIGIN], function.source_end):
        if at < end and _is_plain(pair, function, origin, at):
            plan.origins[at], plan.mapped[origin, COUNTERPART], plan.mapped[origin, IS_PLAIN] = origin, at, True
            plan.mapped[origin, KEEPS_ORDER] = _keeps_order(source[origin], pair.rows[at])
            at += 1
            continue
        if pairs.is_idle(forms, source, origin):
            plan.mapped[origin, COUNTERPART] = NONE
            continue
        if not pair.is_replaced[origin]:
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
        plan.mapped[origin, IS_PLAIN] = _is_plain(pair, function, origin, last)
        plan.mapped[origin, KEEPS_ORDER] = (
            _keeps_order(source[origin], pair.rows[last]) and not pair.is_replaced[origin]
        )
        role = forms[source[origin, FORM]].role
        is_notable = role in (pairs.ASK_IF_SHARED, pairs.COMMIT) or _may_move_address(pair, function, origin)
        plan.mapped[origin, IS_NOTABLE] = is_notable
    following = end
    for origin in range(function.source_end - 1, function.source_start - 1, -1):
        following = plan.mapped[origin, COUNTERPART] if plan.mapped[origin, COUNTERPART] != NONE else following
        plan.mapped[origin, COUNTERPART] = following
    for row in range(at, end):
        plan.origins[row] = NONE
        if not _is_pure(forms, pair.rows[row, FORM]):
            note(found, Fault.EXTRA_EFFECT, row, NONE, NONE, 0, 0)
    return True


@inner
def _is_plain(pair: Pair, function: Function, origin: int, at: int) -> bool:
    source, forms, operands = pair.source, pair.forms, pair.operands
    shape = forms[source[origin, FORM]].shape
    differences = shape ^ forms[pair.rows[at, FORM]].shape | (shape == 0) | pair.is_replaced[origin]
    for column in range(GUARD, BANK + 1):
        differences |= source[origin, column] ^ pair.rows[at, column]
    return not (
        differences or _may_move_address(pair, function, origin) or pairs.masks_window(forms, operands, source, origin)
    )


@inner
def _may_move_address(pair: Pair, function: Function, origin: int) -> bool:
    source, moved = pair.source, pairs.moved_column(pair.forms, pair.operands, pair.source, origin)
    if moved == NONE or pair.operands[source[origin, FORM], moved].kind != pairs.NUMBER:
        return False
    size, number = (function.source_end - function.source_start) * INSTRUCTION_BYTES, source[origin, moved]
    return bool(0 < number < size and number % INSTRUCTION_BYTES == 0)


@inner
def _keeps_order(old: Ints, new: Ints) -> bool:
    return not (old[WRITE_SIGNAL] ^ new[WRITE_SIGNAL] | old[READ_SIGNAL] ^ new[READ_SIGNAL] | old[WAITS] & ~new[WAITS])


@inner
def _counterpart(pair: Pair, function: Function, origin: int, first: int) -> int:
    """The function's end, if an instruction with an effect comes before any that fits."""
    is_move = pairs.moves_constant(pair.forms, pair.operands, pair.source, origin)
    missing = (1 << pair.operands[pair.source[origin, FORM], D].words) - 1
    for at in range(first, function.end):
        if is_move:
            missing &= ~_words_filled(pair, function, origin, at)
        if not missing if is_move else _fits(pair, origin, at):
            return at
        if not _is_pure(pair.forms, pair.rows[at, FORM]):
            break
    return int(function.end)


@inner
def _is_pure(forms: pairs.Forms, form: int) -> bool:
    return int(forms[form].role) <= pairs.SPILL


@inner
def _fits(pair: Pair, origin: int, at: int) -> bool:
    """The same operation, guard and results. What a port also inserts must have the same sources as well."""
    source, rows, forms, operands = pair.source, pair.rows, pair.forms, pair.operands
    old, new = source[origin, FORM], rows[at, FORM]
    if forms[old].number != forms[new].number:
        return False
    if source[origin, GUARD] != rows[at, GUARD] or source[origin, GUARD_NEGATED] != rows[at, GUARD_NEGATED]:
        return False
    is_ambiguous = pairs.LOGIC < forms[old].role <= pairs.SPILL
    for place in range(pairs.MOST_OPERANDS):
        column = pair.columns[old, place]
        if column == NONE:
            break
        kind = operands[old, column].kind
        if kind == operands[new, column].kind and source[origin, column] == rows[at, column]:
            continue
        if operands[old, column].writes:
            return False
        if is_ambiguous and kind in (pairs.NAMED, pairs.NUMBER, pairs.SET):
            is_immediate = kind == pairs.NUMBER == operands[new, column].kind
            if not (is_immediate and column == pairs.moved_column(forms, operands, source, origin)):
                return False
    return True


@inner
def _words_filled(pair: Pair, function: Function, origin: int, at: int) -> int:
    """The words of a constant move's destination that a row finishes, a bit for each."""
    rows, forms, operands = pair.rows, pair.forms, pair.operands
    form, role = rows[at, FORM], forms[rows[at, FORM]].role
    written = pairs.register_of(operands, rows, at, D, 0)
    wanted = pairs.register_of(operands, pair.source, origin, D, 0)
    if written == NONE or not _is_pure(forms, form) or role == pairs.RELOAD:  # that ends the instruction before
        return 0
    is_a_step = role == pairs.READ_CLUSTER_SIZE
    is_a_step |= role == pairs.MULTIPLY_ADD and pairs.moved_column(forms, operands, rows, at) == NONE
    if role == pairs.LOAD_CONSTANT:
        offset = pairs.constant_offset(operands, rows, at)
        loaded = pairs.meaning(pair.meanings, function, rows[at, BANK], offset, False)
        is_a_step = loaded & values.KINDS == values.BIASED
    if is_a_step:
        return 0
    words = (1 << operands[form, D].words) - 1
    return 0 if abs(written - wanted) > 4 else words << written - wanted + 4 >> 4


@inner
def lands_well(function: Function, mapped: Ints, origins: Ints, old_offset: int, new_offset: int) -> bool:
    """Whether a jump to the new offset leads, past insertions, to the counterpart of what was at the old."""
    origin = function.source_start + old_offset // INSTRUCTION_BYTES
    at = function.start + new_offset // INSTRUCTION_BYTES
    if min(old_offset, new_offset) < 0 or (old_offset | new_offset) % INSTRUCTION_BYTES:
        return False
    if origin >= function.source_end or at >= function.end or origins[at] == NONE:
        return False
    return bool(mapped[origins[at], COUNTERPART] == mapped[origin, COUNTERPART])
