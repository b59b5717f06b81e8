"""Run the checks on a cubin, and say of each function what they found."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from relower.check.equivalence.differences import find_differences
from relower.check.equivalence.interface import compare_modules
from relower.check.faults import AT, NONE, Fault, Records
from relower.check.findings import Finding, finding
from relower.check.hazards import find_hazards
from relower.check.known_forms import find_unknown_forms
from relower.check.machines import MACHINES, Machine
from relower.check.program import Program
from relower.containers.cubin import Cubin, Function
from relower.containers.cubin.batches import Share, batches, deal
from relower.containers.cubin.repeats import Repeats
from relower.errors import Reason, Refused
from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, PT, Mask
from relower.sass.forms import UNKNOWN, flags

_IS_TRAP = flags(lambda form: form.mnemonic == "BPT")


@dataclass(frozen=True)
class Verdict:
    name: str
    is_kernel: bool
    instructions: int
    traps: bool  # at once: it stands in for a refused function, and is not compared
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_checkable(self) -> bool:
        return all(each.fault is not Fault.NOT_CHECKABLE for each in self.findings)


def check_cubin(cubin: Cubin, source: Cubin | None = None, *, known_forms: bool, most: int = 1) -> list[Verdict]:
    """Hazards, up to `most` for each function; known forms if asked; and equivalence if there is a source."""
    problems = _compare_wholes(source, cubin) if source and cubin.functions else []
    (verdicts,) = _check_code([cubin], [source] if source and not problems else None, known_forms, most)
    for verdict in verdicts if problems else ():
        verdict.findings.insert(0, Finding(Fault.WRONG_INTERFACE, None, problems[-1]))
    return verdicts


def check_ports(cubins: Sequence[Cubin], sources: Sequence[Cubin]) -> list[list[Verdict]]:
    """The same as all checks of each, in less time. Two ports of a source that say the same are judged once."""
    verdicts: dict[int, list[Verdict]] = {}
    alike: dict[int, int] = {}  # each with the first that is the same
    earlier: dict[tuple[int, Machine], int] = {}
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for at, (cubin, source) in enumerate(zip(cubins, sources, strict=True)):
        if not cubin.functions or _compare_wholes(source, cubin):
            verdicts[at] = check_cubin(cubin, source, known_forms=True)
        elif (first := earlier.setdefault((id(source), MACHINES[cubin.sm]), at)) < at and _agree(cubins[first], cubin):
            alike[at] = first
        else:
            groups[source.sm, cubin.sm].append(at)
    for group in groups.values():
        found = _check_code([cubins[at] for at in group], [sources[at] for at in group], known_forms=True, most=1)
        verdicts |= zip(group, found, strict=True)
    return [verdicts[alike.get(at, at)] for at in range(len(cubins))]


def _agree(one: Cubin, other: Cubin) -> bool:
    return one.functions == other.functions and all(
        first.attributes == second.attributes for first, second in zip(one.parts, other.parts, strict=True)
    )


def _check_code(cubins: list[Cubin], sources: list[Cubin] | None, known_forms: bool, most: int) -> list[list[Verdict]]:
    repeats = Repeats(cubins, sources) if sources else Repeats(cubins)
    ports, originals = repeats.without(cubins), repeats.without(sources) if sources else None
    verdicts: list[list[Verdict]] = [[] for _ in cubins]
    for batch in batches(ports):
        source = _joined(originals, batch) if originals else None
        deal(batch, _check(Program.of(_joined(ports, batch)), source, known_forms, most), verdicts)
    return [
        list(map(_named, found, cubin.functions)) for cubin, found in zip(cubins, repeats.spread(verdicts), strict=True)
    ]


def _named(verdict: Verdict, function: Function) -> Verdict:
    """A repeat has the verdict of its first."""
    return (
        verdict if verdict.name == function.name else replace(verdict, name=function.name, findings=[*verdict.findings])
    )


def _joined(cubins: list[Cubin], batch: list[Share]) -> Cubin:
    """Only its architecture and its functions mean anything."""
    functions = tuple(each for cubin, share in batch for each in cubins[cubin].functions[share])
    parts = [each for cubin, share in batch for each in cubins[cubin].parts[share]]
    return replace(cubins[batch[0].cubin], functions=functions, parts=parts)


def _compare_wholes(source: Cubin, ported: Cubin) -> list[str]:
    old, new = MACHINES.get(source.sm), MACHINES.get(ported.sm)
    if not old or old.lowered or not new or not new.lowered:
        detail = f"code for sm_{ported.sm} is never ported from code for sm_{source.sm}"
        raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, detail)
    problems = list(compare_modules(source, ported))
    if [each.name for each in source.functions] != [each.name for each in ported.functions]:
        problems.append("the two cubins do not have the same functions")
    return problems


def _check(program: Program, source: Cubin | None, known_forms: bool, most: int) -> list[Verdict]:
    firsts = program.rows[program.starts[:-1]]
    traps = _IS_TRAP()[firsts[:, FORM]] & (firsts[:, GUARD] == PT) & (firsts[:, GUARD_NEGATED] == 0)
    sizes = np.diff(program.starts).tolist()
    verdicts = [
        Verdict(function.name, function.is_kernel, size, is_trap)
        for function, size, is_trap in zip(program.cubin.functions, sizes, traps.tolist(), strict=True)
    ]
    for number in np.flatnonzero(~program.is_readable).tolist():
        verdicts[number].findings.append(_unreadable(program, number))
    chosen = program.is_readable & ~traps
    if source:
        _compare(Program.of(source), program, chosen, verdicts)
    if known_forms:
        _add(verdicts, find_unknown_forms(program, chosen), program)
    _add(verdicts, find_hazards(program, chosen, most), program)
    return verdicts


def _compare(source: Program, ported: Program, chosen: Mask, verdicts: list[Verdict]) -> None:
    for number in np.flatnonzero(chosen & ~source.is_readable).tolist():
        verdicts[number].findings.append(Finding(Fault.NO_COUNTERPART, None, _unreadable(source, number).detail))
    records, others = find_differences(source, ported, np.flatnonzero(chosen & source.is_readable))
    _add(verdicts, records, ported, source)
    for number, fault, detail in others:
        verdicts[number].findings.append(Finding(fault, None, detail))


def _unreadable(program: Program, number: int) -> Finding:
    first = program.starts.item(number)
    at = first + int(np.argmax(program.forms[first:] == UNKNOWN.number))
    return finding([Fault.NOT_CHECKABLE, at, NONE, NONE, 0, 0], program)


def _add(verdicts: list[Verdict], records: Records, program: Program, source: Program | None = None) -> None:
    if len(records):
        for owner, record in zip(
            program.owners(records[:, AT].astype(np.int64)).tolist(), records.tolist(), strict=True
        ):
            verdicts[owner].findings.append(finding(record, program, source))
