"""Apply a rule to a whole function, folding constants and sharing common subexpressions on the way."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from relower.ir import limits, ops
from relower.ir.builder import Builder
from relower.ir.flow import tidy
from relower.ir.function import Block, Function, Instruction, Program
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import Type
from relower.ir.values import Register, Value
from relower.legalize.cleanup import clean_up
from relower.legalize.folding import fold

# What stands for the instruction's results, or None to keep it. What a rule builds is offered to the rule in turn.
Replacement = Term | Value | Sequence[Term | Value] | None
Rule = Callable[["Rewriter", Instruction], Replacement]


class Rewriter(Builder):
    """A builder whose operations may turn out to be constants, or to exist already."""

    def __init__(self, function: Function, rule: Rule = lambda build, instruction: None) -> None:
        super().__init__(Program([function]))
        self._rule = rule
        self.flow = tidy(function)
        self._made = 0
        self._known: dict[Hashable, list[tuple[Block, tuple[Value, ...]]]] = {}

    def terms(self, instruction: Instruction) -> list[Term]:
        return [Term(self, operand) for operand in instruction.operands]

    def produce(
        self, op: Op, operands: Sequence[Value], types: Sequence[Type], attributes: Mapping[str, Any] | None = None
    ) -> tuple[Value, ...]:
        instruction = Instruction(op, operands, types, attributes, line=self.line)
        if (folded := fold(self, instruction)) is not None:
            return tuple(folded)
        if op not in ops.PURE or any(isinstance(operand, Register) for operand in operands):
            return self._apply_rule(instruction)
        key = (op, *instruction.operands, *types, *instruction.attributes.items())
        return self.once(key, lambda: self._apply_rule(instruction))

    def once(self, key: Hashable, make: Callable[[], tuple[Value, ...]]) -> tuple[Value, ...]:
        """What was made under this key on every path to here, or else what `make` makes now."""
        for block, values in self._known.get(key, ()):
            if self.flow.dominates(block, self.block):
                return values
        values = make()
        self._known.setdefault(key, []).append((self.block, values))
        return values

    def _apply_rule(self, instruction: Instruction) -> tuple[Value, ...]:
        replacement = self._rule(self, instruction)
        if replacement is None:
            self._made += 1
            limits.within(self._made, limits.MOST_LOWERED, self.program.functions[0].name, "instructions once lowered")
            return self.insert(instruction).results
        return values_of(replacement)


def values_of(replacement: Term | Value | Sequence[Term | Value]) -> tuple[Value, ...]:
    each = replacement if isinstance(replacement, Sequence) else [replacement]
    return tuple(item.value if isinstance(item, Term) else item for item in each)


def rewrite(function: Function, rule: Rule = lambda build, instruction: None) -> None:
    """Phis, terminators and guarded instructions are not offered to the rule."""
    build, replacements = Rewriter(function, rule), dict[Value, Value]()
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        build.at_end(block)
        for instruction in old:
            build.line = instruction.line
            if instruction.op is Op.PHI or instruction.op in ops.TERMINATORS or instruction.guard:
                build.insert(instruction)
            else:
                operands = [replacements.get(operand, operand) for operand in instruction.operands]
                values = build.produce(instruction.op, operands, instruction.types, instruction.attributes)
                replacements.update(zip(instruction.results, values, strict=True))
    function.substitute(replacements)
    clean_up(function)


def retype_phis(
    function: Function,
    wanted: Callable[[Instruction], bool],
    take_apart: Callable[[Builder, Value], Sequence[Value]],
    put_together: Callable[[Builder, list[Value], Type], Value],
) -> None:
    """Carry parts of a value round a loop in its place. A later `rewrite` cancels the taking apart and joining."""
    build, replacements = Builder(), dict[Value, Value]()
    for block in function.blocks:
        for phi in filter(wanted, block.phis):
            build.line, incoming = phi.line, []
            for source, value in zip(phi.blocks, phi.operands, strict=True):
                build.before(source.terminator, source)
                incoming.append(take_apart(build, value))
            build.before(phi, block)
            columns = zip(*incoming, strict=True)
            parts = [build.phi(each[0].type, dict(zip(phi.blocks, each, strict=True))).result for each in columns]
            block.instructions.remove(phi)
            build.before(block.instructions[len(block.phis)], block)
            replacements[phi.result] = put_together(build, parts, phi.result.type)
    function.substitute(replacements)
