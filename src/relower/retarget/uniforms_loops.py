"""The per-constant loop behind `uniforms`."""

from typing import Final

from relower.compiled import compiled
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, Indices, Ints, Mask

NOT_KEPT: Final = -1
_CHOSEN: Final = -2
_NUMBERS: Final = FIRST_PREDICATE - FIRST_UNIFORM


@compiled
def allocate(is_free: Mask, functions: Indices, order: Indices, widths: Ints, is_quad: Mask, registers: Ints) -> None:
    """Give registers to as many items as fit, in this order. Both the items and the order go function by function.

    A pair that `is_quad` and the next get four aligned registers if they can, and then the widths 4 and 0.
    """
    function, words, pairs = -1, 0, 0
    for k in range(len(order)):
        if functions[order[k]] != function:
            function, words, pairs = functions[order[k]], 0, 0
            for register in range(0, _NUMBERS, 2):
                words += int(is_free[function, register]) + int(is_free[function, register + 1])
                pairs += is_free[function, register] and is_free[function, register + 1]
        if widths[order[k]] <= min(words, 2 if pairs else 1):
            registers[order[k]], words, pairs = _CHOSEN, words - widths[order[k]], pairs - widths[order[k]] // 2

    for step in range(3):  # the widest first, so that all that were chosen find a place
        width, function, register = 4 >> step, -1, 0
        for item in range(len(functions)):
            is_next = is_quad[item] and registers[item + 1] == _CHOSEN if width == 4 else widths[item] == width
            if registers[item] != _CHOSEN or not is_next:
                continue
            if functions[item] != function:
                function, register = functions[item], 0
            found = 0
            while found < width and register < _NUMBERS:
                found = found + 1 if is_free[function, register] and (found or register % width == 0) else 0
                register += 1
            if found == width:
                registers[item], widths[item] = register - width, width
                for taken in range(register - width, register):
                    is_free[function, taken] = False
                if width == 4:
                    registers[item + 1], widths[item + 1] = register - 2, 0
