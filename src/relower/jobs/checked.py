"""Port cubins, and keep only what passes the checks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from relower.arch import Target
from relower.check import Finding, Verdict, check_cubin, check_ports, is_unproven
from relower.containers.cubin import read_cubin, require_portable
from relower.errors import Reason, Refused
from relower.retarget import Draft, Ported, drafts, drafts_together
from relower.sass.forms import Form

_REASONS = {"hazards": Reason.HAZARD, "known forms": Reason.UNPROVEN_FORM, "equivalence": Reason.NOT_EQUIVALENT}


def avoids_unproven(target: Target, form: Form) -> bool:
    return is_unproven(target.sm, form)


def checked_port(blob: bytes, target: Target, *, safe: bool) -> Ported:
    (draft,) = drafts_of(blob, [target], safe=safe)
    return checked(draft, safe=safe)


def checked_ports(blobs: Sequence[bytes], targets: Sequence[Target], *, safe: bool) -> list[list[Ported | Refused]]:
    """The same for each cubin and target. Small cubins share their batches."""
    sources, results = {}, {}
    for at, blob in enumerate(blobs):
        try:
            require_portable(source := read_cubin(blob))
            sources[at] = source
        except Refused as refusal:
            results[at] = [refusal] * len(targets)
    made = drafts_together(list(sources.values()), targets, safe=safe, avoids=avoids_unproven)
    finished = iter(_checked_together([draft for each in made for draft in each], safe))
    return [list(results.get(at) or islice(finished, len(targets))) for at in range(len(blobs))]


def drafts_of(blob: bytes, targets: Sequence[Target], *, safe: bool) -> list[Draft]:
    return drafts(read_cubin(blob), targets, safe=safe, avoids=avoids_unproven)


def _checked_together(made: list[Draft], safe: bool) -> Iterator[Ported | Refused]:
    written = {}
    for at, draft in enumerate(made):
        with suppress(Refused):  # `checked` meets it again
            if not draft.refusals:
                written[at] = draft.write()
    cubins, sources = [read_cubin(each.cubin) for each in written.values()], [made[at].source for at in written]
    failures = dict(zip(written, map(_failures, check_ports(cubins, sources)), strict=True))
    for at, draft in enumerate(made):
        try:
            yield written[at] if failures.get(at) == {} else checked(draft, safe=safe, failures=failures.get(at))
        except Refused as refusal:
            yield refusal


def checked(draft: Draft, *, safe: bool, failures: dict[str, Refused] | None = None) -> Ported:
    """A function whose tuned lowering is refused, or fails a check, gets the safe one. If that fails too, it traps."""
    firsts: dict[str, Refused] = {}
    refusals: dict[str, Refused] = {}
    failures = failures or draft.refusals
    while True:  # what is handed back is what was checked, so a cubin that has changed is checked again
        untried = {} if safe else {name: why for name, why in failures.items() if name not in firsts}
        refusals |= {name: firsts.get(name, why) for name, why in failures.items() if name not in untried}
        if untried:
            firsts |= untried
            draft = draft.with_safe(untried, avoids_unproven)
            refusals |= {name: untried[name] for name in untried.keys() & draft.refusals}
        ported = draft.write(refusals)
        failures = _failures(check_cubin(read_cubin(ported.cubin), draft.source, known_forms=True))
        if not failures:
            return _with_retries(ported, firsts) if firsts else ported
        if failures.keys() <= refusals.keys():  # the fault is not in any function's code
            raise next(iter(failures.values()))


def _with_retries(ported: Ported, firsts: dict[str, Refused]) -> Ported:
    outcomes = (each if each.refusal else replace(each, retried=firsts.get(each.name)) for each in ported.outcomes)
    return replace(ported, outcomes=tuple(outcomes))


def _failures(verdicts: list[Verdict]) -> dict[str, Refused]:
    return {each.name: _refusal(each.findings[0]) for each in verdicts if each.findings}


def _refusal(finding: Finding) -> Refused:
    return Refused(_REASONS[finding.check], f"its port failed a check, {finding}")
