"""The scheduler's distances and the hazard check's are written apart. Wherever they differ, a sound port is refused."""

from itertools import product
from typing import NamedTuple

import pytest

from relower.arch import TARGETS
from relower.check import hazard_tables as rules
from relower.check.hazards import timing_of
from relower.check.lanes import lane_of
from relower.check.machines import MACHINES
from relower.sass.access import ports
from relower.sass.forms import UNKNOWN, identify
from relower.sass.latencies import distances, tables
from tools.random_words import random_words

NEVER_EMITTED = ("dual.64", "half.mma")  # the table has them so that native code can be read


class Access(NamedTuple):
    writes: bool
    lane: int  # the check's class
    is_timed: bool  # and not guarded by a scoreboard
    kind: int  # the scheduler's class
    gap: int  # its lag or hold
    pipe: int
    pipe_gap: int
    stall: int


def kinds_of_access(target, safe):
    """With an example of each."""
    forms = {identify(word, target.isa) for word in random_words(target.isa, 8)} - {UNKNOWN}
    machine = MACHINES[target.sm]
    checked = timing_of(machine).rules().ports
    own, issues = (table() for table in tables(target.timing, safe=safe))
    return {
        Access(
            port.operand.writes,
            checked[form.number, at]["lane"],
            checked[form.number, at]["walk"] == rules.DISTANCES,
            *own[form.number, at].item(),
            *issues[form.number].item()[:3],
        ): f"{form.mnemonic} {'writes' if port.operand.writes else 'reads'} {lane_of(machine, form, port)}"
        for form in sorted(forms, key=lambda form: form.bits)
        for at, port in enumerate(ports(form))
        if lane_of(machine, form, port).path not in NEVER_EMITTED
    }


@pytest.mark.parametrize("safe", [False, True], ids=["tuned", "safe"])
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_the_scheduler_keeps_every_distance_that_the_check_asks_for(target, safe):
    reads, writes = distances(target.timing, safe=safe)
    asked, kinds, short = timing_of(MACHINES[target.sm]).distances, kinds_of_access(target, safe), set()
    for first, second in product(kinds, repeat=2):
        if not first.is_timed or not (first.writes or second.writes):
            continue
        if not second.writes:
            kept = {rules.READ_AFTER_WRITE: reads[:, first.kind, second.kind].min()}
        elif first.writes:
            plain, guarded = writes[:, first.kind, second.kind]
            kept = {rules.WRITE_AFTER_WRITE: plain, rules.WRITE_AFTER_GUARDED_WRITE: guarded}
        else:
            kept = {rules.WRITE_AFTER_READ: max(first.gap, second.gap)}
        for dependence, cycles in kept.items():
            needed = asked[dependence, first.lane, second.lane]
            if max(cycles, first.stall, first.pipe_gap * (first.pipe == second.pipe)) < needed:
                short.add(f"{kinds[first]}, then {kinds[second]}: {cycles} of {needed} ({dependence})")
    assert sorted(short) == []
    assert len(kinds) > 100
