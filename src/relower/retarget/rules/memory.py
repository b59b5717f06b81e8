"""Shared memory starts a kilobyte higher on the targets, and atomics and fences differ.

Registers keep holding the source's shared addresses; each access adds the base. Only generic pointers, which the
hardware interprets, hold the target's.
"""

from functools import cache

import numpy as np

from relower.arch.isa import Feature, Isa
from relower.errors import Reason
from relower.retarget.loading import Constants, load
from relower.retarget.sites import Sites, changing, has, rule
from relower.retarget.uniforms import NOT_KEPT, reserve_pairs
from relower.sass.columns import OFFSET, PU, RZ, A, B, D, U
from relower.sass.forms import Form, PerForm, flags, numbers
from relower.sass.syntax import Kind, Trait
from relower.sass.text import template_form


def _is_shared_access(form: Form) -> bool:
    return form.has(Trait.SHARED_ACCESS)


def _is_generic(form: Form) -> bool:
    return form.mnemonic in ("LD", "ST", "ATOM")


_OFFSET_LIMIT = numbers(lambda form: form.operands[OFFSET].field.bounds[1] if _is_shared_access(form) else 0)
_SHIFT = numbers(lambda form: {"X4": 2, "X8": 3, "X16": 4}.get(form["scale"], 0))
_UNSCALED = changing(lambda form: form.counterpart(form.isa, spellings={"scale": ""}))
_IS_64_BIT = flags(lambda form: form["type"] == "64")
_IS_GENERIC = flags(_is_generic)
_HAS_UNIFORM_ADDRESS = flags(lambda form: form["uniform"])
_UNSTAGED = changing(lambda form: form.counterpart(form.isa, spellings={"stage": ""}))


@rule(_is_generic, when=lambda lowering: bool(lowering.analysis.window.is_unshifted.any()))
def generic_access(sites: Sites) -> None:
    """Where pointers and shared addresses cannot be told apart, neither holds the base. The hardware tells."""
    sites = sites.where(sites.is_unshifted)
    why = "its address is no register pair, and its kernel's pointers have to get the shared base at each access"
    sites.refuse(Reason.SHARED_POINTER, why, where=sites.are(_HAS_UNIFORM_ADDRESS) | (sites[A] == RZ))
    lines = """
        QSPC.E.S ?shared, RZ, [%pointer+#offset]
        SEL %address, RZ, #base, !?shared
        IMAD.WIDE.U32 %address, %address, 0x1, %pointer
    """
    addresses, shared, base = sites.scratch(2), sites.scratch_predicate(), sites.lowering.route.shared_shift
    sites.before(lines, shared=shared, pointer=sites[A], offset=sites[OFFSET], address=addresses, base=base)
    sites[A] = addresses


@rule(lambda form: form["stage"])
def staged_copy(sites: Sites) -> None:
    # Its descriptor is half of a pair, which no other form takes. So it gets the default one, and loses a cache hint.
    functions, which = np.unique(sites.functions, return_inverse=True)
    pairs = reserve_pairs(sites.lowering, functions)
    sites.refuse(Reason.NO_FREE_REGISTER, "no uniform pair is free for its descriptor", where=pairs[which] == NOT_KEPT)
    pairs, entries = pairs.clip(0), Sites(sites.lowering, sites.program.bounds[functions])
    place = np.full_like(pairs, sites.program.source.bank0.descriptor)
    load(Constants(entries, np.zeros_like(pairs), place, np.full_like(pairs, 2)), pairs, uniform=True, guarded=False)
    addresses = sites.scratch()
    sites.before("IADD3 %address, PT, PT, %own, U%stage, RZ", address=addresses, own=sites[B], stage=sites[U])
    sites[B], sites[U] = addresses, pairs[which]
    sites.become(_UNSTAGED)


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
    if len(far := sites.where((sites[OFFSET] < lowest) | (sites[OFFSET] >= end))):
        why = "its offset is wider than the target's field"
        far.refuse(Reason.ATOMIC_OFFSET, why, where=far.is_unshifted & far.are(_IS_GENERIC))
        lines = """
            MOV %address, #offset
            IMAD.WIDE %address, %address, 0x1, %pointer
        """
        addresses = far.scratch(2)
        far.before(lines, address=addresses, offset=far[OFFSET], pointer=far[A])
        far[A], far[OFFSET] = addresses, 0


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
