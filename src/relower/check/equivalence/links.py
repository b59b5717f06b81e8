"""Which functions of a source call which."""

import numpy as np

from relower.check.program import Program
from relower.containers.cubin import Patch
from relower.sass.columns import Mask
from relower.sass.forms import flags
from relower.sass.syntax import Trait

_NEVER_GIVEN_ONE = frozenset(("__assertfail", "malloc", "free"))
_CALLS_OUT = flags(lambda form: form.has(Trait.CALLS) and form.has(Trait.ABSOLUTE))
CALLS_ANY = flags(lambda form: form.has(Trait.CALLS) and form.has(Trait.ABSOLUTE) and form.has(Trait.INDIRECT))


def keep_their_pointers(source: Program) -> Mask:
    """The functions that can hand a pointer to shared memory to no other code."""
    are_harmless = [bool(each.externs) and _NEVER_GIVEN_ONE.issuperset(each.externs) for each in source.cubin.functions]
    calls_out = np.zeros(len(are_harmless), np.bool_)
    calls_out[source.owners(np.flatnonzero(_CALLS_OUT()[source.forms]))] = True
    keep: Mask = ~are_linked(source) & (~calls_out | are_harmless)
    return keep


def are_linked(source: Program) -> Mask:
    """Device functions, and the kernels that may call them."""
    functions = source.cubin.functions
    names = {each.name for each in functions if not each.is_kernel}
    linked = np.array([each.name in names or any(r.symbol in names for r in each.relocations) for each in functions])
    linked[source.owners(np.flatnonzero(CALLS_ANY()[source.forms]))] |= bool(names)
    return linked


def called_by(source: Program, kernel: int) -> list[int]:
    """The device functions that a chain of calls may lead to."""
    functions = source.cubin.functions
    devices = {each.name: number for number, each in enumerate(functions) if not each.is_kernel}
    reached = [kernel]
    for caller in reached:  # grows as it is walked
        if CALLS_ANY()[source.forms[source.starts[caller] : source.starts[caller + 1]]].any():
            return list(devices.values())
        named = {each.symbol for each in functions[caller].relocations if each.patch is Patch.CALL_TARGET}
        reached += {devices[name] for name in named & devices.keys()}.difference(reached)
    return reached[1:]
