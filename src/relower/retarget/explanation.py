"""One kernel's source and ported code, side by side."""

from dataclasses import dataclass

from relower.arch import ARCHITECTURES, Target
from relower.containers.cubin import read_cubin, require_portable
from relower.errors import BadInput, Refused
from relower.retarget.analysis import Analysis
from relower.retarget.pipeline import lower_functions
from relower.sass.columns import INSTRUCTION_BYTES
from relower.sass.text import listing


@dataclass(frozen=True)
class Step:
    """A source instruction and what it became. Each text starts with its control bits."""

    offset: int
    source: str
    ported: tuple[str, ...]  # empty if the kernel is refused
    rules: tuple[str, ...]  # empty if it was only encoded and timed anew


@dataclass(frozen=True)
class Explanation:
    steps: tuple[Step, ...]
    refusal: Refused | None


def explain(blob: bytes, kernel_name: str, target: Target, *, safe: bool = False) -> Explanation:
    source = read_cubin(blob)
    require_portable(source)
    functions = [function for function in source.functions if function.name == kernel_name]
    if not functions:
        raise BadInput(f"no kernel is named {kernel_name}")
    lowering, code, _ = lower_functions(Analysis(functions[:1], ARCHITECTURES[source.sm]), target, safe=safe)
    refusal = lowering.refusals.get(0)

    rules: list[dict[str, None]] = [{} for _ in lowering.program.rows]
    for name, sites in lowering.applied:
        for at in sites.tolist() if name and not refusal else ():
            rules[at][name] = None

    ported = [] if refusal else listing(code.rows)
    steps = (
        Step(at * INSTRUCTION_BYTES, line, tuple(ported[code.landings[at] : code.landings[at + 1]]), tuple(rules[at]))
        for at, line in enumerate(listing(lowering.program.rows))
    )
    return Explanation(tuple(steps), refusal)
