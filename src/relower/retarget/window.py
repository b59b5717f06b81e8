"""Which shared addresses come from a generic pointer, found by following the window's base from where it is read.

Generic pointers hold the target's addresses, and every other value the source's. So an access adds the shared base
unless its address has it already, and is refused if that may be either.
"""

from typing import NamedTuple

import numpy as np

from relower.errors import Reason
from relower.retarget import window_loops as loops
from relower.retarget.addresses import READS_CONSTANT, Addresses
from relower.retarget.calls import BY_POINTER, CALLS_OUT, CallGraph
from relower.retarget.frames import find_prologues
from relower.retarget.program import Program
from relower.retarget.window_loops import Effect, Term
from relower.sass.access import FILES
from relower.sass.columns import (
    BANK,
    COLUMNS,
    FIRST_PREDICATE,
    FIRST_UNIFORM,
    IMM,
    OFFSET,
    RZ,
    STACK_POINTER,
    A,
    B,
    C,
    Indices,
    Ints,
    Mask,
    U,
)
from relower.sass.forms import Form, flags, numbers, records
from relower.sass.schedule import flow
from relower.sass.schedule.origins import ENTRY, moved_columns
from relower.sass.syntax import Kind, Trait

_WINDOW_BITS = 0xFFFFFF
_ALIGNMENT_BITS = 0xF
_A_AND_B = 0xC0  # as a truth table
_ROLES = {
    **dict.fromkeys(("IADD3", "MOV", "R2UR", "LDC"), loops.SUM),
    **dict.fromkeys(("IMAD", "IMAD.WIDE"), loops.PRODUCT),
    "LEA": loops.SCALED_SUM,
    **dict.fromkeys(("SEL", "FSEL"), loops.CHOICE),
    "LOP3": loops.LOGIC,
    "SHFL": loops.SHUFFLE,
    **dict.fromkeys(("FADD", "FMUL", "FFMA", "FMNMX", "FSET", "MUFU", "FRND", "F2F", "F2FP", "F2I"), loops.REAL),
    **dict.fromkeys(("HADD2", "HMUL2", "HFMA2", "HFMA2.MMA", "HMMA", "DADD", "DMUL", "DFMA"), loops.REAL),
}
_TAKE_NO_SHARED_POINTER = {"__assertfail", "malloc", "free"}
_SPACES = {
    **dict.fromkeys(("LDG", "STG", "ATOMG", "TEX", "TLD", "SULD", "SUST"), loops.GLOBAL),
    **dict.fromkeys(("LDS", "STS", "ATOMS", "LDSM"), loops.SHARED),
    **dict.fromkeys(("LDL", "STL"), loops.LOCAL),
    **dict.fromkeys(("LD", "ST", "ATOM", "RED"), loops.GENERIC),
}


class Window(NamedTuple):
    pointers: Indices  # shared accesses whose address has the base already
    is_unshifted: Mask  # by function: its generic pointers lack the base too, and each generic access adds it


def _adds_uniform(form: Form) -> bool:
    return U in form.operands and (form.mnemonic != "LDGSTS" or bool(form["stage"]))


def _shared_address(form: Form) -> int:
    return (B if form.mnemonic == "LDGSTS" else A) if form.has(Trait.SHARED_ACCESS) else 0


def _effect(form: Form) -> Effect:
    address = {"shared_address": _shared_address(form), "is_scaled": bool(form["scale"])}
    address["adds_uniform"] = _adds_uniform(form)
    if form.mnemonic not in _SPACES:
        role = _ROLES.get(form.mnemonic.removeprefix("U"), loops.OTHER)
        if form.mnemonic.endswith("PRMT") and form.kind(B) is Kind.UNSIGNED and not form["mode"]:
            role = loops.PERMUTATION
        return Effect(loops.HIGH_SUM if role == loops.SCALED_SUM and form["hi"] else role, loops.SHARED, **address)
    is_store = form.kind(B) is Kind.REGISTER and not form.mnemonic.startswith("T")
    return Effect(
        role=loops.MEMORY,
        space=_SPACES[form.mnemonic],
        stored_words=form.count(form.operands[B]) if is_store else 0,
        is_exact=form["size"] in ("32", "64", "128") or form["operation"] in ("EXCH", "CAS"),
        **address,
    )


def _terms(form: Form) -> list[Term]:
    files = {column: FILES.get(operand.kind, loops.NUMBER) for column, operand in form.operands.items()}
    if form.has(Trait.CONSTANT_OPERAND):
        files = files | {form.layout.constant.column: loops.CONSTANT} if form.layout.constant else {B: loops.CONSTANT}
    signs = {A: "-a", B: "-b", C: "-c"}
    return [Term(files.get(at, loops.ABSENT), bool(form[signs.get(at, "")])) for at in range(COLUMNS)]


_EFFECTS, _TERMS = records(Effect, _effect), records(Term, _terms)
_SHARED_ACCESSES = flags(_shared_address)
_MAY_REACH_SHARED = flags(lambda form: _shared_address(form) or form.mnemonic in ("LD", "ST", "ATOM"))
_ADDRESS_COLUMN = numbers(_shared_address)
_ADDS_UNIFORM = flags(_adds_uniform)
_TAKES_INDEX = flags(lambda form: form.mnemonic in ("LDC", "ULDC") and A in form.operands)
_MAY_MASK = flags(lambda form: form.mnemonic in ("LOP3", "ULOP3") and form.kind(B) is Kind.UNSIGNED)
_SPINS = flags(lambda form: form["operation"] == "CAST.SPIN")
_ASKS_IF_SHARED = flags(lambda form: form.mnemonic == "QSPC" and form["space"] == "S")
_COPIES_UNIFORM = flags(lambda form: Kind.UNIFORM in (form.kind(B), form.kind(C)))
_USES_STACK = flags(lambda form: form.mnemonic in ("LDL", "STL") and U not in form.operands)
_RETURNS = flags(lambda form: form.has(Trait.RETURNS))


def find_window(addresses: Addresses, calls: CallGraph, graph: flow.Flow) -> Window:
    program, rows = addresses.program, addresses.program.rows
    masks, doubtful = _generic_masks(addresses)
    reads = program.having(READS_CONSTANT)
    reads = reads[(rows[reads, BANK] == 0) & (rows[reads, OFFSET] & ~3 == program.source.bank0.shared_window)]
    reads = reads[~_TAKES_INDEX()[program.forms[reads]] | (rows[reads, A] == RZ)]
    pointers = reads[:0]
    if len(reads) or len(masks):
        marks = _marks(addresses, calls, graph)
        marks[reads] |= loops.READS_WINDOW
        marks[masks] |= loops.MASKS_POINTER
        degrees = _follow(addresses, calls, marks, np.unique(program.function_of[np.concatenate([reads, masks])]))
        is_converted = degrees & (loops.LESS | loops.FOREIGN) != loops.LESS
        is_plain = (degrees & (loops.POINTER | loops.MURKY) == 0) & is_converted
        is_pointer = degrees & loops.DEGREES == loops.POINTER
        pointers, doubtful = np.flatnonzero(is_pointer), np.append(doubtful, np.flatnonzero(~is_plain & ~is_pointer))

    is_unshifted = program.any_in_function(doubtful)
    if len(doubtful):
        is_unshifted &= _keeps_its_pointers(program, calls, reads)
        why = "a generic pointer, which has the shared base already, may be its address, and other code may get one"
        addresses.refusals.add(doubtful[~is_unshifted[program.function_of[doubtful]]], Reason.SHARED_POINTER, why)
    return Window(pointers[~is_unshifted[program.function_of[pointers]]], is_unshifted)


def _keeps_its_pointers(program: Program, calls: CallGraph, reads: Indices) -> Mask:
    """By function: a kernel that calls nothing which makes or follows a pointer to shared memory."""
    by_name = calls.entries.sources[~BY_POINTER()[program.forms[calls.entries.sources]]]
    are_known = [bool(each.externs) and set(each.externs) <= _TAKE_NO_SHARED_POINTER for each in program.functions]
    hands_out = program.any_in_function(np.setdiff1d(program.having(CALLS_OUT), by_name)) & ~np.array(are_known)
    follows = hands_out | program.any_in_function(np.append(program.having(_MAY_REACH_SHARED), reads))
    keeps: Mask = program.is_kernel & ~hands_out
    keeps[calls.kernels_over(follows & ~program.is_kernel)] = False
    return keeps


def _marks(addresses: Addresses, calls: CallGraph, graph: flow.Flow) -> Ints:
    program = addresses.program
    marks = np.zeros(len(program.rows), np.int32)
    returns, calls_out = program.having(_RETURNS), program.having(CALLS_OUT)
    marks[returns] = loops.RETURNS
    marks[addresses.jumps.targets[_RETURNS()[program.forms[addresses.jumps.sources]]] - 1] = loops.ENTERS
    marks[calls_out] = loops.ENTERS
    marks[calls.returns.sources] |= loops.IS_LINKED
    on_stack = program.having(_USES_STACK)
    is_steady = (
        find_prologues(program, graph).is_settled(program, on_stack) & ~calls.is_linked[program.function_of[on_stack]]
    )
    marks[on_stack[is_steady & (program.rows[on_stack, A] == STACK_POINTER)]] = loops.IN_SLOT
    return marks


def _follow(addresses: Addresses, calls: CallGraph, marks: Ints, functions: Indices) -> Ints:
    """Each kernel on its own, and all functions that call one another together."""
    program = addresses.program
    graph = program.graph(addresses.jumps.plus(*calls.entries).plus(*calls.returns))
    groups = [np.array([each]) for each in functions[~calls.is_linked[functions]].tolist()]
    groups += [np.flatnonzero(calls.is_linked)] * bool(calls.is_linked[functions].any())
    first_blocks, degrees = np.searchsorted(graph.starts, program.bounds), np.zeros(len(marks), np.int32)
    code = loops.Code(program.rows, marks, *program.accesses[:3], _EFFECTS(), _TERMS())
    for group in groups:
        members = np.concatenate([np.arange(first_blocks[each], first_blocks[each + 1]) for each in group.tolist()])
        entries = first_blocks[group[program.is_kernel[group] | ~calls.is_called[group]]]
        states = np.zeros((len(members) + 1, FIRST_PREDICATE), np.int32)
        work = loops.Work(np.empty(len(graph.starts), np.int64), states, np.zeros(len(members), np.bool_))
        loops.follow(code, graph.starts, graph.successor_starts, graph.successors, members, entries, work, degrees)
    return degrees


def _generic_masks(addresses: Addresses) -> tuple[Indices, Indices]:
    """An atomic on a generic pointer asks whether it is shared, masks off its window, and loops on shared memory.

    Returns those masks, and others that may do the same.
    """
    program, rows = addresses.program, addresses.program.rows
    logic = program.having(_MAY_MASK)
    masks: Indices = logic[(rows[logic, B] | _ALIGNMENT_BITS == _WINDOW_BITS) & (rows[logic, IMM] == _A_AND_B)]
    if not len(masks):
        return masks, masks
    accesses = program.having(_SHARED_ACCESSES)
    users, makers = _address_origins(addresses, accesses[program.any_in_function(masks)[program.function_of[accesses]]])
    functions = program.function_of[masks]
    is_asked = program.any_in_function(program.having(_ASKS_IF_SHARED))[functions]
    is_idiom = is_asked & np.isin(masks, makers[_SPINS()[program.forms[users]]])
    # Such code deals in pointers that were made elsewhere, so that no read of the window need lead to them.
    is_doubtful = ~is_idiom & (is_asked | ~program.is_kernel[functions]) & np.isin(masks, makers)
    return masks[is_idiom], masks[is_doubtful]


def _address_origins(addresses: Addresses, accesses: Indices) -> tuple[Indices, Indices]:
    """Pairs of a shared access and an instruction that makes a term of its address."""
    rows, forms = addresses.program.rows, addresses.program.forms
    with_uniform = accesses[_ADDS_UNIFORM()[forms[accesses]]]
    users = np.concatenate([accesses, with_uniform])
    terms = rows[accesses, _ADDRESS_COLUMN()[forms[accesses]]], rows[with_uniform, U] + FIRST_UNIFORM
    registers: Ints = np.concatenate(terms)
    is_named = registers % FIRST_UNIFORM != RZ
    users, registers = users[is_named], registers[is_named]
    questions, makers = addresses.tracer.origins(users, registers)
    users, makers = users[questions[makers != ENTRY]], makers[makers != ENTRY]
    # The tracer stops at a copy from a uniform register.
    columns = moved_columns(rows, makers)
    is_copy = _COPIES_UNIFORM()[forms[makers]] & (columns > 0)
    copies = makers[is_copy]
    questions, earlier = addresses.tracer.origins(copies, rows[copies, columns[is_copy]] + FIRST_UNIFORM)
    return np.concatenate([users, users[is_copy][questions]]), np.concatenate([makers, earlier])
