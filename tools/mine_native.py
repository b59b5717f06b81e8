"""Mine what the checks know about ptxas, and write it to src/relower/check/mined/.

    python -m tools.mine_native [--forms] [sm_8x] [sm_90] [sm_100] [sm_103] [sm_110] [sm_12x]

The hazard check runs on native code under the plainly safe policy, and each finding teaches it: a shorter distance,
a shorter stall, or a queue that keeps its order. Only half of the corpus is used; `make native` judges the rest.
With --forms only the list of known forms is made anew, which is quicker.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from enum import Enum, auto
from itertools import chain, product

import numpy as np

from relower.check.faults import AT, FAULT, HAS, OTHER, Fault
from relower.check.habits import DISTANCE_KINDS, FOLDER, ORDER_KINDS, Habits, habits_of
from relower.check.hazards import Timing, find_hazards
from relower.check.known_forms import SIGNALS, features
from relower.check.lanes import LANES, LOADS_AND_STORES, QUEUES, Lane, lane_of, queue_of, stall_class
from relower.check.machines import MACHINES, Machine
from relower.check.program import Program
from relower.containers.cubin import read_cubin
from relower.sass.access import accesses, ports
from relower.sass.columns import FORM, GUARD, NO_SIGNAL, PT
from relower.sass.forms import FORMS, UNKNOWN
from tools import native_code, probe_kernels, texture_ptx, wide_ptx

# By file of habits
SAMPLES = {"sm_8x": (86, 80), "sm_90": (90,), "sm_100": (100,), "sm_103": (103,), "sm_110": (110,), "sm_12x": (120,)}
MOST_FINDINGS = 2000  # for one function in one round
_EXPLANATIONS = {
    Fault.RESULT_NOT_AWAITED: ("covers results", "writes after results"),
    Fault.SOURCE_NOT_RELEASED: ("writes after sources", "covers sources"),
}


class Reach(Enum):
    """Orders are adopted in three rounds, so a bolder one is taken only where nothing else explains native code."""

    OWN_QUEUE = auto()
    ONLY_CURE = auto()
    FIRST_CURE = auto()


class Miner:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.habits = machine, Habits()
        self.timing = Timing(machine, self.habits)

    def findings(self, program: Program, *faults: Fault) -> list[list[int]]:
        found = find_hazards(program, program.is_readable, MOST_FINDINGS, self.timing)
        return found[np.isin(found[:, FAULT], faults)].tolist()

    def learn_distances(self, program: Program) -> None:
        kinds = (Fault.READ_TOO_SOON, Fault.WRITTEN_TOO_SOON, Fault.OVERWRITTEN_TOO_SOON, Fault.SHORT_STALL)
        while True:
            before = repr(self.habits)
            for fault, at, origin, register, has, _ in self._telling(program, self.findings(program, *kinds)):
                if fault == Fault.SHORT_STALL:
                    _lower(self.habits.stalls, stall_class(FORMS[program.rows[at, FORM]]), has)
                else:
                    self._learn_distance(program, Fault(fault), origin, at, register, has)
            if repr(self.habits) == before:
                return
            self.timing = Timing(self.machine, self.habits)

    @staticmethod
    def _telling(program: Program, findings: list[list[int]]) -> Iterable[list[int]]:
        """One finding for each pair of forms and distance."""
        forms = program.forms.tolist()
        return {(each[FAULT], forms[each[AT]], forms[each[OTHER]], *each[HAS:]): each for each in findings}.values()

    def _learn_distance(self, program: Program, fault: Fault, origin: int, at: int, register: int, has: int) -> None:
        is_guarded = program.rows[origin, GUARD] != PT
        kind = {
            Fault.READ_TOO_SOON: "read after write",
            Fault.WRITTEN_TOO_SOON: "write after guarded write" if is_guarded else "write after write",
            Fault.OVERWRITTEN_TOO_SOON: "write after read",
        }[fault]
        for first in _lanes(program, origin, register, writes=fault != Fault.OVERWRITTEN_TOO_SOON):
            for second in _lanes(program, at, register, writes=fault != Fault.READ_TOO_SOON):
                if has < self.timing.distances[DISTANCE_KINDS[kind], LANES.index(first), LANES.index(second)]:
                    _lower(self.habits.distances.setdefault(kind, {}).setdefault(str(first), {}), second.path, has)

    def learn_orders(self, program: Program, reach: Reach) -> None:
        tried = set()
        for finding in self.findings(program, *_EXPLANATIONS):
            first = queue_of(self.machine, FORMS[program.rows[finding[OTHER], FORM]])
            symptom = (finding[FAULT], first, queue_of(self.machine, FORMS[program.rows[finding[AT], FORM]]))
            if symptom in tried:
                continue
            tried.add(symptom)
            if finding not in self.findings(program, *_EXPLANATIONS):
                continue
            guesses = _guesses(Fault(finding[FAULT]), first, reach)
            cures = [(kind, second) for kind, second in guesses if self._cures(program, finding, kind, first, second)]
            if len(cures) == 1 or (cures and reach is Reach.FIRST_CURE):
                kind, second = cures[0]
                self.habits.orders.setdefault(kind, {}).setdefault(first, []).append(second)
                self.timing.orders[QUEUES.index(first), QUEUES.index(second)] |= ORDER_KINDS[kind]

    def _cures(self, program: Program, finding: list[int], kind: str, first: str, second: str) -> bool:
        place = QUEUES.index(first), QUEUES.index(second)
        known = self.timing.orders[place]
        self.timing.orders[place] |= ORDER_KINDS[kind]
        chosen = np.arange(len(program.cubin.functions)) == program.owners(np.array([finding[AT]]))
        found = find_hazards(program, chosen, MOST_FINDINGS, self.timing)
        self.timing.orders[place] = known
        return not ((found[:, : OTHER + 1] == finding[: OTHER + 1]).all(axis=1)).any()


def _guesses(fault: Fault, first: str, reach: Reach) -> list[tuple[str, str]]:
    """Results return by separate ways, but loads and stores read their registers through one unit."""
    guesses = [(kind, first) for kind in _EXPLANATIONS[fault]]
    if reach is not Reach.OWN_QUEUE and fault is Fault.SOURCE_NOT_RELEASED and first in LOADS_AND_STORES:
        others = [(kind, second) for kind in _EXPLANATIONS[fault] for second in LOADS_AND_STORES if second != first]
        return [*guesses, ("releases sources", "bar"), *others]
    return guesses


def _lower(table: dict[str, int], key: str, value: int) -> None:
    table[key] = min(table.get(key, value), value)


def _lanes(program: Program, at: int, register: int, *, writes: bool) -> Iterator[Lane]:
    form, made = FORMS[program.rows[at, FORM]], accesses(program.rows[at : at + 1])
    listed = list(ports(form))
    for place in made.ports[(made.registers == register) & (made.writes == writes)]:
        yield lane_of(program.machine, form, listed[place])


def seen_features(programs: Iterable[Program]) -> dict[str, list[str]]:
    seen = defaultdict(set)
    for program in programs:
        for column, feature in SIGNALS.items():
            for number in np.unique(program.forms[program.rows[:, column] != NO_SIGNAL]):
                seen[FORMS[number].mnemonic].add(feature)
        for number in np.unique(program.forms):
            seen[FORMS[number].mnemonic].update(features(FORMS[number]))
    return {mnemonic: sorted(each) for mnemonic, each in seen.items() if mnemonic != UNKNOWN.mnemonic}


def programs(cubins: Iterable[bytes]) -> Iterator[Program]:
    return (Program.of(read_cubin(cubin)) for cubin in cubins)


def mine_forms(machine: Machine) -> dict[str, list[str]]:
    """The hazard check does not use this list, so the held-out code may add to it."""
    if not machine.lowered:
        return {}
    (sm,) = SAMPLES[machine.habits]
    generated = [
        *native_code.kernels(sm),
        *probe_kernels.cubins(sm),
        *probe_kernels.rare_forms(sm),
        *wide_ptx.cubins(sm),
        texture_ptx.cubin(sm),
    ]
    return seen_features(programs(chain(generated, *native_code.halves(sm))))


def mine_timing(machine: Machine) -> Habits:
    miner, mined = Miner(machine), []
    for sm in SAMPLES[machine.habits]:
        generated = [
            *probe_kernels.cubins(sm),
            texture_ptx.cubin(sm),
            *(wide_ptx.cubins(sm) if machine.lowered else ()),
        ]
        mined += sorted([*native_code.kernels(sm), *generated, *native_code.halves(sm)[0]], key=len)
    unexplained = []
    for program in programs(mined):
        miner.learn_distances(program)
        miner.learn_orders(program, Reach.OWN_QUEUE)
        unexplained += [program] if miner.findings(program, *_EXPLANATIONS) else []
    for reach, program in product((Reach.ONLY_CURE, Reach.FIRST_CURE), unexplained):
        miner.learn_orders(program, reach)
    return miner.habits


def as_json(value: object, depth: int = 0) -> str:
    """One line for each innermost table, so that a change reads well."""
    if not isinstance(value, dict) or all(isinstance(each, int) for each in value.values()):
        return json.dumps(sorted(value) if isinstance(value, list) else value, sort_keys=True)
    lines = (f"{' ' * (depth + 1)}{json.dumps(key)}: {as_json(value[key], depth + 1)}" for key in sorted(value))
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"


if __name__ == "__main__":
    for name in [each for each in SAMPLES if each in sys.argv] or SAMPLES:
        machine = MACHINES[SAMPLES[name][0]]
        timing = habits_of(machine) if "--forms" in sys.argv else mine_timing(machine)
        habits = replace(timing, forms=mine_forms(machine))
        (FOLDER / f"{name}.json").write_text(as_json(asdict(habits)) + "\n")
