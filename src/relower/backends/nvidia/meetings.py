"""Barriers that the lanes of one warp may come to by different instructions, as PTX's unaligned ones allow.

The machine needs a warp at one instruction. So each such barrier becomes a jump to a block that they share, and a
register tells each lane where to go back to.
"""

from collections import defaultdict

from relower.backends.nvidia.code import BRANCH, Chunk, Code, Register, Step, copy
from relower.backends.nvidia.divergence import Graph
from relower.backends.nvidia.natives import ORDERED
from relower.ir.function import Block, Instruction

MEET = "meet {0}, {1} at "  # and then the barrier's own text


def mark_meetings(graph: Graph, parting: list[Block]) -> None:
    apart = set[Block]().union(*(graph.between(each, graph.nearest(graph.later[each])) for each in parting))
    sites: dict[int, list[tuple[Block, Instruction]]] = defaultdict(list)
    for block in graph.order:
        for each in block.instructions:
            if each.attributes.get("is_unaligned"):
                sites[each.attributes["barrier"]].append((block, each))
    for alike in sites.values():
        if not alike[1:] or apart.isdisjoint(block for block, _ in alike):
            continue
        for block, each in alike:
            if each.operands or each.attributes["text"] != alike[0][1].attributes["text"]:
                raise each.refusal("lanes may come to this barrier by different instructions, which must then be alike")
            each.attributes["meets"] = True
            before = reversed(block.instructions[: block.instructions.index(each)])
            block.instructions.remove(next(other for other in before if "gathers" in other.attributes))


def share_meetings(code: Code) -> None:
    """All steps of one barrier write the same register and predicate, which are free to use here."""
    shared: dict[str, Chunk] = {}
    returns: dict[Chunk, list[Chunk]] = defaultdict(list)
    scratch: dict[Chunk, list[Register]] = {}
    chunks, pending = [], code.chunks[::-1]
    while pending:
        chunks.append(chunk := pending.pop())
        if not (step := next((each for each in chunk.steps if each.text.startswith(MEET)), None)):
            continue
        steps = [Step(text, access=ORDERED) for text in ("WARPSYNC.ALL", step.text.removeprefix(MEET))]
        meeting, at = shared.setdefault(step.text, Chunk(0, steps)), chunk.steps.index(step)
        pending.append(Chunk(chunk.depth, chunk.steps[at + 1 :], chunk.successors, chunk.opens))
        chunk.steps[at:], chunk.successors, chunk.opens = [copy(step.results[0], len(returns[meeting]))], [meeting], []
        returns[meeting].append(pending[-1])
        scratch[meeting] = step.results
    for chunk, (*others, last) in returns.items():
        way, predicate = scratch[chunk]
        for number, rest in enumerate(others):
            chunk.steps += [
                Step("ISETP.EQ.AND {0}, PT, {1}, {2}, PT", [predicate, way, number], 1),
                Step(BRANCH, [predicate]),
            ]
            chunk.successors = [rest, Chunk(0)]
            chunks.append(chunk)
            chunk = chunk.successors[1]
        chunk.successors = [last]
        chunks.append(chunk)
    code.chunks = chunks
