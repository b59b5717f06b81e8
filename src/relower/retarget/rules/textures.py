"""Textures and surfaces. The targets take a handle from uniform registers, and pack the other arguments differently."""

import numpy as np

from relower.errors import Reason
from relower.retarget.loading import Constants, load
from relower.retarget.sites import Sites, rule, words
from relower.retarget.uniforms import NOT_KEPT, reserve_pairs
from relower.sass.columns import BANK, FORM, GUARD, GUARD_NEGATED, OFFSET, RZ, E, Ints, U
from relower.sass.forms import Form
from relower.sass.syntax import Kind
from relower.sass.table.texture import HANDLE, SURFACES, TEXTURES, packing

_OWN_HANDLES = -1  # in the place of a bank
_COPY, _NEGATION = 0x80, 0x08  # truth tables of a first predicate, beside two true ones


def uses_object(form: Form) -> bool:
    return form.mnemonic in TEXTURES + SURFACES


@rule(uses_object)
def texture_or_surface(sites: Sites) -> None:
    sites[U] = _handle_registers(sites)
    for form, each in sites.by_form():
        ported = _counterpart(form, each)
        if not ported:
            continue
        arguments = {
            name: register
            for column, names in packing(form.mnemonic, form.spellings).items()
            for name, register in zip(names, words(each[column], len(names)), strict=True)
        }
        handles = arguments.get(HANDLE, each[E])
        for column, names in packing(ported.mnemonic, ported.spellings).items():
            each[column] = _vector(each, [arguments[name] for name in names]) if names else RZ
        if not form.layout.constant:
            _repeat_for_each_handle(each, handles)
        each[FORM] = ported.number


def _counterpart(form: Form, sites: Sites) -> Form | None:
    kinds = {BANK: None, OFFSET: None, E: None, U: Kind.UNIFORM}
    ported = form.counterpart(sites.target.isa, kinds=kinds, spellings={"scr": "", "b": "", "nodep": ""})
    if not ported:
        sites.refuse(Reason.GONE_ON_TARGET, "the target's compiler never asks a texture for halves")
    elif form.mnemonic == "TEX" and not form["lod"]:
        sites.refuse(Reason.GONE_ON_TARGET, "its level depends on neighbouring threads")
    elif form["scr"] and sum(map(len, packing(form.mnemonic, form.spellings).values())) > 4:
        sites.refuse(Reason.UNKNOWN_INSTRUCTION, "how it packs more than four arguments is not known")
    return ported


def _handle_registers(sites: Sites) -> Ints:
    """A kernel gets a pair for each constant handle, and one for all others. Their high words are zero."""
    is_constant = np.zeros(len(sites), np.bool_)
    for form, each in sites.by_form():
        is_constant[np.searchsorted(sites.at, each.at)] = form.layout.constant is not None
    places = [sites.functions, np.where(is_constant, sites[BANK], _OWN_HANDLES), sites[OFFSET] * is_constant]
    (functions, banks, offsets), firsts, which = np.unique(places, axis=1, return_index=True, return_inverse=True)
    pairs = reserve_pairs(sites.lowering, functions)
    users = Sites(sites.lowering, sites.at[firsts])
    why = "no uniform register is known to be free for its handle"
    users.refuse(Reason.NO_FREE_REGISTER, why, where=pairs == NOT_KEPT)
    pairs = np.maximum(pairs, 0)

    is_loaded = banks != _OWN_HANDLES
    handles = banks.astype(np.int32), offsets.astype(np.int32), np.ones_like(pairs)
    entries = Sites(sites.lowering, sites.program.bounds[functions])
    is_unknown = is_loaded & ~Constants(users, *handles).is_one_load
    users.refuse(Reason.UNKNOWN_CONSTANT, "the target's place for its handle is not known", where=is_unknown)
    is_loaded &= ~is_unknown
    load(Constants(entries, *handles).where(is_loaded), pairs[is_loaded], uniform=True, guarded=False)
    entries.before("@UPT UMOV U%high, URZ", high=pairs + 1)
    return pairs[which.ravel()]


def _vector(sites: Sites, registers: list[Ints]) -> Ints:
    """The first of aligned registers that hold these in order: they themselves, or copies."""
    firsts, width = registers[0].copy(), 1 << (len(registers) - 1).bit_length()
    is_scattered = (firsts % width != 0) | (firsts == RZ)
    for word, register in enumerate(registers):
        is_scattered |= register != firsts + word
    if len(scattered := sites.where(is_scattered)):
        firsts[is_scattered] = copies = scattered.scratch(width, may_use_result=False)
        for word, register in enumerate(registers):
            scattered.before("MOV %copy, %argument", copy=copies + word, argument=register[is_scattered])
    return firsts


def _repeat_for_each_handle(sites: Sites, handles: Ints) -> None:
    """As in ptxas's code, each round serves the threads that have the handle of the first that is still waiting.

    The uniform register changes, but no other path can run between its write and its read.
    """
    waiting, served = sites.scratch_predicate(), sites.scratch_predicate()
    table = np.where(sites[GUARD_NEGATED], _NEGATION, _COPY)
    before = """
        @PT PLOP3.LUT ?waiting, PT, ?guard, PT, PT, #table, 0x0
        @?waiting R2UR ?served, U%shared, %own
        @PT PLOP3.LUT ?served, PT, ?waiting, !?served, PT, 0x80, 0x0
    """
    after = """
        @PT PLOP3.LUT ?waiting, PT, ?waiting, !?served, PT, 0x80, 0x0
        @?waiting BRA.U.ANY 0x0
    """
    sites.before(before, waiting=waiting, served=served, guard=sites[GUARD], table=table, shared=sites[U], own=handles)
    sites.after(after, waiting=waiting, served=served)
    sites[GUARD], sites[GUARD_NEGATED] = served, 0
