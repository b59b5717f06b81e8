"""What instructions that need other lanes must have around them."""

from relower.backends.nvidia.natives import ORDERED
from relower.ir.flow import Flow
from relower.ir.function import Block, Instruction
from relower.ir.ops import Op
from relower.ir.types import I32


def drop_needless_gathering(flow: Flow, parting: list[Block]) -> None:
    apart: set[Block] = set()  # lanes may come to these separately
    scattering = [block for block in flow.order if _leaves_apart(block.instructions, are_apart=False)]
    pending = [arm for block in (*parting, *scattering) for arm in block.successors]
    while pending:
        if (block := pending.pop()) not in apart:
            apart.add(block)
            if _leaves_apart(block.instructions, are_apart=True):
                pending += block.successors
    for block in flow.order:
        is_apart = block in apart
        for each in list(block.instructions):
            if is_apart or "gathers" not in each.attributes:
                is_apart = _leaves_apart([each], are_apart=is_apart)
            elif each.attributes.get("orders_memory"):
                each.operands, each.attributes["text"] = [], "NOP"
            else:
                block.instructions.remove(each)


def _leaves_apart(instructions: list[Instruction], *, are_apart: bool) -> bool:
    """Lanes may meet at different `__syncwarp`s, so only the wait before an exchange or a barrier unites them."""
    for each in instructions:
        if each.attributes.keys() & {"parts_lanes", "meets", "driver_function"}:
            are_apart = True
        elif each.attributes.get("gathers") == I32.mask and not each.attributes.get("orders_memory"):
            are_apart = False
    return are_apart


def yield_while_polling(flow: Flow) -> None:
    """A loop may wait for another lane of its own warp, which must then get its turn."""
    for loop in flow.loops():
        if any(_polls(each) for block in loop.blocks for each in block.instructions):
            pause = Instruction(Op.CALL, attributes={"text": "YIELD", "access": ORDERED})
            loop.header.instructions.insert(len(loop.header.phis), pause)


def _polls(instruction: Instruction) -> bool:
    attributes = instruction.attributes
    is_volatile_load = attributes.get("packed") and instruction.results and attributes["access"].is_ordered
    return bool(attributes.get("polls") or is_volatile_load)
