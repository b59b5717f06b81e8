"""Calls between separately linked functions, and into the driver."""

import struct
from collections.abc import Iterable, Sequence
from itertools import starmap

from relower.containers.cubin import attributes as at
from relower.containers.cubin import layout as ly
from relower.containers.cubin.model import Cubin
from relower.errors import BadInput

_PAIR = struct.Struct("<ii")
# The call graph is four lists of pairs, each after a pair (0, heading).
_CALLS, _ADDRESS_TAKEN, _INDIRECT_CALLERS, _ADDRESS_TAKERS = -1, -2, -3, -4
_HEADINGS = (_CALLS, _ADDRESS_TAKEN, _INDIRECT_CALLERS, _ADDRESS_TAKERS)


def _address_taken(source: Cubin) -> set[int]:
    """The symbols of the functions that data or code holds a pointer to."""
    taken = {relocation.symbol_index for data in source.data.values() for relocation in data.relocations}
    for function in source.functions:
        taken |= function.relocations.pointees()
    return taken & {parts.symbol for parts in source.parts}


def call_graph(source: Cubin, section: ly.Section | None, numbers: Sequence[int]) -> bytes | None:
    """The source's graph renumbered, or else one made from its calls. None if pointers hide some of them."""
    if section is not None:
        return _renumbered_graph(section, numbers)
    if _address_taken(source):
        return None
    pairs = []
    for function, parts in zip(source.functions, source.parts, strict=True):
        callees = function.relocations.callees()
        if function.externs and function.is_kernel and not callees:  # through bank 4
            callees.update(s for _, value in parts.attributes.among(frozenset({at.EXTERNS})) for s in at.words(value))
        pairs += [(numbers[parts.symbol], numbers[callee]) for callee in sorted(callees)]
    return graph_of(pairs)


def graph_of(calls: Sequence[tuple[int, int]]) -> bytes:
    """Each call is the symbols of a caller and its callee."""
    return _packed([(0, _CALLS), *calls, *((0, heading) for heading in _HEADINGS[1:])])


def _packed(pairs: Iterable[tuple[int, int]]) -> bytes:
    return b"".join(starmap(_PAIR.pack, pairs))


def _renumbered_graph(section: ly.Section, numbers: Sequence[int]) -> bytes:
    pairs = []
    heading = _CALLS
    for symbol, other in ly.records(section, _PAIR):
        if symbol == 0 and other in _HEADINGS:
            heading = other
        elif heading in (_CALLS, _ADDRESS_TAKERS):
            other = _number(other, numbers)  # in the other two lists it is the offset of a prototype's text
        pairs.append((_number(symbol, numbers), other))
    return _packed(pairs)


def prototypes(section: ly.Section, numbers: Sequence[int]) -> bytes:
    pairs = [(_number(symbol, numbers), text) for symbol, text in ly.records(section, _PAIR)]
    return _packed(pairs)


def _number(symbol: int, numbers: Sequence[int]) -> int:
    if not 0 <= symbol < len(numbers) or (symbol and not numbers[symbol]):
        raise BadInput(f"damaged cubin: its call graph names symbol {symbol:,}, which is no function")
    return numbers[symbol]
