"""Port one cubin, and keep only what passes the checks."""

from collections.abc import Sequence
from dataclasses import replace

from relower.arch import Target
from relower.check import Finding, check_cubin, is_unproven
from relower.containers.cubin import read_cubin
from relower.errors import Reason, Refused
from relower.retarget import Draft, Ported, drafts
from relower.sass.forms import Form

_REASONS = {"hazards": Reason.HAZARD, "known forms": Reason.UNPROVEN_FORM, "equivalence": Reason.NOT_EQUIVALENT}


def avoids_unproven(target: Target, form: Form) -> bool:
    return is_unproven(target.sm, form)


def checked_port(blob: bytes, target: Target, *, safe: bool) -> Ported:
    (draft,) = drafts_of(blob, [target], safe=safe)
    return checked(draft, safe=safe)


def drafts_of(blob: bytes, targets: Sequence[Target], *, safe: bool) -> list[Draft]:
    return drafts(read_cubin(blob), targets, safe=safe, avoids=avoids_unproven)


def checked(draft: Draft, *, safe: bool) -> Ported:
    """A function whose tuned lowering is refused, or fails a check, gets the safe one. If that fails too, it traps."""
    firsts: dict[str, Refused] = {}
    refusals: dict[str, Refused] = {}
    failures = draft.refusals
    while True:  # what is handed back is what was checked, so a cubin that has changed is checked again
        untried = {} if safe else {name: why for name, why in failures.items() if name not in firsts}
        refusals |= {name: firsts.get(name, why) for name, why in failures.items() if name not in untried}
        if untried:
            firsts |= untried
            draft = draft.with_safe(untried, avoids_unproven)
            refusals |= {name: untried[name] for name in untried.keys() & draft.refusals}
        ported = draft.write(refusals)
        verdicts = check_cubin(read_cubin(ported.cubin), draft.source, known_forms=True)
        failures = {each.name: _refusal(each.findings[0]) for each in verdicts if each.findings}
        if not failures:
            return _with_retries(ported, firsts) if firsts else ported
        if failures.keys() <= refusals.keys():  # the fault is not in any function's code
            raise next(iter(failures.values()))


def _with_retries(ported: Ported, firsts: dict[str, Refused]) -> Ported:
    outcomes = (each if each.refusal else replace(each, retried=firsts.get(each.name)) for each in ported.outcomes)
    return replace(ported, outcomes=tuple(outcomes))


def _refusal(finding: Finding) -> Refused:
    return Refused(_REASONS[finding.check], f"its port failed a check, {finding}")
