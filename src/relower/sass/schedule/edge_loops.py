"""The flow graph as the stalls need it, so that a branch waits only for what the code at its target uses."""

from relower.compiled import Table, compiled
from relower.sass.columns import FORM, Ints, Rows
from relower.sass.schedule.flow import Flow
from relower.sass.schedule.stalls_loops import FALLEN_INTO, LONGEST_STALL_WHILE_ISSUING, UNRELATED, UNSEEN, IssueTiming


@compiled
def mark_edges(rows: Rows, issues: Table[IssueTiming], graph: Flow, aims: Ints, arrivals: Ints) -> None:
    """By instruction: where it branches to, and what it is to the one before it."""
    for block in range(len(graph.is_entry)):
        end, arrival = graph.starts[block + 1], UNRELATED
        for k in range(graph.successor_starts[block], graph.successor_starts[block + 1]):
            arrival = FALLEN_INTO if graph.successors[k] == block + 1 else arrival
            if issues[rows[end - 1, FORM]].branches and aims[end - 1] in (UNSEEN, end):
                aims[end - 1] = graph.starts[graph.successors[k]]
        if end < len(rows):
            arrivals[end] = arrival


@compiled
def pace_across_edges(
    rows: Rows, issues: Table[IssueTiming], graph: Flow, aims: Ints, pipe: int, pace: int, leads: Ints, gaps: Ints
) -> None:
    """Keep `pace` cycles between this pipe's instructions in different blocks. The first's block pays for them.

    `leads`, at first 0, is how soon after each block's start one may come. The first sweep only learns it for loops.
    """
    for sweep in range(2):
        for block in range(len(leads) - 1, -1, -1):
            lead, payer = pace, graph.starts[block + 1] - 1
            for k in range(graph.successor_starts[block], graph.successor_starts[block + 1]):
                lead = min(lead, leads[graph.successors[k]])
            for at in range(payer, graph.starts[block] - 1, -1):
                issue = issues[rows[at, FORM]]
                if issue.transfers:  # a longer gap may go into NOPs, which a jump passes by
                    lead, payer = lead * (aims[at] != UNSEEN) + min(gaps[at], LONGEST_STALL_WHILE_ISSUING), at - 1
                else:
                    lead += gaps[at]
                if issue.pipe == pipe:
                    gaps[payer] += max(pace - lead, 0) * sweep
                    lead = 0
            leads[block] = lead
