"""Where the targets keep, in constant bank 0, what both ported and compiled code read there."""

from typing import NamedTuple

from relower.sass.targets import Family


class Item(NamedTuple):
    sm90: int
    sm12x: int

    def on(self, family: Family) -> int:
        return self.sm90 if family is Family.SM90 else self.sm12x


BLOCK_SIZE = Item(0x000, 0x360)
GRID_SIZE = Item(0x00C, 0x370)
LOCAL_WINDOW = Item(0x020, 0x2F8)  # the generic address of local memory
DATA_WINDOW = Item(0x0D0, 0x120)  # and that of bank 3
STACK_POINTER = Item(0x028, 0x37C)
# Where a machine has `cluster_stride`, these two lie that far on for each unit of SR_CgaSize.
DYNAMIC_SHARED_SIZE = Item(0x02C, 0x2AC)
ENVIRONMENT = Item(0x040, 0x250)  # %envreg0 to %envreg15
DESCRIPTOR = Item(0x208, 0x358)  # of global memory
