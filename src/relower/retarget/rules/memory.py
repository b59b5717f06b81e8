"""Shared memory starts a kilobyte higher on the targets, and atomics and fences differ.

Registers keep holding the source's shared addresses; each access adds the base. Only generic pointers, which the
hardware interprets, hold the target's.
"""

from functools import cache

import numpy as np

from relower.arch.isa import Feature, Isa
from relower.errors import Reason
from relower.retarget.sites import Sites, changing, has, rule
from relower.sass.columns import OFFSET, PU, RZ, A, D, U
from relower.sass.forms import Form, PerForm, flags, numbers
from relower.sass.syntax import Kind, Trait
from relower.sass.text import template_form


def _is_shared_access(form: Form) -> bool:
    return form.has(Trait.SHARED_ACCESS)


_OFFSET_LIMIT = numbers(lambda form: form.operands[OFFSET].field.bounds[1] if _is_shared_access(form) else 0)
_SHIFT = numbers(lambda form: {"X4": 2, "X8": 3, "X16": 4}.get(form["scale"], 0))
_UNSCALED = changing(lambda form: form.counterpart(form.isa, spellings={"scale": ""}))
_IS_64_BIT = flags(lambda form: form["type"] == "64")
_IS_VECTOR = flags(lambda form: form.kind(D) is Kind.REGISTER)


@rule(lambda form: form.mnemonic in ("LOP3", "ULOP3"))
def generic_to_shared(sites: Sites) -> None:
    """Atomics on a generic pointer mask off its window and loop on shared memory. That would count the base twice."""
    masks = Sites(sites.lowering, sites.lowering.analysis.window.masks)
    vector, uniform = masks.where(masks.are(_IS_VECTOR)), masks.where(~masks.are(_IS_VECTOR))
    base = -sites.lowering.route.shared_shift
    vector.after("IADD3 %address, PT, PT, %address, #base, RZ", address=vector[D], base=base)
    uniform.after("UIADD3 U%address, UPT, UPT, U%address, #base, URZ", address=uniform[D], base=base)


@rule(lambda form: form["scale"] and _is_shared_access(form), when=lambda lowering: lowering.safe)
def byte_address(sites: Sites) -> None:
    # The scaled form still decodes and NAK emits it, but the targets' ptxas does not.
    scaled = sites.where(sites[A] != RZ)
    addresses = scaled.scratch()
    scaled.before(
        "SHF.L.U32 %bytes, %index, #shift, RZ", bytes=addresses, index=scaled[A], shift=scaled.look_up(_SHIFT)
    )
    scaled[A] = addresses
    sites.become(_UNSCALED)


@rule(_is_shared_access)
def shared_access(sites: Sites) -> None:
    sites = sites.where(~np.isin(sites.at, sites.lowering.analysis.window.pointers))
    offsets = sites[OFFSET] + sites.lowering.route.shared_shift
    sites.refuse(
        Reason.SHARED_OFFSET,
        "its offset has no room for the shared base",
        where=offsets >= sites.look_up(_OFFSET_LIMIT),
    )
    sites[OFFSET] = offsets


@cache
def _into_predicate(isa: Isa) -> PerForm[np.int32]:
    return changing(lambda form: form.counterpart(isa, kinds={D: None, PU: Kind.PREDICATE}))


@rule(lambda form: form["operation"] == "CAST.SPIN", when=has(Feature.SPIN_INTO_PREDICATE))
def spinning_swap(sites: Sites) -> None:
    # The form that reports success as 1 in a register still decodes, but ptxas no longer emits it.
    sites[PU] = successes = sites.scratch_predicate()
    sites.after("SEL %result, RZ, 0x1, !?success", result=sites[D], success=successes)
    wide = sites.where(sites.are(_IS_64_BIT) & (sites[D] != RZ))
    wide.after("MOV %high, RZ", high=wide[D] + 1)
    sites.become(_into_predicate(sites.target.isa))


@rule(lambda form: form.mnemonic in ("ATOM", "ATOMG") and U in form.operands)
def atomic_offset(sites: Sites) -> None:
    lowest, end = (
        template_form("ATOMG.E.ADD.STRONG.GPU PT, R0, desc[UR4][R0.64], R0", sites.target.isa)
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
            bare.before("MOV %zero, 0x0", zero=zeros + word)
        bare[A] = zeros


@rule("ERRBAR")
def fence(sites: Sites) -> None:
    sites.after("CGAERRBAR")


@rule(lambda form: form["register"] == "SR_SMEMSZ")
def reserved_shared_memory(sites: Sites) -> None:
    sites.refuse(
        Reason.SHARED_POINTER, "it looks for reserved shared memory, which has moved from the top to the bottom"
    )
