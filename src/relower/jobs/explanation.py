"""Find one kernel in an input, and show how it is ported."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from relower.arch import SOURCES, Target
from relower.containers.cubin import read_cubin
from relower.containers.fatbin import Image
from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.errors import BadInput, Reason, Refused
from relower.jobs.checked import avoids_unproven, checked_port
from relower.jobs.names import counted, demangled, naming, shortened
from relower.jobs.survey.gpu_files import GpuFile, in_input
from relower.jobs.survey.inputs import expand
from relower.jobs.survey.plan import plan
from relower.jobs.survey.support import supports_of
from relower.retarget import Explanation, explain

_MOST_SUGGESTED = 5


@dataclass(frozen=True)
class FoundKernel:
    name: str
    file: str
    image: Image


def explain_kernel(
    path: Path, part: str, target: Target, safe: bool, limits: Mapping[str, int]
) -> tuple[FoundKernel, Explanation]:
    with naming(str(path)), closing(Spool()) as spool:
        kernels: dict[str, FoundKernel] = {}  # a template's copies in several cubins count as one
        for file in _files(path, spool, Limits().changed(limits)):
            for image in _source_images(file, target):
                for function in read_cubin(image.packed().unpack()).functions:
                    kernels.setdefault(function.name, FoundKernel(function.name, file.name, image))
        if not kernels:
            raise Refused(Reason.UNSUPPORTED_ARCHITECTURE, "it has no kernel that relower ports; see `relower doctor`")
        kernel = kernels[_choose(list(kernels), part)]
        return kernel, _explain_as_ported(kernel.image.packed().unpack(), kernel.name, target, safe)


def _explain_as_ported(blob: bytes, name: str, target: Target, safe: bool) -> Explanation:
    """The lowering that a port would keep, or the one that a check refused."""
    outcome = next(each for each in checked_port(blob, target, safe=safe).outcomes if each.name == name)
    steps = explain(blob, name, target, safe=safe or bool(outcome.retried), avoids=avoids_unproven).steps
    return Explanation(steps, outcome.refusal, outcome.retried)


def _files(path: Path, spool: Spool, limits: Limits) -> Iterator[GpuFile]:
    for source in expand(path):
        yield from (file for file in in_input(source.open(limits), spool, limits) if not file.product)


def _source_images(file: GpuFile, target: Target) -> Iterator[Image]:
    """Those that a port would take first, even of a file that it would leave alone."""
    cards = [choice.card for choice in plan(file, target, force=True).choices] + [source.sm for source in SOURCES]
    for support in supports_of(file, file.binary.fatbins if file.binary else [], target.sm, None):
        yield from next(filter(None, map(support.loaded_by, cards)), []) if not support.product else []


def _choose(names: list[str], part: str) -> str:
    readable = {name: demangled(name) for name in names}
    whole = [name for name, text in readable.items() if part in (name, text, text.partition("(")[0])]
    matches = whole or [name for name, text in readable.items() if part in name or part in text]
    if len(matches) == 1:
        return matches[0]
    some = "; ".join(shortened(readable[name], 200) for name in (matches or names)[:_MOST_SUGGESTED])
    if matches:
        raise BadInput(f"{part!r} is part of {counted(len(matches), 'name')}, such as {some}")
    raise BadInput(f"{part!r} is part of no kernel's name; it has {counted(len(names), 'kernel')}, such as {some}")
