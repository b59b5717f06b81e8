"""Choose instructions. Every operation gets its own; those that a user fused into itself are then found dead."""

import re

from relower.arch import Target
from relower.arch.isa import Feature
from relower.backends.nvidia.arithmetic import Arithmetic
from relower.backends.nvidia.code import BRANCH, Chunk, Code, Operand, Register, Step, copy, fresh
from relower.backends.nvidia.convergence import Join
from relower.backends.nvidia.natives import HANDLES, ORDERED, SCRATCH
from relower.backends.nvidia.operands import register_for, words
from relower.ir.flow import Flow, reverse_postorder
from relower.ir.function import Block, Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.types import I1, I32
from relower.ir.values import Value

# As in ptxas's code, each round serves the lanes that have the handle of the first that still waits.
_FOR_EACH_HANDLE = (
    f"PLOP3.LUT {{0}}, PT, PT, PT, PT, 0x80, 0x0; @{{0}} R2UR {{1}}, UR{SCRATCH}, HANDLE; "
    "PLOP3.LUT {1}, PT, {0}, !{1}, PT, 0x80, 0x0; @{1} LOOK_UP; PLOP3.LUT {0}, PT, {0}, !{1}, PT, 0x80, 0x0; "
    "@{0} BRA.U.ANY #-4"
)


def select_instructions(function: Function, joins: list[Join], machine: Target, frame_size: int) -> Code:
    flow = Flow(function)
    loops = flow.loops()
    chunks = {block: Chunk(sum(block in loop.blocks for loop in loops)) for block in flow.order}
    selector = _Selector(function, machine)
    # A phi is copied twice, so that no edge needs a block. Coalescing removes nearly all of that.
    carriers = {phi: register_for(phi.result.type) for block in flow.order for phi in block.phis}
    for block in flow.order:
        selector.chunk, selector.block = chunks[block], set(block.instructions)
        outer = next((flow.entries(loop) for loop in loops if block in loop.blocks), [block])
        selector.outside = chunks[outer[0] if len(outer) == 1 else block]
        for instruction in block.instructions[:-1]:
            selector.line = instruction.line
            if instruction.op is Op.PHI:
                chunks[block].steps.append(copy(selector.define(instruction.result), carriers[instruction]))
            else:
                selector.select(instruction)
    for block, chunk in chunks.items():
        chunk.successors = [chunks[each] for each in block.successors]
        for phi in (phi for successor in block.successors for phi in successor.phis):
            chunk.steps.append(copy(carriers[phi], selector.movable(phi.operands[phi.blocks.index(block)])))
        if len(block.successors) == 2:
            chunk.steps.append(Step(BRANCH, [selector.operand(block.terminator.operands[0])]))
    for join in joins:
        chunks[join.head].opens.append((join.barrier, chunks[join.block]))
        chunks[join.block].closes = join.barrier

    def deepest_first(block: Block) -> list[Block]:
        return sorted(block.successors, key=lambda each: -chunks[each].depth)

    code = Code(
        [chunks[block] for block in reverse_postorder(flow.order[0], deepest_first)], frame_size, selector.handles
    )
    code.kept = frozenset(each.attributes["keeps"] for each in function.instructions() if "keeps" in each.attributes)
    _remove_dead_steps(code)
    return code


def _remove_dead_steps(code: Code) -> None:
    writers: dict[object, list[Step]] = {}
    for step in code.steps():
        for word in (word for register in step.results for word in register.words):
            writers.setdefault(word, []).append(step)
    pending = [step for step in code.steps() if not step.writes or (step.access and step.access.is_ordered)]
    live = set(pending)
    while pending:
        for word in (word for register in pending.pop().sources for word in register.words):
            found = writers.pop(word, [])
            pending += [step for step in found if step not in live]
            live.update(found)
    for chunk in code.chunks:
        chunk.steps = [step for step in chunk.steps if step in live]


def _after_two_results(text: str) -> str:
    return re.sub(r"\{(\d)", lambda field: f"{{{int(field[1]) + 2}", text)


class _Selector(Arithmetic):
    def __init__(self, function: Function, machine: Target) -> None:
        super().__init__(function, machine)
        self.handles: dict[tuple[int, int], int] = {}
        self._meetings: dict[str, list[Register]] = {}

    def select(self, instruction: Instruction) -> None:
        if "vectors" in instruction.attributes:
            self._look_up(instruction)
        elif instruction.op in (Op.NATIVE, Op.CALL):
            self._native(instruction)
        else:
            self.compute(instruction)

    def _native(self, instruction: Instruction) -> None:
        attributes, operands = instruction.attributes, instruction.operands
        text, access = attributes["text"], attributes.get("access")
        if attributes.get("packed") and instruction.results:
            self.emit(text, [self.define_packed(instruction.results)], *operands, access=access)
        elif attributes.get("packed") and len(operands) > 2:
            self.emit(text, [], operands[0], self.pack(operands[1:]), access=access)
        elif attributes.get("adjacent"):
            both, size = self.pack(operands[1:]), words(operands[1].type)
            halves = both.part(0, size), both.part(size, size)
            self.emit(text, [self.define(instruction.result)], operands[0], *halves, access=access)
        elif attributes.get("meets"):
            self._meet(instruction)
        else:
            step = self.emit(text, [self.define(result) for result in instruction.results], *operands, access=access)
            step.overwrites, step.avoids = (attributes.get(name, frozenset()) for name in ("overwrites", "avoids"))
            step.is_call = "driver_function" in attributes

    def _meet(self, instruction: Instruction) -> None:
        text, count = instruction.attributes["text"], 2 + len(instruction.results)
        types = [I32, I1, *instruction.types, *(each.type for each in instruction.operands)]
        own = [fresh(words(type), is_predicate=type == I1, can_spill=False) for type in types]
        shared = self._meetings.setdefault(text, own)
        self.chunk.steps += map(copy, shared[count:], map(self.movable, instruction.operands))
        self.emit(_after_two_results(text), shared[:count], *shared[count:], access=ORDERED).meets = True
        self.chunk.steps += map(copy, map(self.define, instruction.results), shared[2:])

    def _look_up(self, instruction: Instruction) -> None:
        """Of a texture or a surface."""
        attributes, (handle, *arguments) = instruction.attributes, instruction.operands
        sources = [self.pack([arguments.pop(0) for _ in range(count)]) for count in attributes["vectors"]]
        uniform, results = self._uniform_for(handle), list[Operand]()
        name = f"UR{uniform}{', 0x0' * self.machine.isa.has(Feature.HANDLE_OFFSET)}"
        if "geometry" not in attributes:
            results += [self.define_packed(instruction.results)] if instruction.results else []
            text = f"{attributes['text']} {'{0}, [{1}]' if results else '[{0}], {1}'}, {name}"
        elif used := {at: result for at, result in enumerate(instruction.results) if self.uses[result]}:
            values = list(used.values())
            results += [self.define_packed(values[2:]) if values[2:] else "RZ", self.define_packed(values[:2])]
            fields = ", ".join(f"{{{at}}}" for at in range(len(results) + len(sources)))
            mask = f", {sum(1 << at for at in used):#x}" * (len(used) < 4)
            text = f"{attributes['text']} {fields}, {name}, {attributes['geometry']}{mask}"
        else:
            return
        if uniform != SCRATCH:
            self.emit(text, results, *sources, access=attributes["access"])
            return
        text = _after_two_results(text)
        text = _FOR_EACH_HANDLE.replace("HANDLE", f"{{{2 + len(results) + len(sources)}}}").replace("LOOK_UP", text)
        flags = [fresh(is_predicate=True), fresh(is_predicate=True)]
        self.emit(text, flags + results, *sources, handle, access=attributes["access"])

    def _uniform_for(self, handle: Value) -> int:
        """A constant handle has a register of its own for the whole kernel, while those last."""
        while part := defined_by(handle, Op.TRUNC, Op.SPLIT, Op.BITCAST):
            if handle is not part.result:
                return SCRATCH
            handle = part.operands[0]
        load = defined_by(handle, Op.NATIVE)
        if not load or not (place := load.attributes.get("constant")):
            return SCRATCH
        if place not in self.handles and len(self.handles) < len(HANDLES):
            self.handles[place] = HANDLES[len(self.handles)]
        return self.handles.get(place, SCRATCH)
