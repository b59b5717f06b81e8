"""One kernel's source and ported code, side by side."""

from dataclasses import dataclass

from relower.arch import ARCHITECTURES, Target
from relower.containers.cubin import read_cubin, require_portable
from relower.errors import BadInput, Refused
from relower.retarget.analysis import Analysis
from relower.retarget.legalising import Avoids, avoids_nothing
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
    retried: Refused | None = None  # why the steps are those of the safe lowering


def explain(
    blob: bytes, kernel_name: str, target: Target, *, safe: bool = False, avoids: Avoids = avoids_nothing
) -> Explanation:
    source = read_cubin(blob)
    require_portable(source)
    is_linked = source.is_linked
    functions = [function for function in source.functions if is_linked or function.name == kernel_name]
    number = next((number for number, function in enumerate(functions) if function.name == kernel_name), None)
    if number is None:
        raise BadInput(f"no kernel is named {kernel_name}")
    lowering, code, _ = lower_functions(Analysis(functions, ARCHITECTURES[source.sm]), target, safe=safe, avoids=avoids)
    refusal, (first, end) = lowering.refusals.get(number), lowering.program.bounds[number : number + 2].tolist()

    rules: list[dict[str, None]] = [{} for _ in range(first, end)]
    for name, sites in lowering.applied:
        for at in sites[(first <= sites) & (sites < end)].tolist() if name and not refusal else ():
            rules[at - first][name] = None

    landings = code.landings[first : end + 1] - code.landings[first]
    ported = [] if refusal else listing(code.rows[code.landings[first] : code.landings[end]])
    steps = (
        Step(at * INSTRUCTION_BYTES, line, tuple(ported[landings[at] : landings[at + 1]]), tuple(rules[at]))
        for at, line in enumerate(listing(lowering.program.rows[first:end]))
    )
    return Explanation(tuple(steps), refusal)
