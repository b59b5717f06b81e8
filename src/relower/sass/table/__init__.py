"""The form table: the only place that knows bit positions. `tools/probe_fields.py` finds them."""

from relower.arch.isa import Isa
from relower.sass.syntax import Layout
from relower.sass.table import control, conversion, floating, integer, memory, native, tensor, texture
from relower.sass.table.rows import Table

# sm_8x opcodes that have no rows, and are only named in refusals.
LEFT_OUT = {"a save of the active threads, as for a 3D or cube texture with gradients": (0xF55,)}


_layouts: dict[Isa, tuple[Layout, ...]] = {}


def layouts(isa: Isa) -> tuple[Layout, ...]:
    """Rows are told apart by identity, so threads that ask at the same time must get the same ones."""
    if isa not in _layouts:
        table = Table(isa)
        for group in (integer, floating, conversion, tensor, memory, texture, control, native):
            group.describe(table)
        _layouts.setdefault(isa, tuple(table.layouts))
    return _layouts[isa]
