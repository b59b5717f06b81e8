"""What the equivalence check can tell without values: the order of scoreboards, and which numbers are addresses."""

from relower.check import graph
from relower.check.equivalence import pairs, values
from relower.check.equivalence.alignment_loops import lands_well
from relower.check.equivalence.pairs import COUNTERPART, IS_LINKED, IS_NOTABLE, KEEPS_ORDER, Function, Map, Pair
from relower.check.equivalence.values import UNKNOWN
from relower.check.faults import NONE, Fault, Records, note
from relower.compiled import inner
from relower.sass.columns import (
    FORM,
    INSTRUCTION_BYTES,
    NO_SIGNAL,
    READ_SIGNAL,
    WAITS,
    WRITE_SIGNAL,
)


@inner
def survey(pair: Pair, function: Function, plan: Map, found: Records) -> bool:
    """Check what needs no values. Returns whether the source asks if a pointer is to shared memory."""
    source, rows, forms = pair.source, pair.rows, pair.forms
    has_pointers, counted = False, 0
    for origin in range(function.source_start, function.source_end):
        if not plan.mapped[origin, IS_NOTABLE]:
            continue
        form = source[origin, FORM]
        has_pointers |= forms[form].role == pairs.ASK_IF_SHARED
        counted |= (forms[form].role == pairs.COMMIT) << source[origin, WRITE_SIGNAL]
        if address_kind(pair, function, plan, origin) in (values.MOVED, values.SAME):
            column = pairs.moved_column(forms, pair.operands, source, origin)
            plan.mapped[function.source_start + source[origin, column] // INSTRUCTION_BYTES - 1, IS_LINKED] = 1

    owed, given, seen = 0, 0, function.source_start
    for at in range(function.start, function.end):
        origin = plan.origins[at]
        if origin == seen and not owed and plan.mapped[origin, KEEPS_ORDER] and plan.mapped[origin, COUNTERPART] == at:
            given, seen = 0, origin + 1
            continue
        given = rows[at, WAITS] | (0 if plan.nodes[at, graph.KIND] & graph.JOIN else given)
        owed &= ~given
        is_counterpart = origin != NONE and plan.mapped[origin, COUNTERPART] == at
        is_move = is_counterpart and pairs.moves_constant(forms, pair.operands, source, origin)
        for side in range(WRITE_SIGNAL, READ_SIGNAL + 1):
            old, new = source[origin, side] if is_counterpart else NO_SIGNAL, rows[at, side]
            is_lost = old != NO_SIGNAL and forms[rows[at, FORM]].may_signal != 0 and not is_move
            if origin != NONE and pair.is_replaced[origin]:
                old = source[origin, side] if plan.stand_ins[at] and new == source[origin, side] else NO_SIGNAL
                is_lost = False
            if old != new and (is_lost or (counted >> old | counted >> new) & 1):
                note(found, Fault.LOST_ORDER, at, origin, NONE, 0, 0)
        if is_counterpart:
            for each in range(seen, origin + 1):
                owed |= source[each, WAITS] & ~given
            if owed and not is_move:
                note(found, Fault.LOST_ORDER, at, origin, NONE, 1, 0)
            given, seen = 0, origin + 1
    return has_pointers and function.window != 0


@inner
def address_kind(pair: Pair, function: Function, plan: Map, origin: int) -> int:
    """What a move of an immediate leaves, if that may be a code address or the offset of a LEPC. Else UNKNOWN."""
    column = pairs.moved_column(pair.forms, pair.operands, pair.source, origin)
    if column == NONE or pair.operands[pair.source[origin, FORM], column].kind != pairs.NUMBER:
        return UNKNOWN
    old, new = pair.source[origin, column], pair.rows[plan.mapped[origin, COUNTERPART], column]
    target = function.source_start + old // INSTRUCTION_BYTES
    if old <= 0 or old % INSTRUCTION_BYTES or target >= function.source_end:
        return UNKNOWN
    place = plan.mapped[target - 1, COUNTERPART] + 1
    is_address = plan.nodes[min(place, function.end) - 1, graph.KIND] & (graph.CALLS | graph.LEAVES) != 0
    if pair.forms[pair.source[target, FORM]].role == pairs.READ_COUNTER:
        place, is_address = plan.mapped[target, COUNTERPART], True
    elif not is_address and _returns_one_late(pair, function, plan, target + 1):
        place, is_address = plan.mapped[target + 1, COUNTERPART] - 1, True
    elif not is_address:
        place = function.start + new // INSTRUCTION_BYTES
        is_address = lands_well(function, plan.mapped, plan.origins, old, new)
        is_address = is_address and plan.nodes[place, graph.KIND] & graph.POINTED_AT != 0
    if is_address and new == (place - function.start) * INSTRUCTION_BYTES:
        return values.SAME if new == old else values.MOVED
    return values.UNMOVED if new == old else UNKNOWN


@inner
def _returns_one_late(pair: Pair, function: Function, plan: Map, counter: int) -> bool:
    """If a LEPC's label is one instruction early, its call returns one late. That must be the same place in both."""
    if counter >= function.source_end or pair.forms[pair.source[counter, FORM]].role != pairs.READ_COUNTER:
        return False
    for at in range(plan.mapped[counter, COUNTERPART], function.end):
        if plan.nodes[at, graph.KIND] & graph.BRANCHES:
            old, new = plan.origins[at] + 2 - function.source_start, at + 2 - function.start
            return lands_well(function, plan.mapped, plan.origins, old * INSTRUCTION_BYTES, new * INSTRUCTION_BYTES)
    return False
