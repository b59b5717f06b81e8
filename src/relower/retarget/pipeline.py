"""The way of a kernel: decode, analyse, lower, scoreboards, stalls, relocate, encode."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from relower.arch import ARCHITECTURES, Target
from relower.containers.cubin import Body, Cubin, Function, Trap, Use, read_cubin, require_portable, write_portable
from relower.containers.cubin.batches import batches, deal
from relower.containers.cubin.repeats import Repeats
from relower.errors import Reason, Refused
from relower.retarget.analysis import Analysis
from relower.retarget.layout_loops import lay_out_offsets
from relower.retarget.legalising import Avoids, avoids_nothing
from relower.retarget.linking import Links
from relower.retarget.lowering import Code, lower
from relower.retarget.outcome import Outcome, Ported
from relower.retarget.program import Program
from relower.retarget.relocation import relocate, relocated_literals
from relower.retarget.rules.textures import uses_object
from relower.retarget.sites import Lowering
from relower.sass import prologue
from relower.sass.access import accesses
from relower.sass.codec import encode, padded
from relower.sass.columns import INSTRUCTION_BYTES, ORIGIN, Indices, Words
from relower.sass.forms import flags
from relower.sass.schedule.scoreboards import assign_scoreboards
from relower.sass.schedule.stalls import assign_stalls
from relower.sass.syntax import Trait
from relower.sass.text import assemble

_STUB_LENGTH = 3  # the stack pointer's load, EXIT, and the branch to itself that ends every function
_USES = {
    Use.TEXTURES: flags(uses_object),
    Use.SHARED_MEMORY: flags(lambda form: form.has(Trait.SHARED_ACCESS)),
    Use.SPARSE_FLOAT_MMA: flags(lambda form: form.mnemonic == "HMMA" and form["sp"]),
    Use.SPARSE_INTEGER_MMA: flags(lambda form: form.mnemonic == "IMMA" and form["sp"]),
}
_USE = [Use(bits) for bits in range(2 * max(use.value for use in Use))]


class Lowered(NamedTuple):
    lowering: Lowering
    code: Code
    words: Words


def lower_functions(analysis: Analysis, target: Target, *, safe: bool, avoids: Avoids = avoids_nothing) -> Lowered:
    lowering = Lowering(analysis, target, safe=safe)
    code = _schedule(lower(lowering, avoids), lowering)
    relocate(code, analysis.addresses)
    words, misfits = encode(code.rows)
    astray = code.rows[misfits, ORIGIN].astype(np.int64)
    lowering.refusals.add(astray, Reason.GONE_ON_TARGET, "an operand does not fit the target's form")
    return Lowered(lowering, code, words)


def _schedule(code: Code, lowering: Lowering) -> Code:
    bounds, used, target, safe = lowering.program.bounds, accesses(code.rows), lowering.target, lowering.safe
    graph = lowering.analysis.graph._replace(starts=code.landings[lowering.analysis.graph.starts])
    is_starved = assign_scoreboards(code.rows, used, code.landings[bounds], graph, target.timing, safe=safe)
    lowering.refusals.add(bounds[:-1][is_starved], Reason.NO_FREE_SCOREBOARD, "DEPBARs count on all six scoreboards")
    return code.moved(*assign_stalls(code.rows, used, target, safe=safe, graph=graph))


@dataclass(frozen=True)
class Draft:
    """A cubin's functions for one target, before they are written. Both lists run parallel to them."""

    source: Cubin
    target: Target
    results: list[Body | Refused]
    stubs: list[bool]
    links: Links | None  # of a cubin with separately compiled functions

    @property
    def refusals(self) -> dict[str, Refused]:
        results = zip(self.source.functions, self.results, strict=True)
        return {function.name: result for function, result in results if isinstance(result, Refused)}

    def with_safe(self, names: Collection[str], avoids: Avoids) -> "Draft":
        """These functions lowered again, in the safe mode."""
        functions, results = self.source.functions, list(self.results)
        numbers = [number for number, each in enumerate(functions) if self.links or each.name in names]
        chosen = replace(
            self.source, functions=tuple(functions[k] for k in numbers), parts=[self.source.parts[k] for k in numbers]
        )
        ((again,),) = drafts_together([chosen], [self.target], safe=True, avoids=avoids)
        for number, result in zip(numbers, again.results, strict=True):
            results[number] = result if functions[number].name in names else results[number]
        return replace(self, results=results)

    def write(self, refusing: Mapping[str, Refused] | None = None, *, capsule_flag: bool = True) -> Ported:
        """A refused function traps in the result, and so does each one named in `refusing`."""
        functions = self.source.functions
        results = [
            (refusing or {}).get(each.name, result) for each, result in zip(functions, self.results, strict=True)
        ]
        if self.links:
            self.links.settle(functions, results)
        bodies = [result if isinstance(result, Body) else _trap(self.target) for result in results]
        outcomes = tuple(map(_outcome, functions, self.stubs, results, bodies))
        return Ported(write_portable(self.source, self.target.sm, bodies, capsule_flag=capsule_flag), outcomes)


def drafts(source: Cubin, targets: Sequence[Target], *, safe: bool, avoids: Avoids = avoids_nothing) -> list[Draft]:
    require_portable(source)
    return drafts_together([source], targets, safe=safe, avoids=avoids)[0]


def drafts_together(
    sources: Sequence[Cubin], targets: Sequence[Target], *, safe: bool, avoids: Avoids
) -> list[list[Draft]]:
    """By source, which must be portable. One analysis serves all targets; those with equal words share a lowering."""
    repeats = Repeats(sources)
    distinct, links = repeats.without(sources), list[Links | None]([None] * len(sources))
    results: list[list[list[Body | Refused]]] = [[[] for _ in sources] for _ in targets]
    stubs: list[list[bool]] = [[] for _ in sources]
    for batch in batches(distinct):
        machine = ARCHITECTURES[sources[batch[0].cubin].sm]
        analysis = Analysis([each for cubin, share in batch for each in distinct[cubin].functions[share]], machine)
        are_stubs = np.diff(analysis.program.bounds) <= _STUB_LENGTH + prologue.LENGTH * machine.resets_barriers
        deal(batch, are_stubs.tolist(), stubs)
        if not analysis.program.is_kernel.all():
            links[batch[0].cubin] = Links(analysis.calls, analysis.addresses.merged)
        shared: dict[object, list[Body | Refused]] = {}
        for target, so_far in zip(targets, results, strict=True):
            key = target.isa, target.bank0, target.limits, target.timing
            bodies = shared.get(key) or list(_bodies(*lower_functions(analysis, target, safe=safe, avoids=avoids)))
            if all(isinstance(each, Body) for each in bodies):  # a refusal may name its target
                shared[key] = bodies
            deal(batch, bodies, so_far)
    results, stubs = list(map(repeats.spread, results)), repeats.spread(stubs)
    return [
        [Draft(source, target, own[at], stubs[at], links[at]) for target, own in zip(targets, results, strict=True)]
        for at, source in enumerate(sources)
    ]


def retarget(
    cubin: bytes | Cubin,
    target: Target,
    *,
    safe: bool = False,
    refusing: Mapping[str, Refused] | None = None,
    capsule_flag: bool = True,
) -> Ported:
    (draft,) = drafts(cubin if isinstance(cubin, Cubin) else read_cubin(cubin), [target], safe=safe)
    return draft.write(refusing, capsule_flag=capsule_flag)


def _bodies(lowering: Lowering, code: Code, words: Words) -> Iterator[Body | Refused]:
    program = lowering.program
    uses = sum(use.value * program.any_in_function(program.having(forms)) for use, forms in _USES.items())
    uses = (uses | Use.TEXTURES.value * np.array([bool(function.handles) for function in program.functions])).tolist()
    growth, counts = lowering.frames.growth().tolist(), lowering.scratch.counts.tolist()
    starts = code.landings[program.bounds]
    landings, counterparts, firsts = _as_offsets(program, code, starts)
    content, places = words.reshape(-1).view(np.uint8).data, (starts * INSTRUCTION_BYTES).tolist()
    for number in range(len(program.functions)):
        if number in lowering.refusals:
            yield lowering.refusals[number]
            continue
        body, first, end = padded(content[places[number] : places[number + 1]]), firsts[number], firsts[number + 1]
        landings[end - 1] = len(body)
        literals = relocated_literals(code, lowering.analysis.addresses, number)
        maps = landings[first:end], counterparts[first : end - 1]
        yield Body(body, counts[number], *maps, literals, _USE[uses[number]], growth[number])


def _as_offsets(program: Program, code: Code, starts: Indices) -> tuple[Indices, Indices, list[int]]:
    """Both maps with room for each function's padding, which maps to the start of ours, and for its end."""
    sizes = np.array([len(function.code) // INSTRUCTION_BYTES for function in program.functions])
    firsts = np.concatenate([[0], (np.maximum(sizes, np.diff(program.bounds)) + 1).cumsum()])
    landings, counterparts = np.empty((2, firsts[-1]), np.int64)
    lay_out_offsets(program.bounds, firsts, starts, code.landings, landings)
    lay_out_offsets(program.bounds, firsts, starts, code.counterparts, counterparts)
    return landings, counterparts, firsts.tolist()


@cache
def _trap(target: Target) -> Trap:
    lines = ["[------ -- -- 5] BPT.TRAP 0x1", "[------ -- -- 5] BRA 0x0"]
    return Trap(padded(encode(assemble(lines, target.isa))[0].tobytes()))


def _outcome(function: Function, is_stub: bool, result: Body | Refused, body: Body | Trap) -> Outcome:
    instructions = (len(function.code) // INSTRUCTION_BYTES, len(body.code) // INSTRUCTION_BYTES)
    if isinstance(result, Refused):
        return Outcome(function.name, function.is_kernel, is_stub, result, (function.registers,) * 2, instructions)
    registers = (function.registers, result.registers)
    return Outcome(function.name, function.is_kernel, is_stub, None, registers, instructions, result.counterparts)
