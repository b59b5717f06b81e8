"""Build functions, one instruction at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from relower.errors import BadInput
from relower.ir.function import Block, Function, Instruction, Program
from relower.ir.ops import Condition, Op
from relower.ir.types import FLAGS, I32, Kind, Type
from relower.ir.values import Constant, Parameter, Register, Space, Symbol, Value, constant, from_bits

_RUNS = (
    (0b1111, 0, 4),
    (0b0011, 0, 2),
    (0b1100, 2, 2),
    (1, 0, 1),
    (2, 1, 1),
    (4, 2, 1),
    (8, 3, 1),
)  # mask, first, size


class Builder:
    """Inserts at a cursor. It starts with no position, and a run of inserts keeps its order."""

    def __init__(self, program: Program | None = None) -> None:
        self.program = program or Program()
        self.line = ""  # given to every new instruction
        self._block: Block | None = None
        self._before: Instruction | None = None

    # The cursor

    @property
    def block(self) -> Block:
        if self._block is None:
            raise BadInput("the builder has no position yet")
        return self._block

    @property
    def function(self) -> Function:
        for function in self.program.functions:
            if self.block in function.blocks:
                return function
        raise BadInput("the builder's block is not in its program")

    def begin(self, name: str, parameters: Sequence[Type | Parameter] = (), returns: Type | None = None) -> Function:
        """Add a function to the program and move to its entry."""
        typed = [each if isinstance(each, Parameter) else Parameter(each) for each in parameters]
        function = Function(name, typed, returns)
        self.program.functions.append(function)
        self.at_end(function.add_block("entry"))
        return function

    def at_end(self, block: Block) -> None:
        self._block, self._before = block, None

    def before(self, instruction: Instruction, block: Block | None = None) -> None:
        """Naming the instruction's block saves a search."""
        self._block, self._before = block or self._block_of(instruction), instruction

    def after(self, instruction: Instruction, block: Block | None = None) -> None:
        self._block = block or self._block_of(instruction)
        following = self._block.instructions[self._block.instructions.index(instruction) + 1 :]
        self._before = following[0] if following else None

    def _block_of(self, instruction: Instruction) -> Block:
        for function in self.program.functions:
            for block in function.blocks:
                if instruction in block.instructions:
                    return block
        raise BadInput(f"this {instruction.op} is not in the builder's program")

    def insert(self, instruction: Instruction) -> Instruction:
        instructions = self.block.instructions
        instruction.line = instruction.line or self.line
        instructions.insert(instructions.index(self._before) if self._before else len(instructions), instruction)
        return instruction

    # Operations

    def produce(
        self, op: Op, operands: Sequence[Value], types: Sequence[Type], attributes: Mapping[str, Any] | None = None
    ) -> tuple[Value, ...]:
        """Insert an operation and give back its results. Every method that returns values comes through here."""
        return self.insert(Instruction(op, operands, types, attributes)).results

    def op(self, op: Op, *operands: Value, type: Type | None = None, **attributes: Any) -> Value:
        """An operation with one result, of the last operand's type unless told otherwise."""
        return self.produce(op, operands, [type or operands[-1].type], attributes)[0]

    def instruction(
        self,
        op: Op,
        type: Type | None,
        *operands: Value,
        guard: Value | None = None,
        sense: bool = True,
        negate: Sequence[int] = (),
        flags_in: Value | None = None,
        flags_out: bool = False,
        **attributes: Any,
    ) -> Instruction:
        """The general form. `negate` lists operands by position. Without a type there is no result but the flags."""
        sources = [self.negate(value) if index in negate else value for index, value in enumerate(operands)]
        types = [type] if type else []
        if flags_in:
            sources.append(flags_in)
        if flags_out:
            types.append(FLAGS.with_lanes(sources[0].type.lanes))
        instruction = Instruction(op, sources, types, attributes)
        instruction.guard, instruction.sense = guard, sense
        return self.insert(instruction)

    def negate(self, value: Value) -> Value:
        if value.type.kind is Kind.FLOAT:
            return self.op(Op.FNEG, value)
        return self.op(Op.SUB, constant(value.type, 0), value)

    def move(self, value: Value) -> Value:
        """A fresh value of the same type, from another, a constant or a physical register."""
        return self.op(Op.MOVE, value)

    def move_to(self, register: int, value: Value) -> Instruction:
        return self.instruction(Op.MOVE, None, value, Register(value.type, register))

    def move_from(self, register: int, type: Type = I32) -> Value:
        return self.move(Register(type, register))

    def convert(self, value: Value, to: Type, *, signed: bool = False) -> Value:
        """Keep the number. `signed` speaks of the source if that is an integer, else of the result."""
        source, to = value.type, to.with_lanes(value.type.lanes)
        if source == to:
            return value
        if source.kind is Kind.FLOAT:
            op = Op.FCONVERT if to.kind is Kind.FLOAT else Op.FPTOSI if signed else Op.FPTOUI
        elif to.kind is Kind.FLOAT:
            op = Op.SITOFP if signed else Op.UITOFP
        else:
            op = Op.TRUNC if to.bits < source.bits else Op.SEXT if signed else Op.ZEXT
        return self.op(op, value, type=to)

    def bitcast(self, value: Value, to: Type) -> Value:
        return value if value.type == to else self.op(Op.BITCAST, value, type=to)

    def splat(self, scalar: Value, lanes: int) -> Value:
        return self.op(Op.SPLAT, scalar, type=scalar.type.with_lanes(lanes))

    def compare(
        self,
        condition: Condition,
        left: Value,
        right: Value,
        *,
        type: Type | None = None,
        combine: tuple[Op, Value] | None = None,
    ) -> Value:
        """A predicate, combined with another by AND, OR or XOR if asked.

        With a `type`, truth is all ones or 1.0; for FLAGS the result is the flags of left - right.
        """
        if type and type.kind is Kind.FLAGS:
            return self.produce(Op.SUB, [left, right], [FLAGS.with_lanes(left.type.lanes)])[0]
        op = Op.FCMP if left.type.kind is Kind.FLOAT else Op.ICMP
        truth = self.op(op, left, right, type=left.type.as_integer(1), condition=Condition(condition))
        if combine:
            truth = self.op(combine[0], truth, combine[1])
        return self.convert(truth, type, signed=type.kind is Kind.INTEGER) if type else truth

    def select(self, predicate: Value, if_true: Value, if_false: Value) -> Value:
        return self.op(Op.SELECT, predicate, if_true, if_false)

    def select_by_moves(self, predicate: Value, if_true: Value, if_false: Value) -> Value:
        """The same as two oppositely guarded moves and their union."""
        taken = self.instruction(Op.MOVE, if_true.type, if_true, guard=predicate)
        other = self.instruction(Op.MOVE, if_false.type, if_false, guard=predicate, sense=False)
        return self.op(Op.UNION, taken.result, other.result)

    def split(self, value: Value) -> tuple[Value, Value]:
        """The low and the high half. A constant or a place in memory needs no instruction."""
        half = value.type.as_integer(value.type.bits // 2)
        if isinstance(value, Constant):
            lanes = value.per_lane if isinstance(value.bits, tuple) else (value.bits,)
            lows, highs = tuple(bits & half.mask for bits in lanes), tuple(bits >> half.bits for bits in lanes)
            return from_bits(half, lows), from_bits(half, highs)
        if isinstance(value, Symbol):
            return replace(value, type=half), replace(value, type=half, offset=value.offset + half.size)
        low, high = self.produce(Op.SPLIT, [value], [half, half])
        return low, high

    def merge(self, low: Value, high: Value) -> Value:
        return self.op(Op.MERGE, low, high, type=low.type.as_integer(low.type.bits * 2))

    def clobber(self, mask: int, unit: Type = I32) -> None:
        """Mark as overwritten the physical registers, of type `unit`, whose bits are set in `mask`."""
        for base in range(0, mask.bit_length(), 4):
            group, registers = mask >> base & 0b1111, []
            for run, first, size in _RUNS:
                if group & run == run:
                    group &= ~run
                    registers.append(Register(unit.as_integer(unit.bits * size), base + first))
            if registers:
                self.instruction(Op.CLOBBER, None, *sorted(registers, key=lambda register: register.number))

    # Memory

    def symbol(self, space: Space, type: Type, offset: int = 0, bank: int = 0, *, extent: int = 0) -> Symbol:
        return Symbol(type, space, bank, offset, extent=extent)

    def load(self, place: Value, offset: Value | None = None, *, type: Type | None = None) -> Value:
        """From a symbol or a pointer, plus `offset` bytes. A pointer needs the type."""
        if not (type or isinstance(place, Symbol)):
            raise BadInput("a load through a pointer needs a type")
        return self.op(Op.LOAD, *self._address(place, offset), type=type or place.type)

    def store(self, place: Value, value: Value, offset: Value | None = None, *, op: Op = Op.STORE) -> None:
        place, *rest = self._address(place, offset)
        self.produce(op, [place, value, *rest], [])

    def offset(self, pointer: Value, by: Value | int) -> Value:
        distance = pointer.type.as_integer()
        by = constant(distance, by) if isinstance(by, int) else self.convert(by, distance, signed=True)
        return self.op(Op.PTR_ADD, pointer, by, type=pointer.type)

    def _address(self, place: Value, offset: Value | None) -> list[Value]:
        if offset is None:
            return [place]
        return [place, offset] if isinstance(place, Symbol) else [self.offset(place, offset)]

    # Control

    def phi(self, type: Type, incoming: Mapping[Block, Value] | None = None) -> Instruction:
        """Later edges are added to the instruction's `blocks` and `operands`."""
        incoming = incoming or {}
        return self.insert(Instruction(Op.PHI, incoming.values(), [type], blocks=incoming))

    def jump(self, target: Block, predicate: Value | None = None, *, sense: bool = True) -> Instruction:
        """With a predicate, building goes on in a new block, for when the jump is not taken."""
        if predicate is None:
            return self.insert(Instruction(Op.JUMP, blocks=[target]))
        rest = self.function.add_block()
        branch = self.branch(predicate, target, rest) if sense else self.branch(predicate, rest, target)
        self.at_end(rest)
        return branch

    def branch(self, predicate: Value, if_true: Block, if_false: Block) -> Instruction:
        return self.insert(Instruction(Op.BRANCH, [predicate], blocks=[if_true, if_false]))

    def ret(self, value: Value | None = None) -> Instruction:
        return self.insert(Instruction(Op.RETURN, [value] if value else []))
