"""Where the driver puts each item of constant bank 0. Found by compiling a read of each for each architecture."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Bank0:
    block_size: int
    grid_size: int
    shared_window: int | None  # the generic address of shared memory; None where a special register has it
    local_window: int
    data_window: int  # the generic address of bank 3
    own_window: int  # that of this bank on sm_8x, and that of the parameters on the targets
    stack_pointer: int
    dynamic_shared_size: int
    grid_id: int
    first_environment: int  # %envreg0 to %envreg15
    last_environment: int  # %envreg16 to %envreg31
    multiprocessors: int
    descriptor: int  # of global memory
    graph: int  # the graph that is running
    parameters: int
    cluster_stride: int  # how far the dynamic shared size and the first environment move for each unit of SR_CgaSize


AMPERE_BANK = Bank0(
    block_size=0x000,
    grid_size=0x00C,
    shared_window=0x018,
    local_window=0x020,
    data_window=0x050,
    own_window=0x040,
    stack_pointer=0x028,
    dynamic_shared_size=0x02C,
    grid_id=0x030,
    first_environment=0x088,
    last_environment=0x0C8,
    multiprocessors=0x10C,
    descriptor=0x118,
    graph=0x130,
    parameters=0x160,
    cluster_stride=0,
)
HOPPER_BANK = Bank0(
    block_size=0x000,
    grid_size=0x00C,
    shared_window=None,
    local_window=0x020,
    data_window=0x0D0,
    own_window=0x198,
    stack_pointer=0x028,
    dynamic_shared_size=0x02C,
    grid_id=0x030,
    first_environment=0x040,
    last_environment=0x080,
    multiprocessors=0x10C,
    descriptor=0x208,
    graph=0x190,
    parameters=0x210,
    cluster_stride=0,
)
BLACKWELL_BANK = Bank0(
    block_size=0x360,
    grid_size=0x370,
    shared_window=None,
    local_window=0x2F8,
    data_window=0x120,
    own_window=0x348,
    stack_pointer=0x37C,
    dynamic_shared_size=0x2AC,
    grid_id=0x140,
    first_environment=0x250,
    last_environment=0x0D0,
    multiprocessors=0x2D0,
    descriptor=0x358,
    graph=0x2E8,
    parameters=0x380,
    cluster_stride=-0xA0,
)
