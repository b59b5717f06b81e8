"""Lower machine code onto hardware it was not built for."""

from importlib import import_module
from typing import TYPE_CHECKING

from relower.errors import BadInput, Reason, Refused, RelowerError, Unavailable

if TYPE_CHECKING:
    from relower.jobs.compiling.compiler import compile
    from relower.jobs.diagnosis.doctor import Diagnosis, doctor
    from relower.jobs.porting.api import port, port_bytes
    from relower.jobs.porting.report import Report

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Diagnosis",
    "Reason",
    "Refused",
    "RelowerError",
    "Report",
    "Unavailable",
    "compile",
    "doctor",
    "port",
    "port_bytes",
]

# Imported on first use, because NumPy and Numba take most of a second to load.
_HOMES: dict[str, str] = {
    # name: module
    "Diagnosis": "relower.jobs.diagnosis.doctor",
    "Report": "relower.jobs.porting.report",
    "compile": "relower.jobs.compiling.compiler",
    "doctor": "relower.jobs.diagnosis.doctor",
    "port": "relower.jobs.porting.api",
    "port_bytes": "relower.jobs.porting.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
