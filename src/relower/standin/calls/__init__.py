"""The calls that are answered. A runtime call shares its function with the driver call that has its parameters."""

from relower.standin.calls import (  # noqa: F401  (each fills the table)
    allocation,
    blas,
    blas_lt,
    contexts,
    copies,
    kernels,
    modules,
    properties,
    streams,
    textures,
    versions,
)
from relower.standin.dispatch import ANSWERS as ANSWERS
