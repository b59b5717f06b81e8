"""The form table: the only place that knows bit positions. `tools/probe_fields.py` finds them."""

from functools import cache

from relower.sass.syntax import Layout
from relower.sass.table import control, conversion, floating, integer, memory, native, tensor
from relower.sass.table.rows import Table
from relower.sass.targets import Family


@cache
def layouts(family: Family) -> tuple[Layout, ...]:
    table = Table(family)
    for group in (integer, floating, conversion, tensor, memory, control, native):
        group.describe(table)
    return tuple(table.layouts)
