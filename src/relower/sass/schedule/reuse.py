"""Reuse flags. A stale one serves an old value, so a flag stays only where the very next instruction uses it up."""

from relower.sass.columns import FORM, KEEP_ISSUING, REUSE, RZ, WAITS, A, B, C, D, Rows
from relower.sass.forms import Form, flags, numbers
from relower.sass.schedule.flow import is_unguarded
from relower.sass.selection_loops import select
from relower.sass.syntax import Kind

_SLOTS = (A, B, C)
_CACHING = ("FFMA", "FMUL", "HFMA2")  # where register bank conflicts cost most, and all targets set the flags


def _flags(form: Form) -> list[int]:
    """For each slot, its flag if a register is read through it."""
    return [
        form.operands[slot].reuse if form.mnemonic in _CACHING and form.kind(slot) is Kind.REGISTER else 0
        for slot in _SLOTS
    ]


_CACHES = flags(lambda form: form.mnemonic in _CACHING)
_FLAGS = numbers(_flags)
_OPERATION = numbers(lambda form: _CACHING.index(form.mnemonic) if form.mnemonic in _CACHING else -1)


def keep_valid_reuse(rows: Rows, *, safe: bool) -> None:
    """Clear the others. This comes last, when nothing more will be inserted."""
    flagged = select(rows[: 0 if safe else -1], _CACHES())
    flagged = flagged[rows[flagged, REUSE] != 0]
    this, following = rows[flagged], rows[flagged + 1]
    is_pair = (_OPERATION()[this[:, FORM]] == _OPERATION()[following[:, FORM]]) & (this[:, KEEP_ISSUING] == 1)
    is_pair &= (following[:, WAITS] == 0) & is_unguarded(rows, flagged) & is_unguarded(rows, flagged + 1)
    registers = this[:, _SLOTS]
    is_valid = (registers == following[:, _SLOTS]) & (registers != this[:, D, None]) & (registers != RZ)
    valid = (_FLAGS()[this[:, FORM]] & _FLAGS()[following[:, FORM]]) * is_valid
    rows[:, REUSE] = 0
    rows[flagged, REUSE] = this[:, REUSE] & valid.sum(axis=1) * is_pair
