"""Equivalence: the port does what its source did, instruction by instruction."""

from itertools import compress

import numpy as np

from relower.check.equivalence import alignment_loops, pairs, value_loops, values
from relower.check.equivalence.bank0 import meanings
from relower.check.equivalence.detours import find_detour, need_detours
from relower.check.equivalence.interface import compare_interfaces
from relower.check.equivalence.links import keeps_its_pointers
from relower.check.equivalence.lookups import Lookup
from relower.check.equivalence.offsets import Twins
from relower.check.equivalence.operations import COLUMN_TABLE, OPERAND_TABLE, operations
from relower.check.equivalence.pairs import Function
from relower.check.equivalence.sequences import Sequence, find_sequence, replaced_forms, replacement_of
from relower.check.equivalence.window import find_rebasing
from relower.check.faults import AT, NONE, Fault, Records, new_records, used
from relower.check.program import Program
from relower.compiled import Table, table_of
from relower.sass.columns import FORM, REGISTERS, Indices, Mask
from relower.sass.forms import FORMS

_ENTRY = values.at_entry()


def find_differences(source: Program, ported: Program, chosen: Indices) -> tuple[Records, list[tuple[int, Fault, str]]]:
    """At most one record for each of the chosen functions, and what is wrong outside their code, by function."""
    records, twins, aligned = _compare(source, ported, chosen, is_unshifted=False)
    failed = ported.owners(records[:, AT].astype(np.int64))
    if len(private := np.array([each for each in failed.tolist() if keeps_its_pointers(source, each)], np.int64)):
        # Such a port may leave the base out of its generic pointers too, and add it at each generic access.
        others, other_twins, _ = _compare(source, ported, private, is_unshifted=True)
        passed = np.setdiff1d(private, ported.owners(others[:, AT].astype(np.int64)))
        records, aligned = records[~np.isin(failed, passed)], np.union1d(aligned, passed)
        for at in passed.tolist():
            old, new = slice(*source.firsts[at : at + 2]), slice(*ported.firsts[at : at + 2])
            twins.counterparts[old], twins.origins[new] = other_twins.counterparts[old], other_twins.origins[new]
    return records, list(compare_interfaces(twins, aligned.tolist()))


def _compare(
    source: Program, ported: Program, chosen: Indices, *, is_unshifted: bool
) -> tuple[Records, Twins, Indices]:
    """And the functions that have a map."""
    described = _describe(source, ported, chosen, 0 if is_unshifted else ported.machine.shared_base)
    functions = table_of(Function, described)
    is_replaced = need_detours(source, ported.machine, is_unshifted=is_unshifted)
    is_replaced[source.having(replaced_forms(ported.machine))] = True
    mapped, rows = np.zeros((len(source.rows), pairs.MAP_FIELDS), np.int32), len(ported.rows)
    plan = pairs.Map(mapped, np.empty(rows, np.int32), np.zeros(rows, np.int32), *ported.flow)
    is_aligned, found = np.zeros(len(functions), np.bool_), new_records(len(functions))
    pair = _pair(source, ported, is_replaced)
    if stand_ins := _align(pair, ported, functions, plan, is_aligned, found):
        pair = _pair(source, ported, is_replaced)._replace(
            rows=np.concatenate([ported.rows, np.array(stand_ins, np.int32)])
        )
    if not is_unshifted:
        find_rebasing(source, pair, list(compress(described, is_aligned)), chosen[is_aligned], plan)

    joins = max((each.joins for each in described), default=0)
    places = value_loops.STATES_OF_JOIN * joins
    states = np.empty((2 * places + 1, values.STATE), np.int64)
    homes, is_own, progress = np.empty((3, places), np.int64)
    shared, uses = np.empty(value_loops.SHARED, np.int64), np.empty(REGISTERS, np.int64)
    work = value_loops.Work(_ENTRY, _ENTRY.copy(), states, homes, is_own, shared, progress, uses, found)
    value_loops.compare(pair, functions, is_aligned, plan, work)
    records = used(found)
    for record in records[records[:, AT] >= rows].tolist():
        records[records[:, AT] == record[AT], AT] = np.argmax(plan.stand_ins == record[AT])
    return records, Twins(source, ported, mapped[:, pairs.COUNTERPART], plan.origins), chosen[is_aligned]


def _pair(source: Program, ported: Program, is_replaced: Mask) -> pairs.Pair:
    tables = operations(ported.machine)(), COLUMN_TABLE(), OPERAND_TABLE()
    accesses = pairs.Accesses(*ported.accesses[:3])
    return pairs.Pair(source.rows, ported.rows, is_replaced, *tables, accesses, meanings(ported.machine))


def _align(
    pair: pairs.Pair, ported: Program, functions: Table[Function], plan: pairs.Map, is_aligned: Mask, found: Records
) -> list[list[int]]:
    """Fill in the map, and return the stand-ins of the replacement sequences."""
    stand_ins: list[list[int]] = []
    cursor = np.array([0, NONE, 0, NONE], np.int64)
    while not alignment_loops.align(pair, functions, cursor, plan, is_aligned, found):
        number, origin, at, _ = cursor.tolist()
        old, (end, window) = pair.source[origin].tolist(), np.asarray(functions)[["end", "window"]].item(number)
        sequence: Sequence | Lookup | None
        if replacement_of(FORMS[old[FORM]], ported.machine):
            sequence = find_sequence(old, ported, at, end)
        else:
            sequence = find_detour(old, ported, at, end, is_unshifted=not window)
        cursor[alignment_loops.SEQUENCE_END] = sequence.last if sequence else end
        if sequence:
            plan.stand_ins[sequence.first] = len(ported.rows) + len(stand_ins)
            stand_ins.append(sequence.stand_in)
    return stand_ins


def _describe(source: Program, ported: Program, chosen: Indices, window: int) -> list[Function]:
    joins = ported.flow.joins.searchsorted(ported.starts).tolist()
    old_starts, starts = source.starts.tolist(), ported.starts.tolist()
    old, new = source.cubin.functions, ported.cubin.functions
    return [
        Function(
            source_start=old_starts[at],
            source_end=old_starts[at + 1],
            start=starts[at],
            end=starts[at + 1],
            source_base=old[at].parameter_base,
            base=new[at].parameter_base,
            frame=old[at].frame_size,
            growth=new[at].frame_size - old[at].frame_size,
            is_kernel=old[at].is_kernel,
            shared_base=ported.machine.shared_base,
            window=window,
            first_join=joins[at],
            joins=joins[at + 1] - joins[at],
            has_other_warps=source.machine.resident_warps != ported.machine.resident_warps,
        )
        for at in chosen.tolist()
    ]
