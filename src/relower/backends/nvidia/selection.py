"""Choose instructions. Every operation gets its own; those that a user fused into itself are then found dead."""

from relower.backends.nvidia.arithmetic import Arithmetic
from relower.backends.nvidia.code import BRANCH, Chunk, Code, Register, Step, copy
from relower.backends.nvidia.convergence import Join
from relower.backends.nvidia.natives import FIRST_HANDLE, Access, Place
from relower.backends.nvidia.operands import register_for, words
from relower.ir.flow import Flow, reverse_postorder
from relower.ir.function import Block, Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.sass.targets import Family, Machine

_TEXELS = Access(Place.GLOBAL)


def select_instructions(function: Function, joins: list[Join], machine: Machine, frame_size: int) -> Code:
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


class _Selector(Arithmetic):
    def __init__(self, function: Function, machine: Machine) -> None:
        super().__init__(function, machine)
        self.handles: dict[tuple[int, int], int] = {}

    def select(self, instruction: Instruction) -> None:
        if instruction.op in (Op.NATIVE, Op.CALL):
            self._native(instruction)
        elif instruction.op in (Op.TEXTURE_SAMPLE, Op.TEXTURE_SAMPLE_LEVEL):
            self._sample(instruction)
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
        else:
            self.emit(text, [self.define(result) for result in instruction.results], *operands, access=access)

    def _sample(self, instruction: Instruction) -> None:
        attributes = instruction.attributes
        has_level = instruction.op is Op.TEXTURE_SAMPLE_LEVEL
        if (attributes["target"], attributes.get("indirect"), len(instruction.operands)) != ("2D", True, 3 + has_level):
            raise instruction.refusal("only 2D textures are supported, by their handle")
        x, y, handle, *level = instruction.operands
        load = defined_by(handle, Op.NATIVE)
        if not load or "constant" not in load.attributes:
            raise instruction.refusal("a texture's handle must be a parameter of the kernel, or a member of one")
        uniform = self.handles.setdefault(load.attributes["constant"], FIRST_HANDLE + 2 * len(self.handles))
        if uniform + 2 > self.machine.uniform_registers:
            raise instruction.refusal("the kernel has too many textures")
        used = [(1 << at, result) for at, result in enumerate(instruction.results) if self.uses[result]]
        values, mask = [result for _, result in used], sum(bit for bit, _ in used)
        second: Register | str = self.define_packed(values[2:]) if values[2:] else "RZ"
        text = "TEX.LL {0}, {1}, {2}, {3}" if has_level else "TEX.LZ {0}, {1}, {2}"
        text += f", UR{uniform}{', 0x0' * (self.machine.family is Family.SM90)}, 2D" + f", {mask:#x}" * (len(used) < 4)
        sources = [self.pack(each) for each in ([x, y], level) if each]
        self.emit(text, [second, self.define_packed(values[:2])], *sources, access=_TEXELS)
