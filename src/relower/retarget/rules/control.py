"""Control instructions that change in more than their encoding. Branch targets are moved after scheduling."""

import numpy as np

from relower.errors import Reason
from relower.retarget.sites import Sites, changing, rule
from relower.retarget.uniforms import NOT_KEPT, reserve_temporaries
from relower.sass.columns import RZ, WAITS, B, D, U
from relower.sass.forms import Form
from relower.sass.syntax import Kind

_ALL_LANES = -1
_MASK_IN_REGISTER = changing(lambda form: form.counterpart(form.isa, kinds={B: Kind.REGISTER}))
_NOT_INVERTED = changing(lambda form: form.counterpart(form.isa, spellings={"~u": ""}))


def _has_immediate_mask(form: Form) -> bool:
    return form.mnemonic == "WARPSYNC" and form.kind(B) is Kind.UNSIGNED


@rule(_has_immediate_mask)
def warp_synchronisation(sites: Sites) -> None:
    # The targets read this opcode as "all lanes", whatever the mask.
    partial = sites.where(sites[B] != _ALL_LANES)
    if len(partial):
        masks = partial.scratch()
        partial.before("MOV %mask, #lanes", mask=masks, lanes=partial[B])
        partial[B] = masks
        partial.become(_MASK_IN_REGISTER)


@rule("NOP")
def wait_before_join(sites: Sites) -> None:
    """A NOP has no counterpart, so the instruction after it shows that its wait is kept."""
    if not len(sites := sites.where(sites[WAITS] != 0)):
        return
    working = np.flatnonzero(sites.program.forms != sites.program.forms[sites.at[0]])
    following = working[np.searchsorted(working, sites.at).clip(max=len(working) - 1)]
    joins = np.sort(sites.lowering.analysis.addresses.jumps.targets)
    is_joined = np.searchsorted(joins, sites.at, "right") < np.searchsorted(joins, following, "right")
    for at, waits in zip(following[is_joined], sites[WAITS][is_joined].tolist(), strict=True):
        site = Sites(sites.lowering, np.array([at]))
        site[WAITS] = site[WAITS] | waits


@rule("LEPC")
def program_counter(sites: Sites) -> None:
    # The targets' form adds a displacement, which relocation points at the instruction itself.
    sites.replace("LEPC %into, 0x10", into=sites[D])


@rule(lambda form: form.mnemonic == "BRA" and form["~u"])
def branch_on_all_lanes(sites: Sites) -> None:
    # `~URZ` still decodes, but the targets' ptxas fills a register just before the branch.
    sites = sites.where(sites[U] == RZ)
    masks = reserve_temporaries(sites)
    sites.refuse(Reason.NO_FREE_REGISTER, "no uniform register is free for its lanes", where=masks == NOT_KEPT)
    sites[U] = masks = masks.clip(0)
    sites.before("@UPT UMOV U%mask, 0xffffffff", mask=masks)
    sites.become(_NOT_INVERTED)


@rule(
    lambda form: form["register"] == "SR_VIRTID",
    when=lambda lowering: lowering.route.source.limits.resident_warps != lowering.target.limits.resident_warps,
)
def number_of_warp(sites: Sites) -> None:
    # ptxas makes %nwarpid a plain number for sm_8x, which cannot be told from any other.
    old, new = (each.limits.resident_warps for each in sites.lowering.route)
    why = f"it reads %warpid, and may have the source's {old} warps compiled in as %nwarpid, where the target has {new}"
    sites.refuse(Reason.FACT_OF_SOURCE_CARD, why)
