"""How a kernel's registers limit its blocks. It is the same on every architecture."""

MOST_REGISTERS = 255
RESERVED_REGISTERS = 2  # the hardware takes the top of every thread's allocation


def warps_that_fit(registers: int) -> int:
    """Registers are given out eight at a time, from four files of 16,384 that each hold whole warps."""
    allocated = -(-max(registers, 1) // 8) * 8
    return 16384 // (32 * allocated) * 4


def largest_block(registers: int) -> int:
    """Threads."""
    return min(1024, warps_that_fit(registers) * 32)
