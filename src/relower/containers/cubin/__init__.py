"""Read cubins, and write their twins for another architecture."""

from relower.containers.cubin.layout import Symbol
from relower.containers.cubin.model import Body, CodeRelocation, Cubin, Data, DataRelocation, Function, Patch, Trap
from relower.containers.cubin.reader import architecture, read_cubin

__all__ = [
    "Body",
    "CodeRelocation",
    "Cubin",
    "Data",
    "DataRelocation",
    "Function",
    "Patch",
    "Symbol",
    "Trap",
    "architecture",
    "read_cubin",
]
