"""For each kernel of tests/kernels that has a defined result: inputs, and that result by NumPy."""

from dataclasses import dataclass
from importlib import import_module

CASES = {}


@dataclass(frozen=True)
class Case:
    file: str
    kernel: str
    check: object
    least_sm: int


def case(file, *kernels, least_sm=80):
    def register(check):
        for kernel in kernels or [check.__name__]:
            CASES[kernel] = Case(file, kernel, check, least_sm)
        return check

    return register


for name in ("arithmetic", "flow", "matrices", "memory"):
    import_module(f"{__name__}.{name}")
