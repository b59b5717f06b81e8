"""Which vector code runs where. Work that the lanes refuse goes to the host, with all that shares vectors with it."""

from collections import defaultdict
from collections.abc import Iterator

from relower.backends.connex.code import Segment
from relower.ir.flow import Flow, Loop, reverse_postorder
from relower.ir.function import Function, Instruction, Result, defined_by
from relower.ir.ops import Op


class _Numbered(str):
    """A source line that knows its instruction. Every pass hands lines on to what it makes."""

    number: int


class Placement:
    def __init__(self, function: Function) -> None:
        _copy_splats(function)
        self.function, self.instructions = function, list(function.instructions())
        for number, instruction in enumerate(self.instructions):
            instruction.line = line = _Numbered(instruction.line or instruction.op)
            line.number = number
        self.loops = Flow(function).loops()
        innermost = {block: loop for loop in self.loops for block in loop.blocks}
        self.loop_of = {each: innermost.get(block) for block in function.blocks for each in block.instructions}
        self.outer = {loop for loop in self.loops if any(innermost[block] is not loop for block in loop.blocks)}
        self.on_host: dict[Instruction, str] = {}  # and why
        self._neighbours = self._find_neighbours()

    def origin(self, line: str) -> Instruction | None:
        return self.instructions[line.number] if isinstance(line, _Numbered) else None

    def move_to_host(self, line: str, why: str) -> bool:
        """False if that cannot help."""
        origin = self.origin(line)
        if not origin or not origin.is_vector or origin in self.on_host:
            return False
        self.on_host |= dict.fromkeys(reverse_postorder(origin, self._neighbours.__getitem__), f"{why}: {line}")
        return True

    def move_all_to_host(self, why: str) -> None:
        self.on_host = {each: why for each in self.instructions if each.is_vector}

    def remarks(self, segments: list[Segment]) -> Iterator[str]:
        """One for each loop, and for each cause that keeps code outside loops from the lanes."""
        launched: dict[Loop | None, list[Segment]] = defaultdict(list)
        for segment in segments:
            origins = (self.origin(each.line) for each in segment.instructions if each.op is not Op.MOVE)
            for loop in {self.loop_of[origin] for origin in origins if origin} if segment.depth else ():
                launched[loop].append(segment)
        causes: dict[Loop | None, dict[str, None]] = defaultdict(dict)
        for instruction, why in self.on_host.items():
            causes[self.loop_of[instruction]][why] = None
        for loop in self.loops:
            yield f"loop {_title(loop)} runs {self._verdict(loop, launched[loop], list(causes[loop]))}"
        told = {why for loop in self.loops for why in causes[loop]}
        yield from (f"vector code outside loops runs on the host: {why}" for why in causes[None] if why not in told)

    def _verdict(self, loop: Loop, segments: list[Segment], causes: list[str]) -> str:
        if causes and not segments:
            return f"on the host: {causes[0]}"
        if loop in self.outer and not segments:
            return "on the host: it is an outer loop, and steps those within"
        if not segments:
            return "on the host: it has no vector work, so clang left it scalar or it takes a vector loop's remainder"
        if any(segment.repeats for segment in segments):
            return "on the lanes, as a REPEAT"
        if any(segment.loop for segment in segments):
            return "on the lanes: the host sends its body for each pass, as it is too long or too short for a REPEAT"
        if any("observed" in each.attributes for segment in segments for each in segment.instructions):
            return "on the lanes: in each pass the host reads its indices or its mask back, to learn which rows to send"
        rest = f", and does the rest: {causes[0]}" if causes else ""
        return f"on the lanes: the host steps it, as its control, scalars or addresses change from pass to pass{rest}"

    def _find_neighbours(self) -> dict[Instruction, list[Instruction]]:
        """A vector never passes between the host and the lanes, and an innermost loop runs in one place."""
        neighbours: dict[Instruction, list[Instruction]] = {each: [] for each in self.instructions if each.is_vector}
        first_of: dict[Loop, Instruction] = {}
        for instruction, mine in neighbours.items():
            joined = [v.instruction for v in instruction.operands if isinstance(v, Result) and v.type.lanes]
            if (loop := self.loop_of[instruction]) and loop not in self.outer:
                joined.append(first_of.setdefault(loop, instruction))
            for other in joined:
                mine.append(other)
                neighbours[other].append(instruction)
        return neighbours


def _title(loop: Loop) -> str:
    """Its label, and where its first line that is still known stands."""
    places = (each.line.partition(": ")[0] for each in loop.header.instructions)
    place = next((each for each in places if each.rpartition(":")[2].isdigit()), None)
    return (loop.header.name or "without a label") + (f" at {place}" if place else "")


def _copy_splats(function: Function) -> None:
    """One for each use, so that sharing a splat ties no two loops together."""
    copies: dict[Instruction, list[Instruction]] = defaultdict(list)
    for instruction in function.instructions():
        for position, value in enumerate(instruction.operands):
            if splat := defined_by(value, Op.SPLAT):
                copies[splat].append(Instruction(Op.SPLAT, splat.operands, splat.types, line=splat.line))
                instruction.operands[position] = copies[splat][-1].result
    for block in function.blocks:
        block.instructions = [new for old in block.instructions for new in copies.get(old, [old])]
