"""Control instructions that change in more than their encoding. Branch targets are moved after scheduling."""

from relower.retarget.sites import Sites, changing, rule
from relower.sass.columns import B, D
from relower.sass.forms import Form
from relower.sass.syntax import Kind
from relower.sass.targets import Family

_ALL_LANES = -1
_MASK_IN_REGISTER = changing(lambda form: form.counterpart(Family.SM8X, kinds={B: Kind.REGISTER}))


def _has_immediate_mask(form: Form) -> bool:
    return form.mnemonic == "WARPSYNC" and form.kind(B) is Kind.UNSIGNED


@rule(_has_immediate_mask)
def warp_synchronisation(sites: Sites) -> None:
    # The targets read this opcode as "all lanes", whatever the mask.
    partial = sites.where(sites[B] != _ALL_LANES)
    if len(partial):
        masks = partial.scratch()
        partial.insert_before("MOV R0, 0x0", {D: masks, B: partial[B]})
        partial[B] = masks
        partial.become(_MASK_IN_REGISTER)


@rule("LEPC")
def program_counter(sites: Sites) -> None:
    # The targets' form adds a displacement, which relocation points at the instruction itself.
    sites.become_text("LEPC R0, 0x10")
