"""Read cubins, and write their twins for another architecture."""

from relower.containers.cubin.forms import compat_record, parameter_base, written_by
from relower.containers.cubin.fresh import NewKernel, write_kernels
from relower.containers.cubin.layout import Symbol
from relower.containers.cubin.model import Body, CodeRelocation, Cubin, Data, DataRelocation, Function, Patch, Trap, Use
from relower.containers.cubin.portable import require_portable
from relower.containers.cubin.reader import architecture, read_cubin
from relower.containers.cubin.writer import write_cubin

__all__ = [
    "Body",
    "CodeRelocation",
    "Cubin",
    "Data",
    "DataRelocation",
    "Function",
    "NewKernel",
    "Patch",
    "Symbol",
    "Trap",
    "Use",
    "architecture",
    "compat_record",
    "parameter_base",
    "read_cubin",
    "require_portable",
    "write_cubin",
    "write_kernels",
    "written_by",
]
