"""A texture's level of detail that is known to be zero needs no operand."""

from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.values import uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter

_WITHOUT_LEVEL = {Op.TEXTURE_SAMPLE_LEVEL: Op.TEXTURE_SAMPLE, Op.TEXTURE_FETCH: Op.TEXTURE_FETCH}


def fold_level_zero(build: Rewriter, instruction: Instruction) -> Replacement:
    """The operands are the coordinates, the handle if it is `indirect`, the level, and then any others."""
    attributes, operands = instruction.attributes, instruction.operands
    if instruction.op not in _WITHOUT_LEVEL or attributes.get("level_zero"):
        return None
    target = attributes["target"].upper()
    axes = 1 if "1D" in target else 2 if "2D" in target else 3
    place = axes + ("ARRAY" in target) + attributes.get("indirect", False)
    if place >= len(operands) or uniform_bits(operands[place]) != 0:
        return None
    rest = operands[:place] + operands[place + 1 :]
    return build.produce(_WITHOUT_LEVEL[instruction.op], rest, instruction.types, attributes | {"level_zero": True})
