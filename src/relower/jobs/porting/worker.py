"""Port some cubins for their targets. This runs in a worker process, so all that goes in and out can be pickled."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from relower.arch import Target
from relower.containers.cubin import architecture, compat_record, read_cubin, restamped
from relower.containers.fatbin import NewImage, Packed
from relower.errors import BadInput, Refused
from relower.retarget.outcome import Outcome, Ported


@dataclass(frozen=True)
class Load:
    """One cubin of a task."""

    packed: Packed
    sm: int
    targets: tuple[Target, ...]


@dataclass(frozen=True)
class Translation:
    image: NewImage | None  # refused functions trap in it
    outcomes: tuple[Outcome, ...]
    refusal: Refused | None = None  # of the whole cubin, which then has no image
    had_line_tables: bool = False

    @property
    def is_clean(self) -> bool:
        return self.refusal is None and all(outcome.refusal is None for outcome in self.outcomes)


def run_task(loads: list[Load], safe: bool) -> list[list[Translation] | BadInput]:
    """For each cubin, a translation for each of its targets. A damaged one does not stop the others."""
    results: list[list[Translation] | BadInput] = []
    for _, run in groupby(loads, key=lambda load: (load.sm, load.targets)):
        alike = list(run)
        try:
            results += translate(alike, safe)
        except BadInput as error:
            results += [error] if len(alike) == 1 else [each for load in alike for each in run_task([load], safe)]
    return results


def translate(loads: list[Load], safe: bool) -> list[list[Translation]]:
    """They have the same architecture and targets."""
    blobs, sm, targets = [load.packed.unpack() for load in loads], loads[0].sm, loads[0].targets
    for found in set(map(architecture, blobs)) - {sm}:
        raise BadInput(f"damaged: a fatbin entry for sm_{sm} holds code for sm_{found}")
    if all(sm in target.restamps for target in targets):
        return [[_with_stamp(blob, target) for target in targets] for blob in blobs]
    from relower.jobs.checked import checked_ports  # loads Numba, which a job with nothing to port never needs

    try:
        results = checked_ports(blobs, targets, safe=safe)
    except Refused as refusal:
        if len(loads) > 1:
            return [each for load in loads for each in translate([load], safe)]
        results = [[refusal] * len(targets)]
    return [list(map(partial(_finished, blob), targets, ports)) for blob, ports in zip(blobs, results, strict=True)]


def _with_stamp(blob: bytes, target: Target) -> Translation:
    try:
        cubin, functions = restamped(blob, target.sm), read_cubin(blob).functions
    except Refused as refusal:
        return _all_refused(blob, refusal)
    outcomes = tuple(
        Outcome(each.name, each.is_kernel, False, None, (each.registers,) * 2, (len(each.code) // 16,) * 2)
        for each in functions
    )
    return Translation(NewImage.pack(cubin, target.sm, compat_record(cubin)), outcomes)


def _finished(blob: bytes, target: Target, ported: Ported | Refused) -> Translation:
    if isinstance(ported, Refused):
        return _all_refused(blob, ported)
    image = NewImage.pack(ported.cubin, target.sm, compat_record(ported.cubin))
    outcomes = tuple(replace(each, counterparts=None) for each in ported.outcomes)  # as large as half the code
    return Translation(image, outcomes, had_line_tables=b".nv_debug_line_sass\0" in blob)


def _all_refused(blob: bytes, refusal: Refused) -> Translation:
    try:
        functions = read_cubin(blob).functions
    except Refused:
        functions = ()
    outcomes = tuple(
        Outcome(each.name, each.is_kernel, False, refusal, (each.registers, 0), (len(each.code) // 16, 0))
        for each in functions
    )
    return Translation(None, outcomes, refusal)
