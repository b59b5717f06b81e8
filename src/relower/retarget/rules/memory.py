"""Shared memory starts a kilobyte higher on the targets, and atomics and fences differ.

Registers keep holding the source's shared addresses; each access adds the base. Only generic pointers, which the
hardware interprets, hold the target's.
"""

import numpy as np

from relower.errors import Reason
from relower.retarget.addresses import READS_CONSTANT
from relower.retarget.bank0 import Source, locate
from relower.retarget.bank0_loops import WORD
from relower.retarget.sites import Sites, changing, rule
from relower.sass.columns import BANK, FIRST_UNIFORM, IMM, OFFSET, PP, PU, RZ, A, B, C, D, Indices, Ints, Mask, U
from relower.sass.forms import Form, flags, numbers
from relower.sass.schedule.origins import ENTRY, moved_columns
from relower.sass.syntax import Kind, Trait
from relower.sass.targets import Family
from relower.sass.text import template_form

_WINDOW_BITS = 0xFFFFFF
_A_AND_B = 0xC0  # as a truth table
_ALIGNMENT_BITS = 0xF


def _is_shared_access(form: Form) -> bool:
    return form.has(Trait.SHARED_ACCESS)


SHARED_ACCESSES = flags(_is_shared_access)
_OFFSET_LIMIT = numbers(lambda form: form.operands[OFFSET].field.bounds[1] if _is_shared_access(form) else 0)
_ADDRESS_COLUMN = numbers(lambda form: B if form.mnemonic == "LDGSTS" else A)
_ADDS_UNIFORM = flags(lambda form: U in form.operands and form.mnemonic != "LDGSTS")
_SHIFT = numbers(lambda form: {"X4": 2, "X8": 3, "X16": 4}.get(form["scale"], 0))
_UNSCALED = changing(lambda form: form.counterpart(Family.SM8X, spellings={"scale": ""}))
_SPINS = flags(lambda form: form["operation"] == "CAST.SPIN")
_IS_64_BIT = flags(lambda form: form["type"] == "64")
_INTO_PREDICATE = changing(lambda form: form.counterpart(Family.SM12X, kinds={D: None, PU: Kind.PREDICATE}))
_ASKS_IF_SHARED = flags(lambda form: form.mnemonic == "QSPC" and form["space"] == "S")
_COPIES_UNIFORM = flags(lambda form: Kind.UNIFORM in (form.kind(B), form.kind(C)))
_IS_VECTOR = flags(lambda form: form.kind(D) is Kind.REGISTER)


def reads_shared_window(sites: Sites) -> Mask:
    """By function: whether it makes generic pointers to shared memory, or takes them apart."""
    program = sites.program
    readers = Sites(sites.lowering, program.having(READS_CONSTANT))
    rows = program.rows[readers.at]
    is_window = locate(readers, rows[:, BANK], rows[:, OFFSET] // (2 * WORD) * (2 * WORD))[0, 0] == Source.WINDOW_LOW
    return program.any_in_function(readers.at[is_window])


@rule(lambda form: form.mnemonic in ("LOP3", "ULOP3") and form.kind(B) is Kind.UNSIGNED)
def generic_to_shared(sites: Sites) -> None:
    """Atomics on a generic pointer mask off its window and loop on shared memory. That would count the base twice."""
    masks = sites.where((sites[B] | _ALIGNMENT_BITS == _WINDOW_BITS) & (sites[IMM] == _A_AND_B))
    if not len(masks):
        return
    program = sites.program
    accesses = program.having(SHARED_ACCESSES)
    accesses = accesses[program.any_in_function(masks.at)[program.function_of[accesses]]]
    users, makers = _address_origins(masks, accesses)
    is_asked = program.any_in_function(program.having(_ASKS_IF_SHARED))[masks.functions]
    is_idiom = is_asked & np.isin(masks.at, makers[_SPINS()[program.forms[users]]])
    for is_vector, text in ((True, "IADD3 R0, PT, PT, R0, 0x0, RZ"), (False, "UIADD3 UR0, UPT, UPT, UR0, 0x0, URZ")):
        idioms = masks.where(is_idiom & (masks.are(_IS_VECTOR) == is_vector))
        idioms.insert_after(text, {D: idioms[D], A: idioms[D], B: -sites.target.shared_base})

    # Without generic pointers to shared memory, a mask is just arithmetic on an index.
    has_pointers = reads_shared_window(sites) | ~program.is_kernel
    is_doubtful = ~is_idiom & (is_asked | has_pointers[masks.functions]) & np.isin(masks.at, makers)
    masks.refuse(Reason.SHARED_POINTER, "it may turn a generic pointer into a shared address", where=is_doubtful)


def _address_origins(sites: Sites, accesses: Indices) -> tuple[Indices, Indices]:
    """Pairs of a shared access and an instruction that makes a term of its address."""
    rows, forms = sites.program.rows, sites.program.forms[accesses]
    with_uniform = accesses[_ADDS_UNIFORM()[forms]]
    users = np.concatenate([accesses, with_uniform])
    registers: Ints = np.concatenate([rows[accesses, _ADDRESS_COLUMN()[forms]], rows[with_uniform, U] + FIRST_UNIFORM])
    is_named = registers % FIRST_UNIFORM != RZ
    users, registers = users[is_named], registers[is_named]
    questions, makers = sites.lowering.addresses.tracer.origins(users, registers)
    users, makers = users[questions[makers != ENTRY]], makers[makers != ENTRY]
    # The tracer stops at a copy from a uniform register.
    columns = moved_columns(rows, makers)
    is_copy = _COPIES_UNIFORM()[sites.program.forms[makers]] & (columns > 0)
    copies = makers[is_copy]
    questions, earlier = sites.lowering.addresses.tracer.origins(copies, rows[copies, columns[is_copy]] + FIRST_UNIFORM)
    return np.concatenate([users, users[is_copy][questions]]), np.concatenate([makers, earlier])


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
