"""Barriers and exchanges that the lanes of one warp may come to by different instructions, as PTX allows.

The machine needs them at one instruction. So each becomes a jump to a block that they share, with its operands and
results in registers that they share, and one more register tells each lane where to go back to.
"""

from collections import defaultdict
from itertools import product

from relower.backends.nvidia.code import BRANCH, Chunk, Code, Step, copy
from relower.backends.nvidia.divergence import Graph, reached
from relower.ir.function import Block, Instruction
from relower.ir.types import I32

_Site = tuple[Block, Instruction]  # of the wait that comes before the operation


def mark_meetings(graph: Graph, parting: list[Block]) -> None:
    waits = [(block, each) for block in graph.order for each in block.instructions if each.attributes.get("exchange")]
    shared = _across_arms(graph, parting, waits) | _unaligned(graph, parting, waits)
    texts: dict[str, str] = {}
    for block, wait in (site for site in waits if site in shared):
        at = block.instructions.index(wait)
        operation = next(each for each in block.instructions[at + 1 :] if "access" in each.attributes)
        field = len(operation.results) + len(operation.operands)
        text = f"{wait.attributes['text'].replace('{0}', f'{{{field}}}')}; {operation.attributes['text']}"
        if texts.setdefault(wait.attributes["exchange"], text) != text:
            raise operation.refusal("lanes may meet here and at another instruction, which is not of the same form")
        operation.operands += wait.operands
        operation.attributes |= {"text": text, "meets": True}
        block.instructions.remove(wait)


def _across_arms(graph: Graph, parting: list[Block], waits: list[_Site]) -> set[_Site]:
    found: set[_Site] = set()
    for branch in parting if waits else ():
        first, second = (reached([arm], {graph.nearest(graph.later[branch])}) for arm in branch.successors)
        for a, b in product(*([site for site in waits if site[0] in arm] for arm in (first - second, second - first))):
            one, other = a[1].attributes, b[1].attributes
            if one["exchange"] == other["exchange"] and (one["gathers"] or I32.mask) & (other["gathers"] or I32.mask):
                found |= {a, b}
    return found


def _unaligned(graph: Graph, parting: list[Block], waits: list[_Site]) -> set[_Site]:
    """A lane that skips one such barrier meets the others at the next."""
    apart = set[Block]().union(*(graph.between(each, graph.nearest(graph.later[each])) for each in parting))
    barriers: dict[str, set[_Site]] = defaultdict(set)
    for block, wait in waits:
        if wait.attributes["exchange"].startswith("barrier"):
            barriers[wait.attributes["exchange"]].add((block, wait))
    return {site for alike in barriers.values() if len(alike) > 1 and apart & dict(alike).keys() for site in alike}


def share_meetings(code: Code) -> None:
    """The first two results of a step that `meets` are a register and a predicate that are free to use here."""
    shared: dict[str, Chunk] = {}
    returns: dict[Chunk, list[Chunk]] = defaultdict(list)
    chunks, pending = [], code.chunks[::-1]
    while pending:
        chunks.append(chunk := pending.pop())
        if step := next((each for each in chunk.steps if each.meets), None):
            meeting, at = shared.setdefault(step.text, Chunk(0, [step])), chunk.steps.index(step)
            pending.append(Chunk(chunk.depth, chunk.steps[at + 1 :], chunk.successors, chunk.opens))
            chunk.steps[at:] = [copy(step.results[0], len(returns[meeting]))]
            chunk.successors, chunk.opens = [meeting], []
            returns[meeting].append(pending[-1])
    for chunk, (*others, last) in returns.items():
        way, predicate, *_ = chunk.steps[0].results
        for number, rest in enumerate(others):
            test = Step("ISETP.EQ.AND {0}, PT, {1}, {2}, PT", [predicate, way, number], 1)
            chunk.steps += [test, Step(BRANCH, [predicate])]
            chunk.successors = [rest, Chunk(0)]
            chunks.append(chunk)
            chunk = chunk.successors[1]
        chunk.successors = [last]
        chunks.append(chunk)
    code.chunks = chunks
