"""The form table: the only place that knows bit positions. `tools/probe_fields.py` finds them."""

from functools import cache

from relower.sass.syntax import Layout
from relower.sass.table import control, conversion, floating, integer, memory, native, tensor
from relower.sass.table.rows import Table
from relower.sass.targets import Family

# sm_8x opcodes that have no rows, and are only named in refusals.
LEFT_OUT = {
    "a texture instruction": (0x361, 0x364, 0x367, 0x36A, 0x36D, 0x370, 0xB60, 0xB63, 0xB66, 0xB69, 0xB6C, 0xB6F),
    "a surface instruction": (0x99A, 0x99E, 0xB99, 0xB9D),
}


@cache
def layouts(family: Family) -> tuple[Layout, ...]:
    table = Table(family)
    for group in (integer, floating, conversion, tensor, memory, control, native):
        group.describe(table)
    return tuple(table.layouts)
