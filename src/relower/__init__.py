"""Lower machine code onto hardware it was not built for."""

from importlib import import_module

from relower.errors import BadInput, Reason, Refused, RelowerError, Unavailable

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Reason",
    "Refused",
    "RelowerError",
    "Unavailable",
]

# Imported on first use, because NumPy and Numba take most of a second to load.
_HOMES: dict[str, str] = {
    # name: module
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
