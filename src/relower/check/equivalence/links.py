"""Which functions of a source call which."""

import numpy as np

from relower.check.equivalence.pairs import WINDOW
from relower.check.program import Program
from relower.containers.cubin import Patch
from relower.sass.columns import BANK, FORM, OFFSET, Mask
from relower.sass.forms import flags
from relower.sass.syntax import Trait

_NEVER_GIVEN_ONE = frozenset(("__assertfail", "malloc", "free"))
_MAY_REACH_SHARED = flags(lambda form: form.has(Trait.SHARED_ACCESS) or form.mnemonic in ("LD", "ST", "ATOM"))
_NAMES_CONSTANT = flags(lambda form: form.has(Trait.CONSTANT_OPERAND))
_CALLS_OUT = flags(lambda form: form.has(Trait.CALLS) and form.has(Trait.ABSOLUTE))
CALLS_ANY = flags(lambda form: form.has(Trait.CALLS) and form.has(Trait.ABSOLUTE) and form.has(Trait.INDIRECT))


def keeps_its_pointers(source: Program, kernel: int) -> bool:
    """Whether no other code that it may run makes or follows a pointer to shared memory."""
    callees = called_by(source, kernel)
    for callee in callees:
        rows = source.rows[source.starts[callee] : source.starts[callee + 1]]
        reads_window = _NAMES_CONSTANT()[rows[:, FORM]] & (rows[:, BANK] == 0) & (rows[:, OFFSET] == WINDOW)
        if reads_window.any() or _MAY_REACH_SHARED()[rows[:, FORM]].any():
            return False
    return source.cubin.functions[kernel].is_kernel and not any(_calls_unknown(source, k) for k in (kernel, *callees))


def _calls_unknown(source: Program, number: int) -> bool:
    function, devices = (
        source.cubin.functions[number],
        {each.name for each in source.cubin.functions if not each.is_kernel},
    )
    named = sum(each.patch is Patch.CALL_TARGET and each.symbol in devices for each in function.relocations)
    calls = np.count_nonzero(_CALLS_OUT()[source.forms[source.starts[number] : source.starts[number + 1]]])
    return bool(calls > named) and not (function.externs and _NEVER_GIVEN_ONE.issuperset(function.externs))


def are_linked(source: Program) -> Mask:
    """Device functions, and the kernels that may call them."""
    functions = source.cubin.functions
    names = {each.name for each in functions if not each.is_kernel}
    if not names:
        return np.zeros(len(functions), np.bool_)
    linked: Mask = np.array(
        [each.name in names or any(r.symbol in names for r in each.relocations) for each in functions]
    )
    return linked | source.holds(CALLS_ANY)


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
