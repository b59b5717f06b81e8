"""Instructions, blocks and functions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from relower.errors import Reason, Refused
from relower.ir.ops import Op
from relower.ir.types import Type
from relower.ir.values import Parameter, Value, Variable


@dataclass(eq=False)
class Result(Value):
    type: Type
    instruction: "Instruction" = field(repr=False)


class RefusedInstruction(Refused):
    """A back end that has another way can tell from these what to change."""

    why: str
    line: str


class Instruction:
    def __init__(
        self,
        op: Op,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        *,
        blocks: Iterable["Block"] = (),
        line: str = "",
    ) -> None:
        self.op = op
        self.operands = list(operands)
        self.results: tuple[Value, ...] = tuple(Result(type, self) for type in types)
        self.attributes = dict(attributes or {})
        self.blocks = list(blocks)  # where it goes, or where a phi's operands come from
        self.line = line  # the source that it came from, for errors to quote
        self.guard: Value | None = None  # it runs only where this predicate equals `sense`
        self.sense = True

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def types(self) -> tuple[Type, ...]:
        return tuple(result.type for result in self.results)

    @property
    def inputs(self) -> list[Value]:
        return self.operands if self.guard is None else [*self.operands, self.guard]

    @property
    def is_vector(self) -> bool:
        return any(value.type.lanes for value in (*self.results, *self.operands))

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        self.operands = [replacements.get(operand, operand) for operand in self.operands]
        if self.guard is not None:
            self.guard = replacements.get(self.guard, self.guard)

    def refusal(self, why: str) -> Refused:
        refusal = RefusedInstruction(Reason.UNSUPPORTED_IR, f"{why}: {self.line or self.op}")
        refusal.why, refusal.line = why, self.line
        return refusal


def defined_by(value: Value, *ops: Op) -> Instruction | None:
    """The instruction that computes `value`, if it is unguarded and one of `ops`."""
    if isinstance(value, Result) and value.instruction.op in ops and value.instruction.guard is None:
        return value.instruction
    return None


@dataclass(eq=False)
class Block:
    name: str = ""
    instructions: list[Instruction] = field(default_factory=list, repr=False)

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def successors(self) -> list["Block"]:
        return list(dict.fromkeys(self.terminator.blocks))

    @property
    def phis(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.op is Op.PHI]


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[Parameter] = field(default_factory=list)
    returns: Type | None = None
    blocks: list[Block] = field(default_factory=list, repr=False)  # the first is the entry
    launch: dict[str, str] = field(default_factory=dict)  # a CUDA kernel's bounds, such as `maxntid`

    def add_block(self, name: str = "") -> Block:
        self.blocks.append(Block(name))
        return self.blocks[-1]

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        for instruction in self.instructions():
            instruction.substitute(replacements)

    def copy(self) -> "Function":
        """A function with the same parameters and its own blocks and instructions."""
        twins = {block: Block(block.name) for block in self.blocks}
        results: dict[Value, Value] = {}
        for block, twin in twins.items():
            for old in block.instructions:
                blocks = [twins[each] for each in old.blocks]
                new = Instruction(old.op, old.operands, old.types, old.attributes, blocks=blocks, line=old.line)
                new.guard, new.sense = old.guard, old.sense
                results.update(zip(old.results, new.results, strict=True))
                twin.instructions.append(new)
        function = Function(self.name, list(self.parameters), self.returns, list(twins.values()), dict(self.launch))
        function.substitute(results)
        return function


@dataclass(eq=False)
class Program:
    functions: list[Function] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)  # that a host may ask for by name
    is_widened: bool = False  # its vectors stood for a machine's, and were given that machine's length
