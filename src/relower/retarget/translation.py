"""The last rule: every instruction takes the target's form of the same meaning.

Forms are matched by their operands and the names of their modifiers. So whatever merely moved or was renumbered, such
as a branch's displacement, URZ or an atomic's type, follows from the table.
"""

from functools import cache

import numpy as np

from relower.arch import Target
from relower.arch.isa import Feature
from relower.retarget.sites import changing
from relower.sass.columns import A, B
from relower.sass.forms import Form, PerForm
from relower.sass.syntax import Kind

_RENAMED = {
    "HFMA2.MMA": "HFMA2",  # on sm_12x the old opcode is an integer addition
    "RED": "REDG",
}
# The targets always honour a descriptor, and take no reuse flag on sparse metadata.
_CLEARED = {"policy": "", "reuse": ""}


def translated(form: Form, target: Target) -> Form | None:
    if form.mnemonic == "ULDC" and target.isa.uniform_load != form.mnemonic:
        return form.counterpart(target.isa, target.isa.uniform_load, {A: Kind.UNIFORM})
    if form.mnemonic == "IMNMX":  # on sm_12x the old opcode also writes a predicate
        return form.counterpart(target.isa, target.isa.extremum)
    if form.mnemonic == "REDUX" and form["operation"] in ("MIN", "MAX") and target.isa.has(Feature.COUPLED_REDUCTION):
        return form.counterpart(target.isa, "CREDUX")  # the old opcode still decodes, but ptxas never emits it
    if form.mnemonic == "WARPSYNC" and form.kind(B) is Kind.UNSIGNED:
        return form.counterpart(target.isa, kinds={B: None})  # a rule has taken care of partial masks
    return form.counterpart(target.isa, _RENAMED.get(form.mnemonic, ""), spellings=_CLEARED)


@cache
def translation(target: Target) -> PerForm[np.int32]:
    return changing(lambda form: translated(form, target))
