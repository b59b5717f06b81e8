"""The lowering rules, in the order in which they apply. docs/lowering.md describes each."""

from relower.retarget.rules import arithmetic, constants, control, memory

RULES = (
    constants.constant_in_uniform_register,
    constants.constant_move,
    constants.constant_operand,
    constants.constant_load,
    constants.uniform_constant_load,
    memory.generic_to_shared,
    memory.byte_address,
    memory.shared_access,
    memory.spinning_swap,
    memory.atomic_offset,
    memory.fence,
    memory.reserved_shared_memory,
    control.warp_synchronisation,
    control.program_counter,
    arithmetic.sparse_product,
)
