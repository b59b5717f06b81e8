"""The lowering rules, in the order in which they apply. docs/lowering.md describes each."""

from relower.retarget.rules import arithmetic, constants, control, memory, sparse, tensor, textures

RULES = (
    textures.texture_or_surface,  # first, since a handle must have a uniform register
    control.branch_on_all_lanes,  # and so must its lanes
    memory.staged_copy,  # and its descriptor
    constants.constant_in_uniform_register,
    constants.constant_in_spare_register,
    constants.constant_move,
    constants.constant_operand,
    constants.constant_load,
    constants.uniform_constant_load,
    memory.generic_access,
    memory.byte_address,
    memory.shared_access,
    memory.spinning_swap,
    memory.atomic_offset,
    memory.uniform_address,
    memory.fence,
    memory.reserved_shared_memory,
    control.warp_synchronisation,
    control.wait_before_join,
    control.program_counter,
    control.number_of_warp,
    arithmetic.absolute_difference,
    arithmetic.absolute_differences_of_bytes,
    arithmetic.logic_on_signs,
    sparse.ordered_metadata,
    tensor.eight_row_product,
    tensor.product_of_nibbles,
    tensor.product_of_bits,
    tensor.exclusive_product,
)
