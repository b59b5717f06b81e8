"""Hazards: a register used before its value is there, or changed before it has been read, on any path."""

from functools import cache, partial
from itertools import permutations, product

import numpy as np

from relower.check import hazard_loops, policy
from relower.check import hazard_tables as tables
from relower.check.faults import Records, new_records, used
from relower.check.habits import DISTANCE_KINDS, ORDER_KINDS, Habits, habits_of
from relower.check.hazard_tables import Function, Issue, Passage, Recent, Start
from relower.check.lanes import LANES, LOADS_AND_STORES, QUEUES, arrives_with_reads, lane_of, queue_of, stall_class
from relower.check.machines import Machine
from relower.check.program import Program
from relower.compiled import blank_table, table_of
from relower.sass.access import MOST_PORTS, Port, ports
from relower.sass.columns import GUARD, REGISTERS, A, C, E, Ints, Mask
from relower.sass.forms import Form, records
from relower.sass.syntax import Kind, Trait, Unit

_LANE_NUMBERS = {lane: number for number, lane in enumerate(LANES)}
_NEVER_DRAIN = ("EXIT", "RET", "CALL", "BAR")


class Timing:
    """One architecture's rules, as tables for the loops."""

    def __init__(self, machine: Machine, habits: Habits) -> None:
        self._machine, self._stalls = machine, policy.SAFE_STALLS | habits.stalls
        self._forms = records(Issue, self._describe_form)
        self._ports = records(Passage, partial(_describe_ports, machine))
        self.distances = _distances(machine, habits)
        longest = self.distances.max(axis=2)
        self._reach = np.array([longest[tables.WRITE_AFTER_READ], longest[: tables.WRITE_AFTER_READ].max(axis=0)])
        self._longest, self.orders = int(longest.max()), _orders(habits)

    def rules(self) -> tables.Rules:
        followers = ((self.orders != 0) << tables.FIRST_QUEUE + np.arange(len(QUEUES))).sum(axis=1)
        return tables.Rules(
            self._forms(), self._ports(), self.distances, self._reach, self._longest, self.orders, followers
        )

    def _describe_form(self, form: Form) -> Issue:
        drain = 0 if form.mnemonic != "DEPBAR" else tables.DRAINS_TO_COUNT if E in form.operands else tables.DRAINS_LIST
        return Issue(
            queue=QUEUES.index(queue_of(self._machine, form)),
            least_stall=self._stalls.get(stall_class(form), 1),
            reusable=_reusable(self._machine, form),
            drain=drain,
            can_drain=form.mnemonic not in _NEVER_DRAIN,
            gap=policy.AFTER_BARRIER * (stall_class(form) == "BAR.SYNC"),
            is_shared=form.has(Trait.SHARED_ACCESS),
        )


@cache
def timing_of(machine: Machine) -> Timing:
    return Timing(machine, habits_of(machine))


def find_hazards(program: Program, chosen: Mask, most: int, timing: Timing | None = None) -> Records:
    """Up to `most` records for each of the chosen functions."""
    rules = (timing or timing_of(program.machine)).rules()
    starts, listed = program.starts.tolist(), program.cubin.functions
    numbers = np.flatnonzero(chosen).tolist()
    functions = table_of(Function, [Function(starts[at], starts[at + 1], listed[at].registers) for at in numbers])
    flow = program.flow
    states = np.zeros((6 * len(flow.edges) + 64, hazard_loops.STATE), np.int64)
    joins, stack = np.split(states, [2 * len(flow.edges) + 1])
    digests, starts = np.empty((len(program.rows), tables.DIGEST), np.int64), blank_table(Start, len(program.rows))
    work = tables.Work(
        digests,
        starts,
        blank_table(Recent, REGISTERS),
        joins,
        stack,
        new_records(most * len(functions)),
        new_records(1),
    )
    code = tables.Code(program.rows, *program.accesses, flow.nodes, flow.edges)
    hazard_loops.find_hazards(code, rules, work, functions, program.machine.uniform_registers, most)
    return used(work.found)


def _distances(machine: Machine, habits: Habits) -> Ints:
    table = np.zeros((len(DISTANCE_KINDS), len(LANES), len(LANES)), np.int32)
    for name, kind in DISTANCE_KINDS.items():
        for (row, first), (column, second) in product(enumerate(LANES), repeat=2):
            if first.file == second.file:
                seen = habits.distances.get(name, {}).get(str(first), {}).get(second.path)
                kept = policy.safe(machine, kind, first, second) if seen is None else seen
                table[kind, row, column] = max(kept, policy.floor(machine, kind, first, second))
    return table


def _orders(habits: Habits) -> Ints:
    orders = np.zeros((len(QUEUES), len(QUEUES)), np.int32)
    for kind, pairs in habits.orders.items():
        for first, seconds in pairs.items():
            orders[QUEUES.index(first), [QUEUES.index(each) for each in seconds]] |= ORDER_KINDS[kind]
    # Where ptxas lets one kind of load or store stand for another, they all read their registers through one unit.
    memory = [QUEUES.index(each) for each in LOADS_AND_STORES]
    if any(orders[first, second] & tables.COVERS_SOURCES for first, second in permutations(memory, 2)):
        orders[np.ix_(memory, memory)] |= tables.COVERS_SOURCES
    # What reads its sources later writes later still.
    orders[orders & tables.COVERS_SOURCES != 0] |= tables.WRITES_AFTER_SOURCES
    return orders


def _reusable(machine: Machine, form: Form) -> int:
    is_restricted = machine.reuses_only_mma_b and form.unit in (Unit.FLOAT_MMA, Unit.INTEGER_MMA)
    operands = (each for each in form.operands.values() if not (is_restricted and each.column in (A, C)))
    return sum({operand.reuse for operand in operands})


def _describe_port(machine: Machine, form: Form, port: Port) -> Passage:
    """Predicates are read at issue, and so are uniform registers other than an index."""
    operand, walk = port.operand, tables.DISTANCES
    is_data = operand.kind in (Kind.REGISTER, Kind.UNIFORM)
    if queue_of(machine, form) and operand.column != GUARD:
        if operand.writes:
            walk = tables.SOURCES if arrives_with_reads(form, port) else tables.RESULTS
        elif operand.kind is Kind.REGISTER or (is_data and form.unit is Unit.UNIFORM_CONSTANT):
            walk = tables.SOURCES
    alignment = min(form.count(operand), 4) if is_data and port.word == 0 else 1
    return Passage(lane=_LANE_NUMBERS[lane_of(machine, form, port)], walk=walk, slot=operand.reuse, alignment=alignment)


def _describe_ports(machine: Machine, form: Form) -> list[Passage]:
    described = [_describe_port(machine, form, port) for port in ports(form)]
    return described + [Passage()] * (MOST_PORTS - len(described))
