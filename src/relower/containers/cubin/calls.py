"""Calls between separately linked functions, and into the driver."""

from collections.abc import Sequence

import numpy as np

from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.model import Body, Cubin, Patch, Trap
from relower.errors import BadInput

_PAIR = np.dtype([("symbol", "<i4"), ("other", "<i4")])
# The call graph is four lists of pairs, each after a pair (0, heading).
_CALLS, _ADDRESS_TAKEN, _INDIRECT_CALLERS, _ADDRESS_TAKERS = -1, -2, -3, -4
_HEADINGS = (_CALLS, _ADDRESS_TAKEN, _INDIRECT_CALLERS, _ADDRESS_TAKERS)


def register_counts(source: Cubin, bodies: Sequence[Body | Trap]) -> list[int]:
    """A kernel is launched with registers for all that it may call, so it grows with its callees."""
    counts = [
        body.registers if isinstance(body, Body) else function.registers
        for function, body in zip(source.functions, bodies, strict=True)
    ]
    if all(function.is_kernel for function in source.functions):
        return counts
    place = {parts.symbol: index for index, parts in enumerate(source.parts)}
    by_pointer = {place[symbol] for symbol in _address_taken(source) if not source.functions[place[symbol]].is_kernel}
    callees = [
        {
            place[r.symbol_index]
            for r in function.relocations
            if r.patch is Patch.CALL_TARGET and r.symbol_index in place
        }
        for function in source.functions
    ]
    for index, kernel in enumerate(source.functions):
        if kernel.is_kernel and kernel.relocations and isinstance(bodies[index], Body):
            # The linker made room for every possible target of a pointer, so a larger function is not one.
            pending = callees[index] | {f for f in by_pointer if source.functions[f].registers <= kernel.registers}
            reached = {index}
            while pending:
                reached |= pending
                pending = set().union(*(callees[callee] for callee in pending)) - reached
            counts[index] = max(counts[callee] for callee in reached)
    return counts


def _address_taken(source: Cubin) -> set[int]:
    """The symbols of the functions that data or code holds a pointer to."""
    taken = {relocation.symbol_index for data in source.data.values() for relocation in data.relocations}
    for function in source.functions:
        for relocation in function.relocations:
            if relocation.patch is not Patch.CALL_TARGET and not relocation.addend:
                taken.add(relocation.symbol_index)
    return taken & {parts.symbol for parts in source.parts}


def call_graph(source: Cubin, section: ly.Section | None, numbers: Sequence[int]) -> bytes | None:
    """The source's graph renumbered, or else one made from its calls. None if pointers hide some of them."""
    if section is not None:
        return _renumbered_graph(section, numbers)
    if _address_taken(source):
        return None
    pairs = []
    for function, parts in zip(source.functions, source.parts, strict=True):
        callees = {r.symbol_index for r in function.relocations if r.patch is Patch.CALL_TARGET}
        if function.is_kernel and not callees:  # through bank 4
            callees.update(s for name, _, value in parts.attributes if name == at.EXTERNS for s in at.words(value))
        pairs += [(numbers[parts.symbol], numbers[callee]) for callee in sorted(callees)]
    return graph_of(pairs)


def graph_of(calls: Sequence[tuple[int, int]]) -> bytes:
    """Each call is the symbols of a caller and its callee."""
    return np.array([(0, _CALLS), *calls, *((0, heading) for heading in _HEADINGS[1:])], _PAIR).tobytes()


def _renumbered_graph(section: ly.Section, numbers: Sequence[int]) -> bytes:
    pairs = []
    heading = _CALLS
    for symbol, other in ly.records(section, _PAIR).tolist():
        if symbol == 0 and other in _HEADINGS:
            heading = other
        elif heading in (_CALLS, _ADDRESS_TAKERS):
            other = _number(other, numbers)  # in the other two lists it is the offset of a prototype's text
        pairs.append((_number(symbol, numbers), other))
    return np.array(pairs, _PAIR).tobytes()


def prototypes(section: ly.Section, numbers: Sequence[int]) -> bytes:
    pairs = [(_number(symbol, numbers), text) for symbol, text in ly.records(section, _PAIR).tolist()]
    return np.array(pairs, _PAIR).tobytes()


def _number(symbol: int, numbers: Sequence[int]) -> int:
    if not 0 <= symbol < len(numbers) or (symbol and not numbers[symbol]):
        raise BadInput(f"damaged cubin: its call graph names symbol {symbol:,}, which is no function")
    return numbers[symbol]
