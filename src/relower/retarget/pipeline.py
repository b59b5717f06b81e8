"""The way of a kernel: decode, analyse, lower, scoreboards, stalls, relocate, encode."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from relower.containers.cubin import Body, Cubin, Function, Trap, Use, read_cubin, require_portable, write_cubin
from relower.errors import Reason, Refused
from relower.retarget.addresses import find_addresses
from relower.retarget.frames import Frames
from relower.retarget.lowering import Code, lower
from relower.retarget.outcome import Outcome, Ported
from relower.retarget.program import Program
from relower.retarget.relocation import relocate, relocated_literals
from relower.retarget.rules.textures import uses_object
from relower.retarget.scratch import Scratch
from relower.retarget.sites import Lowering
from relower.retarget.window import find_window
from relower.sass.access import accesses
from relower.sass.codec import encode, padded
from relower.sass.columns import INSTRUCTION_BYTES, ORIGIN, Indices, Words
from relower.sass.forms import flags
from relower.sass.schedule import flow
from relower.sass.schedule.scoreboards import assign_scoreboards
from relower.sass.schedule.stalls import assign_stalls
from relower.sass.syntax import Trait
from relower.sass.targets import MACHINES, SM86, Machine
from relower.sass.text import assemble

_STUB_LENGTH = 3  # the stack pointer's load, EXIT, and the branch to itself that ends every function
_USES = {
    Use.TEXTURES: flags(uses_object),
    Use.SHARED_MEMORY: flags(lambda form: form.has(Trait.SHARED_ACCESS)),
    Use.SPARSE_FLOAT_MMA: flags(lambda form: form.mnemonic == "HMMA" and form["sp"]),
    Use.SPARSE_INTEGER_MMA: flags(lambda form: form.mnemonic == "IMMA" and form["sp"]),
}


def port_functions(
    functions: Sequence[Function], target: Machine, *, safe: bool, source: Machine = SM86
) -> tuple[Lowering, Code, Words]:
    program = Program(functions)
    addresses = find_addresses(program)
    graph = flow.build(program.rows, program.bounds, addresses.jumps)
    frames = Frames(program, graph)
    window = find_window(addresses, frames)
    lowering = Lowering(program, addresses, Scratch(program, graph), frames, window, source, target, safe)
    code = _schedule(lower(lowering), lowering, graph)
    relocate(code, addresses)
    words, misfits = encode(code.rows)
    astray = code.rows[misfits, ORIGIN].astype(np.int64)
    program.refuse(astray, Reason.GONE_ON_TARGET, "an operand does not fit the target's form")
    return lowering, code, words


def _schedule(code: Code, lowering: Lowering, graph: flow.Flow) -> Code:
    program, used = lowering.program, accesses(code.rows)
    graph = graph._replace(starts=code.landings[graph.starts])
    is_starved = assign_scoreboards(code.rows, used, code.landings[program.bounds], graph, safe=lowering.safe)
    program.refuse(program.bounds[:-1][is_starved], Reason.NO_FREE_SCOREBOARD, "DEPBARs count on all six scoreboards")
    return code.moved(*assign_stalls(code.rows, used, lowering.target.family, safe=lowering.safe))


def retarget(
    cubin: bytes | Cubin,
    target: Machine,
    *,
    safe: bool = False,
    refusing: Mapping[str, Refused] | None = None,
    capsule_flag: bool = True,
) -> Ported:
    """Port a cubin. A refused function traps in the result, and so does each one named in `refusing`."""
    source = cubin if isinstance(cubin, Cubin) else read_cubin(cubin)
    require_portable(source)
    results: list[Body | Refused] = []
    stubs: list[bool] = []
    for batch in source.batches():
        lowering, code, words = port_functions(source.functions[batch], target, safe=safe, source=MACHINES[source.sm])
        results += _bodies(lowering, code, words)
        stubs += (np.diff(lowering.program.bounds) <= _STUB_LENGTH).tolist()

    results = [
        (refusing or {}).get(function.name, result) for function, result in zip(source.functions, results, strict=True)
    ]
    _refuse_callers(source.functions, results)
    bodies = [result if isinstance(result, Body) else _trap(target) for result in results]
    outcomes = tuple(map(_outcome, source.functions, stubs, results, bodies))
    return Ported(write_cubin(source, target.sm, bodies, capsule_flag=capsule_flag), outcomes)


def _bodies(lowering: Lowering, code: Code, words: Words) -> Iterator[Body | Refused]:
    program, bounds = lowering.program, lowering.program.bounds.tolist()
    uses = {use: program.any_in_function(program.having(forms)) for use, forms in _USES.items()}
    growth = lowering.frames.growth().tolist()
    for number, function in enumerate(program.functions):
        if number in program.refusals:
            yield program.refusals[number]
            continue
        first, end = bounds[number : number + 2]
        start, stop = code.landings[first], code.landings[end]
        body = padded(words[start:stop].tobytes())
        count = max(len(function.code) // INSTRUCTION_BYTES, end - first)
        landings = _as_offsets(code.landings[first:end] - start, stop - start, count + 1)
        landings[-1] = len(body)
        counterparts = _as_offsets(code.counterparts[first:end] - start, stop - start, count)
        literals = relocated_literals(code, lowering.addresses, number)
        used = Use(sum(use.value for use, by_function in uses.items() if by_function[number]))
        yield Body(body, int(lowering.scratch.counts[number]), landings, counterparts, literals, used, growth[number])


def _as_offsets(places: Indices, padding: int, count: int) -> Indices:
    """The source's padding maps to the start of ours."""
    offsets = np.full(count, padding * INSTRUCTION_BYTES)
    offsets[: len(places)] = places * INSTRUCTION_BYTES
    return offsets


def _refuse_callers(functions: Sequence[Function], results: list[Body | Refused]) -> None:
    trapping = [
        function.name
        for function, result in zip(functions, results, strict=True)
        if isinstance(result, Refused) and not function.is_kernel
    ]
    for callee in trapping:  # grows as it is walked
        for number, function in enumerate(functions):
            if isinstance(results[number], Body) and any(each.symbol == callee for each in function.relocations):
                results[number] = Refused(Reason.EXTERNAL_CALL, f"it calls {callee}, which is refused")
                trapping += [] if function.is_kernel else [function.name]


@cache
def _trap(target: Machine) -> Trap:
    lines = ["[------ -- -- 5] BPT.TRAP 0x1", "[------ -- -- 5] BRA 0x0"]
    return Trap(padded(encode(assemble(lines, target.family))[0].tobytes()))


def _outcome(function: Function, is_stub: bool, result: Body | Refused, body: Body | Trap) -> Outcome:
    instructions = (len(function.code) // INSTRUCTION_BYTES, len(body.code) // INSTRUCTION_BYTES)
    if isinstance(result, Refused):
        return Outcome(function.name, function.is_kernel, is_stub, result, (function.registers,) * 2, instructions)
    registers = (function.registers, result.registers)
    return Outcome(function.name, function.is_kernel, is_stub, None, registers, instructions, result.counterparts)
