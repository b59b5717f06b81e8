"""Run a function on bit patterns: an int for a scalar or an address, a tuple of them for a vector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from relower.errors import BadInput
from relower.ir import limits, ops
from relower.ir.function import Block, Function, Instruction, Result
from relower.ir.memory import Memory
from relower.ir.ops import Op
from relower.ir.semantics import Evaluator, evaluator
from relower.ir.types import Type, signed
from relower.ir.values import Bits, Constant, Register, Space, Symbol, Table, Value, Variable


def interpret(
    function: Function,
    arguments: Sequence[Bits],
    memory: Memory | None = None,
    *,
    calls: Mapping[str, Callable[..., Bits | None]] | None = None,
    banks: Mapping[tuple[Space, int | str], int] | None = None,
    most_steps: int | None = None,
) -> Bits | None:
    """`calls` are the functions it may call. `banks` gives the address of a space's bank, a named symbol or a variable.

    After `most_steps` instructions it gives up, with a refusal.
    """
    if len(arguments) != len(function.parameters):
        raise BadInput(f"{function.name} takes {len(function.parameters)} arguments, not {len(arguments)}")
    return _Run(function, memory or Memory(), calls or {}, banks or {}).start(arguments, most_steps)


@dataclass(frozen=True)
class _Step:
    instruction: Instruction
    evaluate: Evaluator
    inputs: list[int]  # slots
    output: int | slice


class _Run:
    """Values live in numbered slots, and a block is turned into steps when first reached."""

    def __init__(
        self,
        function: Function,
        memory: Memory,
        calls: Mapping[str, Callable[..., Bits | None]],
        banks: Mapping[tuple[Space, int | str], int],
    ) -> None:
        self.function, self.memory, self.calls, self.banks = function, memory, calls, banks
        self.slots: list[Any] = []
        self.numbers: dict[Value, int] = {}
        self.edges: dict[tuple[Block | None, Block], list[_Step]] = {}

    def start(self, arguments: Sequence[Bits], most_steps: int | None) -> Bits | None:
        slots, read = self.slots, self.slots.__getitem__
        for parameter, argument in zip(self.function.parameters, arguments, strict=True):
            slots[self._slot(parameter)] = _wrapped(argument, parameter.type)
        previous, block, steps = None, self.function.blocks[0], 0
        while True:
            if most_steps is not None:
                steps += len(block.instructions)
                limits.within(steps, most_steps, self.function.name, "steps, so it may never end")
            if (previous, block) not in self.edges:
                self.edges[previous, block] = self._steps(previous, block)
            try:
                for step in self.edges[previous, block]:
                    slots[step.output] = step.evaluate(*map(read, step.inputs))
            except ZeroDivisionError:
                raise BadInput(f"division by zero: {step.instruction.line or step.instruction.op}") from None
            end = block.terminator
            given = slots[self._slot(end.operands[0])] if end.operands else None
            if end.op is Op.RETURN:
                return given
            if end.op is Op.UNREACHABLE:
                raise BadInput(f"the kernel got to a place that it declares unreachable: {end.line}")
            previous, block = block, end.blocks[given == 0]

    def _slot(self, value: Value) -> int:
        if value not in self.numbers:
            for each in value.instruction.results if isinstance(value, Result) else [value]:
                self.numbers[each] = len(self.slots)
                self.slots.append(self._initial(each))
        return self.numbers[value]

    def _initial(self, value: Value) -> Bits | None:
        if isinstance(value, Constant):
            return value.per_lane if value.type.lanes else value.bits
        if isinstance(value, Table):
            return self.memory.allocate("a constant table", bytearray(value.data))
        if isinstance(value, Variable):
            if (value.space, value.name) not in self.banks:
                raise BadInput(f"no address was given for the variable {value.name}")
            return self.banks[value.space, value.name]
        if isinstance(value, Symbol):
            if (key := (value.space, value.name or value.bank)) not in self.banks:
                raise BadInput(f"no address was given for {value.space} {key[1]}")
            return self.banks[key] + value.offset * (value.type.size if value.name else 1)
        return None

    def _scratch(self, count: int) -> slice:
        self.slots += [None] * count
        return slice(len(self.slots) - count, len(self.slots))

    def _steps(self, previous: Block | None, block: Block) -> list[_Step]:
        steps, phis = [], block.phis
        if previous and phis:  # all are read before any is written
            held, sources = self._scratch(len(phis)), [phi.operands[phi.blocks.index(previous)] for phi in phis]
            steps.append(_Step(phis[0], lambda *values: values, [self._slot(value) for value in sources], held))
            steps += [_Step(phi, _same, [held.start + i], self._slot(phi.result)) for i, phi in enumerate(phis)]
        return steps + [self._step(instruction) for instruction in block.instructions[len(phis) : -1]]

    def _step(self, instruction: Instruction) -> _Step:
        operands, results = instruction.operands, instruction.results
        if instruction.op is Op.MOVE and isinstance(operands[-1], Register) and not results:
            inputs = [self._slot(value) for value in instruction.inputs]
            return _Step(instruction, partial(_moved, instruction.sense), inputs, self._slot(operands[1]))
        evaluate = self._evaluator(instruction)
        if instruction.guard:
            evaluate = _guarded(evaluate, instruction)
        first = self._slot(results[0]) if results else self._scratch(1).start
        output = slice(first, first + len(results)) if len(results) > 1 else first
        return _Step(instruction, evaluate, [self._slot(value) for value in instruction.inputs], output)

    def _evaluator(self, instruction: Instruction) -> Evaluator:
        op, memory = instruction.op, self.memory
        if op in ops.PURE:
            return evaluator(instruction)
        match op:
            case Op.LOAD | Op.STORE:
                return _access(instruction, memory)
            case Op.STRIDED_LOAD | Op.STRIDED_STORE:
                return _strided_access(instruction, memory)
            case Op.GATHER:
                read = _reader(memory, instruction.result.type)
                return lambda *vectors: tuple(read(at) if on else old for at, on, old in zip(*vectors, strict=True))
            case Op.SCATTER:
                write = _writer(memory, instruction.operands[1].type)
                return lambda *vectors: [write(at, bits) for at, bits, on in zip(*vectors, strict=True) if on]
            case Op.ALLOCA:
                return lambda: memory.allocate("a local array", bytearray(instruction.attributes["size"]))
            case Op.FILL:
                return lambda to, byte, size: memory.write(to, bytes([byte]) * len(memory.view(to, size)))
            case Op.COPY:
                return lambda to, source, size: memory.write(to, memory.read(source, size))
            case Op.UNION:
                return _union
            case Op.CLOBBER:
                return lambda *registers: None
            case Op.CALL if instruction.attributes["callee"] in self.calls:
                return self.calls[instruction.attributes["callee"]]
        raise instruction.refusal(f"the interpreter cannot run {instruction.attributes.get('callee', op)}")


def _wrapped(argument: Bits, type: Type) -> Bits:
    """A negative number stands for its two's complement."""
    if (len(argument) if isinstance(argument, tuple) else 0) != type.lanes:
        raise BadInput(f"{argument} is not of type {type}")
    return (
        tuple(int(bits) & type.mask for bits in argument) if isinstance(argument, tuple) else int(argument) & type.mask
    )


def _moved(sense: bool, value: Bits, held: Bits | None, guard: Bits | None = None) -> Bits | None:
    return value if guard is None or guard == sense else held


def _same(value: Any) -> Any:
    return value


def _reader(memory: Memory, type: Type, size: int | None = None) -> Callable[[int], int]:
    size, mask = size or type.element_size, type.mask
    return lambda address: int.from_bytes(memory.read(address, size), "little") & mask


def _writer(memory: Memory, type: Type, size: int | None = None) -> Callable[[int, int], None]:
    return lambda address, bits: memory.write(address, bits.to_bytes(type.element_size, "little")[:size])


def _access(instruction: Instruction, memory: Memory) -> Evaluator:
    loads, attributes, last = instruction.op is Op.LOAD, instruction.attributes, instruction.operands[-1].type.bits
    type = instruction.result.type if loads else instruction.operands[1].type
    read, write = _reader(memory, type, attributes.get("size")), _writer(memory, type, attributes.get("size"))
    if not type.lanes:
        if loads:
            return lambda address, offset=0: read(address + signed(offset, last))
        return lambda address, bits, offset=0: write(address + signed(offset, last), bits)
    steps = [lane * attributes.get("pitch", type.element_size) for lane in range(attributes.get("lanes", type.lanes))]
    padding = (0,) * (type.lanes - len(steps))
    if loads:
        return lambda at, offset=0: tuple(read(at + signed(offset, last) + step) for step in steps) + padding
    return lambda at, vector, offset=0: [
        write(at + signed(offset, last) + step, bits) for step, bits in zip(steps, vector, strict=False)
    ]


def _strided_access(instruction: Instruction, memory: Memory) -> Evaluator:
    type = (instruction.results or instruction.operands[1:])[0].type
    read, write = _reader(memory, type), _writer(memory, type)
    if instruction.results:
        return lambda at, pitch: tuple(read(at + lane * signed(pitch, 64)) for lane in range(type.lanes))
    return lambda at, vector, pitch: [write(at + lane * signed(pitch, 64), bits) for lane, bits in enumerate(vector)]


def _guarded(evaluate: Evaluator, instruction: Instruction) -> Evaluator:
    """None stands for what was not computed."""
    count, sense = len(instruction.results), instruction.sense
    if instruction.guard and instruction.guard.type.lanes:
        if count != 1 or instruction.op not in ops.PURE:
            raise instruction.refusal("only arithmetic with one result can be guarded lane by lane")
        return lambda *inputs: tuple(
            bits if on == sense else None for bits, on in zip(evaluate(*inputs[:-1]), inputs[-1], strict=True)
        )
    return lambda *inputs: evaluate(*inputs[:-1]) if inputs[-1] == sense else (None,) * count if count > 1 else None


def _union(*choices: Any) -> Any:
    given = [choice for choice in choices if choice is not None]
    if given and isinstance(given[0], tuple):
        return tuple(map(_union, *given))
    return given[-1] if given else None
