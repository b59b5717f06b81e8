"""Shared memory starts a kilobyte higher on the targets, and atomics and fences differ.

Registers keep holding the source's shared addresses; each access adds the base. Only generic pointers, which the
hardware interprets, hold the target's.
"""

import numpy as np

from relower.errors import Reason
from relower.retarget.sites import Sites, changing, rule
from relower.sass.columns import OFFSET, PP, PU, RZ, A, B, D, U
from relower.sass.forms import Form, flags, numbers
from relower.sass.syntax import Kind, Trait
from relower.sass.targets import Family
from relower.sass.text import template_form


def _is_shared_access(form: Form) -> bool:
    return form.has(Trait.SHARED_ACCESS)


_OFFSET_LIMIT = numbers(lambda form: form.operands[OFFSET].field.bounds[1] if _is_shared_access(form) else 0)
_SHIFT = numbers(lambda form: {"X4": 2, "X8": 3, "X16": 4}.get(form["scale"], 0))
_UNSCALED = changing(lambda form: form.counterpart(Family.SM8X, spellings={"scale": ""}))
_IS_64_BIT = flags(lambda form: form["type"] == "64")
_INTO_PREDICATE = changing(lambda form: form.counterpart(Family.SM12X, kinds={D: None, PU: Kind.PREDICATE}))
_IS_VECTOR = flags(lambda form: form.kind(D) is Kind.REGISTER)


@rule(lambda form: form.mnemonic in ("LOP3", "ULOP3"))
def generic_to_shared(sites: Sites) -> None:
    """Atomics on a generic pointer mask off its window and loop on shared memory. That would count the base twice."""
    masks = Sites(sites.lowering, sites.lowering.window.masks)
    for is_vector, text in ((True, "IADD3 R0, PT, PT, R0, 0x0, RZ"), (False, "UIADD3 UR0, UPT, UPT, UR0, 0x0, URZ")):
        each = masks.where(masks.are(_IS_VECTOR) == is_vector)
        each.insert_after(text, {D: each[D], A: each[D], B: -sites.target.shared_base})


@rule(lambda form: form["scale"] and _is_shared_access(form), when=lambda lowering: lowering.safe)
def byte_address(sites: Sites) -> None:
    # The scaled form still decodes and NAK emits it, but the targets' ptxas does not.
    scaled = sites.where(sites[A] != RZ)
    addresses = scaled.scratch()
    scaled.insert_before("SHF.L.U32 R0, R0, 0x0, RZ", {D: addresses, A: scaled[A], B: scaled.look_up(_SHIFT)})
    scaled[A] = addresses
    sites.become(_UNSCALED)


@rule(_is_shared_access)
def shared_access(sites: Sites) -> None:
    sites = sites.where(~np.isin(sites.at, sites.lowering.window.pointers))
    offsets = sites[OFFSET] + sites.target.shared_base
    sites.refuse(
        Reason.SHARED_OFFSET,
        "its offset has no room for the shared base",
        where=offsets >= sites.look_up(_OFFSET_LIMIT),
    )
    sites[OFFSET] = offsets


@rule(lambda form: form["operation"] == "CAST.SPIN", when=lambda lowering: lowering.target.spins_into_predicate)
def spinning_swap(sites: Sites) -> None:
    # The form that reports success as 1 in a register still decodes, but ptxas no longer emits it.
    sites[PU] = successes = sites.scratch_predicate()
    sites.insert_after("SEL R0, RZ, 0x1, !P0", {D: sites[D], PP: successes})
    wide = sites.where(sites.are(_IS_64_BIT) & (sites[D] != RZ))
    wide.insert_after("MOV R0, RZ", {D: wide[D] + 1})
    sites.become(_INTO_PREDICATE)


@rule(lambda form: form.mnemonic in ("ATOM", "ATOMG") and U in form.operands)
def atomic_offset(sites: Sites) -> None:
    lowest, end = (
        template_form("ATOMG.E.ADD.STRONG.GPU PT, R0, desc[UR4][R0.64], R0", sites.target.family)
        .operands[OFFSET]
        .field.bounds
    )
    is_too_far = (sites[OFFSET] < lowest) | (sites[OFFSET] >= end)
    sites.refuse(Reason.ATOMIC_OFFSET, "its offset is wider than the target's field", where=is_too_far)


@rule(lambda form: form["uniform"] and not form["index"])
def uniform_address(sites: Sites) -> None:
    # The targets have no 64-bit RZ to add to a uniform pair.
    bare = sites.where(sites[A] == RZ)
    if len(bare):
        zeros = bare.scratch(2)
        for word in range(2):
            bare.insert_before("MOV R0, 0x0", {D: zeros + word})
        bare[A] = zeros


@rule("ERRBAR")
def fence(sites: Sites) -> None:
    sites.insert_after("CGAERRBAR", {})


@rule(lambda form: form["register"] == "SR_SMEMSZ")
def reserved_shared_memory(sites: Sites) -> None:
    sites.refuse(
        Reason.SHARED_POINTER, "it looks for reserved shared memory, which has moved from the top to the bottom"
    )
