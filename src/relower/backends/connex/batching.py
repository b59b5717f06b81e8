"""Let a loop launch all its work before it waits for the first sum.

A loop that only stores what it receives, as a matrix product does, is run twice: first its control and its launches,
then its control and all the rest. The sums wait in between, in the order in which they were sent.
"""

from collections.abc import Sequence

from relower.backends.connex.addresses import Overlap, pointers_overlap
from relower.backends.connex.c_library import ENDINGS
from relower.backends.connex.kernel import OPERANDS_PER_ACCESS, Routine, Service
from relower.ir import ops
from relower.ir.flow import Flow, Loop, add_preheaders, redirect, split_edges, tidy
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Op
from relower.ir.values import Value, uniform_bits


def launch_ahead(host: Function, routines: Sequence[Routine]) -> None:
    add_preheaders(host)
    flow, done = tidy(host), set[Block]()
    for loop in flow.loops():
        blocks = [block for block in flow.order if block in loop.blocks]
        if loop.header not in done and (ahead := _what_runs_ahead(blocks, routines)):
            _run_twice(host, Flow(host), loop, blocks, ahead)
            done |= loop.blocks


def _calls(instructions: list[Instruction], *callees: str) -> list[Instruction]:
    return [each for each in instructions if each.attributes.get("callee") in callees]


def _what_runs_ahead(blocks: list[Block], routines: Sequence[Routine]) -> set[Instruction] | None:
    instructions = [each for block in blocks for each in block.instructions]
    launches = _calls(instructions, Service.LAUNCH)
    if not (launches and _calls(instructions, Service.RECEIVE)):
        return None
    if _calls(instructions, Service.LEAST, Service.INDEXED, *ENDINGS):
        return None
    inside = {result: each for each in instructions for result in each.results}
    pending = [*launches, *(block.terminator for block in blocks)]
    ahead = set(pending)
    while pending:
        for maker in {inside[value] for value in pending.pop().operands if value in inside} - ahead:
            if not (maker.op in ops.PURE or maker.op in (Op.PHI, Op.LOAD)):
                return None
            ahead.add(maker)
            pending.append(maker)

    read_ahead = {each.operands[0] for each in ahead if each.op is Op.LOAD}
    written_ahead = set[Value]()
    for launch in launches:
        addresses = launch.operands[2::OPERANDS_PER_ACCESS]
        for access, address in zip(routines[uniform_bits(launch.operands[0]) or 0].accesses, addresses, strict=False):
            (written_ahead if access.writes else read_ahead).add(address)
    read = {each.operands[each.op is Op.COPY] for each in instructions if each.op in (Op.LOAD, Op.COPY)}
    written = {each.operands[0] for each in instructions if each.op in (Op.STORE, Op.FILL, Op.COPY)}
    return ahead if _are_apart(written, read_ahead | written_ahead) and _are_apart(read, written_ahead) else None


def _are_apart(some: set[Value], others: set[Value]) -> bool:
    return all(pointers_overlap(a, b) is Overlap.NEVER for a in some for b in others)


def _run_twice(host: Function, flow: Flow, loop: Loop, blocks: list[Block], ahead: set[Instruction]) -> None:
    (entry,) = flow.entries(loop)
    between = split_edges(host, [entry], loop.header)
    twins, values = {block: Block() for block in blocks}, dict[Value, Value]()
    for block, twin in twins.items():
        for old in (each for each in block.instructions if each in ahead):
            outside = entry if old.op is Op.PHI else between  # where the copy is entered from, or left to
            targets = [twins.get(each, outside) for each in old.blocks]
            new = Instruction(old.op, old.operands, old.types, old.attributes, blocks=targets, line=old.line)
            values.update(zip(old.results, new.results, strict=True))
            twin.instructions.append(new)
        launches = _calls(block.instructions, Service.LAUNCH)
        block.instructions = [each for each in block.instructions if each not in launches]
    for instruction in (each for twin in twins.values() for each in twin.instructions):
        instruction.substitute(values)
    redirect(entry.terminator, between, twins[loop.header])
    host.blocks += twins.values()
