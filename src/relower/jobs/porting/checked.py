"""Port one cubin, and keep only what passes the checks."""

from relower.arch import Target
from relower.check import Finding, check_cubin
from relower.containers.cubin import read_cubin
from relower.errors import Reason, Refused
from relower.retarget import Ported, retarget

_REASONS = {"hazards": Reason.HAZARD, "known forms": Reason.UNPROVEN_FORM, "equivalence": Reason.NOT_EQUIVALENT}


def checked_port(blob: bytes, target: Target, *, safe: bool) -> Ported:
    """Port a cubin, and refuse each function whose port fails a check."""
    source, refusals = read_cubin(blob), dict[str, Refused]()
    while True:  # what is handed back is what was checked, so a cubin with new traps is checked again
        ported = retarget(source, target, safe=safe, refusing=refusals)
        verdicts = check_cubin(read_cubin(ported.cubin), source, known_forms=True)
        failures = {each.name: _refusal(each.findings[0]) for each in verdicts if each.findings}
        if not failures:
            return ported
        if failures.keys() <= refusals.keys():  # the fault is not in any function's code
            raise next(iter(failures.values()))
        refusals |= failures


def _refusal(finding: Finding) -> Refused:
    return Refused(_REASONS[finding.check], f"its port failed a check, {finding}")
