"""Equivalence: the port does what its source did, instruction by instruction."""

from itertools import compress

import numpy as np

from relower.check import graph
from relower.check.equivalence import alignment_loops, pairs, value_loops, values
from relower.check.equivalence.bank0 import meanings
from relower.check.equivalence.interface import Twin, compare_interfaces
from relower.check.equivalence.operations import COLUMN_TABLE, OPERAND_TABLE, operations
from relower.check.equivalence.pairs import Function
from relower.check.equivalence.sequences import find_sequence, replaced_forms
from relower.check.equivalence.window import find_rebasing
from relower.check.faults import AT, NONE, Fault, Records, new_records, used
from relower.check.program import Program
from relower.compiled import Table, table_of
from relower.sass.columns import REGISTERS, Indices, Mask

_ENTRY = values.at_entry()
_MOST_RESULTS = 16


def find_differences(source: Program, ported: Program, chosen: Indices) -> tuple[Records, list[tuple[int, Fault, str]]]:
    """At most one record for each of the chosen functions, and what is wrong outside their code, by function."""
    described = _describe(source, ported, chosen)
    functions = table_of(Function, described)
    mapped, rows = np.zeros((len(source.rows), pairs.MAP_FIELDS), np.int32), len(ported.rows)
    plan = pairs.Map(mapped, np.empty(rows, np.int32), np.zeros(rows, np.int32), ported.flow.nodes, ported.flow.edges)
    is_aligned, found = np.zeros(len(functions), np.bool_), new_records(len(functions))
    stand_ins = _align(source, ported, functions, plan, is_aligned, found)
    pair = _pair(source, ported, stand_ins)
    find_rebasing(source, pair, list(compress(described, is_aligned)), chosen[is_aligned], plan)

    joins = max((each.joins for each in described), default=0)
    states = np.empty((value_loops.STATES_OF_JOIN * joins + 2, values.STATE), np.int64)
    states[-1] = _ENTRY
    work = value_loops.Work(
        states, np.empty(len(states), np.int64), np.empty(REGISTERS + 2 * _MOST_RESULTS, np.int64), found
    )
    value_loops.compare(pair, functions, is_aligned, plan, work)
    records = used(found)
    for record in records[records[:, AT] >= rows].tolist():
        records[records[:, AT] == record[AT], AT] = np.argmax(plan.stand_ins == record[AT])
    twins = (
        Twin(source, ported, each, mapped[:, pairs.COUNTERPART], plan.origins) for each in chosen[is_aligned].tolist()
    )
    return records, [(twin.number, *problem) for twin in twins for problem in compare_interfaces(twin)]


def _pair(source: Program, ported: Program, stand_ins: list[list[int]]) -> pairs.Pair:
    rows = np.concatenate([ported.rows, np.array(stand_ins, np.int32)]) if stand_ins else ported.rows
    machine = ported.machine
    tables = replaced_forms(machine)(), operations(machine)(), COLUMN_TABLE(), OPERAND_TABLE(), meanings(machine)
    return pairs.Pair(source.rows, rows, *tables)


def _align(
    source: Program, ported: Program, functions: Table[Function], plan: pairs.Map, is_aligned: Mask, found: Records
) -> list[list[int]]:
    """Fill in the map, and return the stand-ins of the replacement sequences."""
    stand_ins: list[list[int]] = []
    pair, cursor = _pair(source, ported, []), np.array([0, NONE, 0, NONE], np.int64)
    while not alignment_loops.align(pair, functions, cursor, plan, is_aligned, found):
        number, origin, at, _ = cursor.tolist()
        end = np.asarray(functions)["end"].item(number)
        sequence = find_sequence(source.rows[origin].tolist(), ported, at, end)
        cursor[alignment_loops.SEQUENCE_END] = sequence.last if sequence else end
        if sequence:
            plan.stand_ins[sequence.first] = len(ported.rows) + len(stand_ins)
            stand_ins.append(sequence.stand_in)
    return stand_ins


def _describe(source: Program, ported: Program, chosen: Indices) -> list[Function]:
    joins = np.searchsorted(np.flatnonzero(ported.flow.nodes[:, graph.KIND] & graph.JOIN), ported.starts).tolist()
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
            growth=new[at].frame_size - old[at].frame_size,
            is_kernel=old[at].is_kernel,
            shared_base=ported.machine.shared_base,
            first_join=joins[at],
            joins=joins[at + 1] - joins[at],
            has_other_warps=source.machine.resident_warps != ported.machine.resident_warps,
        )
        for at in chosen.tolist()
    ]
