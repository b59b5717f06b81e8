"""The step before the last: an operand that the target's form cannot take goes through a register."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np

from relower.arch import Target
from relower.retarget.sites import Sites, words
from relower.retarget.translation import translated
from relower.sass.columns import FORM, A, B, C
from relower.sass.forms import UNKNOWN, Form, PerForm, flags, numbers
from relower.sass.syntax import Kind

# Whether to keep clear of one of the target's forms, though the table has it.
Avoids: TypeAlias = Callable[[Target, Form], bool]

RULE = "operand through register"
_WHOLE_WORDS = (Kind.SIGNED, Kind.UNSIGNED, Kind.FLOAT)


def avoids_nothing(target: Target, form: Form) -> bool:
    return False


@cache
def plain_changes(target: Target, avoids: Avoids) -> PerForm[np.int32]:
    """The target's form for each that needs nothing more, and else 0."""

    def changed(form: Form) -> Form:
        if not form.isa.is_ported_from:
            return form
        return (translated(form, target) if _is_legal(form, target, avoids) else None) or UNKNOWN

    return numbers(lambda form: changed(form).number)


def legalise(rest: Sites, avoids: Avoids) -> None:
    lowering = rest.lowering
    needing, lowering.rule = rest.where(rest.are(_needing_a_register(lowering.target, avoids))), RULE
    for form, sites in needing.by_form() if len(needing) else ():
        ((column, legal), *_) = _ways_round(form, lowering.target, avoids)
        count = legal.count(legal.operands[column])
        copies = sites.scratch(count)
        if form.kind(column) is Kind.UNIFORM:
            for word, uniform in enumerate(words(sites[column], count)):
                sites.before("MOV %copy, U%uniform", copy=copies + word, uniform=uniform)
        else:
            sites.before("MOV %copy, #number", copy=copies, number=sites[column])
        sites[column], sites[FORM] = copies, legal.number


@cache
def _needing_a_register(target: Target, avoids: Avoids) -> PerForm[np.bool_]:
    return flags(
        lambda form: (
            form.isa.is_ported_from and not _is_legal(form, target, avoids) and _ways_round(form, target, avoids)
        )
    )


def _is_legal(form: Form, target: Target, avoids: Avoids) -> bool:
    ported = translated(form, target)
    return ported is not None and not avoids(target, ported)


def _ways_round(form: Form, target: Target, avoids: Avoids) -> list[tuple[int, Form]]:
    """Each column that is enough to move, with the source's form that has a register there."""
    ways = []
    for column in form.operands.keys() & {A, B, C}:
        other, operand = form.counterpart(form.isa, kinds={column: Kind.REGISTER}), form.operands[column]
        if other and other is not form and not operand.writes and _is_legal(other, target, avoids):
            # The immediate of a wide operand stands for one half of it, and that of halves for two operands.
            is_word = operand.kind in _WHOLE_WORDS and other.count(other.operands[column]) == 1
            ways += [(column, other)] * (is_word or operand.kind is Kind.UNIFORM)
    return ways
