"""Every place that holds a code address: branches, immediates and tables. Each is proved by data flow."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from relower.containers.cubin import Function
from relower.errors import Reason
from relower.retarget.calls import CALLS_OUT, CallGraph
from relower.retarget.program import Program
from relower.retarget.refusals import Refusals
from relower.sass.columns import BANK, FIRST_UNIFORM, INSTRUCTION_BYTES, OFFSET, RZ, A, B, C, Indices, Ints, Mask
from relower.sass.forms import FORMS, flags, numbers
from relower.sass.schedule import flow
from relower.sass.schedule.origins import ENTRY, Origins, Tracer, loads_immediate, moved_columns
from relower.sass.syntax import Kind, Trait

LITERALS = 2  # the constant bank that holds tables
_BIASES = (0, 0x8000, 0x10000)  # that ptxas adds to an index, so that the offset fits its signed field
_RETURN_REGISTER = 20  # of an absolute call

_RELATIVE = flags(lambda form: form.kind(OFFSET) is Kind.TARGET or (form.has(Trait.JUMPS) and OFFSET in form.operands))
_GOES_THERE = flags(lambda form: form.has(Trait.JUMPS | Trait.CALLS) and not form.has(Trait.INDIRECT))
_IS_COMPUTED = flags(lambda form: form.has(Trait.INDIRECT))
_IS_CALL = flags(lambda form: form.has(Trait.CALLS))
_RETURNS = flags(lambda form: form.has(Trait.RETURNS) and not form.has(Trait.ABSOLUTE))
_SWITCHES = flags(lambda form: form.has(Trait.JUMPS) and form.has(Trait.INDIRECT))
_CALLS_BY_POINTER = flags(
    lambda form: form.has(Trait.CALLS) and form.has(Trait.INDIRECT) and not form.has(Trait.ABSOLUTE)
)
READS_CONSTANT = flags(lambda form: form.has(Trait.CONSTANT_OPERAND))
_IS_INDEXED_LOAD = flags(lambda form: form.mnemonic in ("LDC", "ULDC") and A in form.operands)
_LOADED_BYTES = numbers(lambda form: {"32": 4, "64": 8}.get(form["size"], 0) * (form.mnemonic in ("LDC", "ULDC")))
_IS_TRAP = flags(lambda form: form.mnemonic == "BPT")
_READS_PC = flags(lambda form: form.mnemonic == "LEPC")
_IS_DIFFERENCE_PLUS = flags(
    lambda form: (
        form.mnemonic == "IADD3"
        and form.kind(B) is Kind.REGISTER
        and (form["-a"], form["-b"], form["-c"], form["x"]) == ("-", "", "", "")
    )
)
_FIRST_ADDRESS_REGISTER = numbers(lambda form: FIRST_UNIFORM * (form.kind(A) is Kind.UNIFORM))
_NONE = np.empty(0, np.int64)
_NO_EDGES = flow.Edges(_NONE, _NONE)


class MergedTable(NamedTuple):
    """The linker puts a device function's literals among those of each kernel that may call it."""

    kernel: int
    start: int
    callee: int
    targets: tuple[int, ...]


@dataclass
class Addresses:
    """Targets are source instructions."""

    program: Program
    refusals: Refusals
    relative: flow.Edges  # instructions whose OFFSET counts to a target
    branches: flow.Edges  # plain branches, which are what makes loops
    jumps: flow.Edges  # everywhere that control may go
    immediates: flow.Edges = _NO_EDGES  # moves of a target's offset into a register
    early: Indices = field(default_factory=lambda: _NONE)  # those of them that point one instruction before it
    entries: dict[int, dict[int, int]] = field(default_factory=dict)  # by function and byte of its literals
    merged: list[MergedTable] = field(default_factory=list)

    @cached_property
    def tracer(self) -> Tracer:
        """Follows values within a function and from a callee back into its callers, but not through returns."""
        program = self.program
        return Tracer(program.rows, program.accesses, program.graph(self.jumps))


def find_addresses(program: Program, calls: CallGraph, refusals: Refusals) -> Addresses:
    branches = program.having(_RELATIVE)
    offsets = program.offsets(branches) + INSTRUCTION_BYTES + program.rows[branches, OFFSET]
    is_based_elsewhere = _IS_COMPUTED()[program.forms[branches]] & (offsets != 0)
    refusals.add(branches[is_based_elsewhere], Reason.BRANCH_TARGET, "its base is not the start of the function")
    targets = _instructions_at(program, refusals, branches, offsets)
    is_taken = _GOES_THERE()[program.forms[branches]]
    reads_pc = program.having(_READS_PC)
    relative = flow.Edges(branches, targets).plus(reads_pc, reads_pc)
    is_plain = is_taken & ~_IS_CALL()[program.forms[branches]]
    plain, taken = (flow.Edges(branches[each], targets[each]) for each in (is_plain, is_taken))
    found = Addresses(program, refusals, relative, plain, taken)

    switches, pointer_calls = program.having(_SWITCHES), program.having(_CALLS_BY_POINTER)
    pointer_calls = np.array([at for at in pointer_calls.tolist() if _has_pointees(found, at)], np.int64)
    _add_listed_targets(found, switches, pointer_calls)
    pointer_calls = _find_chosen_callees(found, pointer_calls)
    table_reads = np.concatenate(
        [_find_jump_tables(found, calls, switches), _find_table_reads(found, pointer_calls, 8).makers]
    )
    _find_call_tables(found, pointer_calls, table_reads)
    _find_absolute_returns(found, reads_pc)
    _find_returns(found)
    return found


def _instructions_at(program: Program, refusals: Refusals, users: Indices, offsets: Indices) -> Indices:
    functions = program.function_of[users]
    targets = program.bounds[functions] + offsets // INSTRUCTION_BYTES
    is_astray = (offsets < 0) | (offsets % INSTRUCTION_BYTES != 0) | (targets >= program.bounds[functions + 1])
    refusals.add(users[is_astray], Reason.BRANCH_TARGET, "its target is no instruction of this function")
    return np.where(is_astray, program.bounds[functions], targets)


def _add_listed_targets(found: Addresses, switches: Indices, pointer_calls: Indices) -> None:
    """The cubin lists the targets of each switch. A call by pointer may reach any function in the table."""
    program = found.program
    listed = [_listed_targets(program, at) for at in switches.tolist()]
    listed += [tuple(_call_table(program.functions[program.function_of[at]]).values()) for at in pointer_calls.tolist()]
    if any(listed):
        sources = np.concatenate([switches, pointer_calls]).repeat(list(map(len, listed)))
        offsets = np.fromiter(chain.from_iterable(listed), np.int64, len(sources))
        found.jumps = found.jumps.plus(sources, _instructions_at(program, found.refusals, sources, offsets))


def _has_pointees(found: Addresses, call: int) -> bool:
    """A virtual call of which the compiler found no definition has no target in any working program."""
    program, number = found.program, found.program.function_of[call]
    function, own = program.functions[number], np.arange(*program.bounds[number : number + 2])
    starts = {offset for offset, _ in function.callees}
    called = program.offsets(found.jumps.targets[program.function_of[found.jumps.sources] == number]).tolist()
    is_taken = _call_table(function) or not starts.isdisjoint(_moved_offsets(program, own).tolist())
    return bool(is_taken or function.stored_callees or starts.difference(called))


def _find_chosen_callees(found: Addresses, calls: Indices) -> Indices:
    """Prove the calls whose pointer is one of some immediates, and return the others."""
    program, others = found.program, []
    for call in calls.tolist():
        makers = _through_choices(found, call)
        offsets = _moved_offsets(program, makers)
        if set(offsets.tolist()) <= {offset for offset, _ in program.functions[program.function_of[call]].callees}:
            users = np.full(len(makers), call)
            targets = _instructions_at(program, found.refusals, users, offsets)
            found.jumps, found.immediates = found.jumps.plus(users, targets), found.immediates.plus(makers, targets)
            del found.tracer  # it has yet to learn of these callees
        else:
            others.append(call)
    return np.array(others, np.int64)


def _through_choices(found: Addresses, call: int) -> Indices:
    """What may have made a call's pointer, seen through selections and uniform registers as well."""
    program, makers = found.program, set[int]()
    asked = [(call, A)]
    for at, column in asked:  # grows as it is walked
        kind = FORMS[program.forms[at]].kind(column)
        register = program.rows[at, column] + FIRST_UNIFORM * (kind is Kind.UNIFORM)
        is_named = kind in (Kind.REGISTER, Kind.UNIFORM) and program.rows[at, column] != RZ
        for maker in (
            found.tracer.origins(np.array([at]), np.array([register])).makers.tolist() if is_named else [ENTRY]
        ):
            form, moved = FORMS[program.forms[maker]], int(moved_columns(program.rows, np.array([maker]))[0])
            columns = (A, B) if form.mnemonic in ("SEL", "USEL") else (moved,) * (form.kind(moved) is Kind.UNIFORM)
            if maker == ENTRY or not columns:
                makers.add(maker)
            else:
                asked += [(maker, each) for each in columns if (maker, each) not in asked]
    return np.array(sorted(makers or {ENTRY}), np.int64)


def _call_table(function: Function) -> dict[int, int]:
    """The 64-bit literals that hold the offset of a callee, by their place."""
    starts = {offset for offset, _ in function.callees}
    words = np.frombuffer(function.literals, "<u8", len(function.literals) // 8).tolist()
    return {8 * place: value for place, value in enumerate(words) if value in starts}


def _listed_targets(program: Program, at: int) -> tuple[int, ...]:
    function = int(program.function_of[at])
    return program.functions[function].jump_targets.get((at - int(program.bounds[function])) * INSTRUCTION_BYTES, ())


def _address_origins(found: Addresses, at: Indices) -> Origins:
    program = found.program
    if not len(at):
        return Origins(_NONE, _NONE)
    return found.tracer.origins(at, program.rows[at, A] + _FIRST_ADDRESS_REGISTER()[program.forms[at]])


def _find_table_reads(found: Addresses, users: Indices, size: int) -> Origins:
    program = found.program
    questions, makers = _address_origins(found, users)
    is_read = (
        (makers != ENTRY) & (_LOADED_BYTES()[program.forms[makers]] == size) & (program.rows[makers, BANK] == LITERALS)
    )
    found.refusals.add(
        users[questions[~is_read]], Reason.JUMP_TABLE, "its target does not come from a table of literals"
    )
    return Origins(questions[is_read], makers[is_read])


def _find_jump_tables(found: Addresses, calls: CallGraph, switches: Indices) -> Indices:
    """A table starts at the offset in the load, and must hold just the targets that the cubin lists."""
    program = found.program
    questions, reads = _find_table_reads(found, switches, 4)
    for switch, offset in zip(switches[questions].tolist(), program.rows[reads, OFFSET].tolist(), strict=True):
        number, listed = int(program.function_of[switch]), _listed_targets(program, switch)
        if program.is_kernel[number] or program.functions[number].literals:
            tables = _tables(program.functions[number].literals, offset, listed)
            for start, targets in tables.items():
                found.entries.setdefault(number, {}).update(zip(count(start, 4), targets))
            is_found = bool(tables)
        else:
            is_found = _find_merged_tables(found, number, calls.kernels_over(number), offset, listed)
        if not is_found:
            why = "its table does not hold the targets that the cubin lists"
            found.refusals.add(np.array([switch]), Reason.JUMP_TABLE, why)
    return reads


def _tables(literals: bytes, offset: int, listed: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    """By their start."""
    starts = [offset + bias for bias in _BIASES if listed and 0 <= offset + bias <= len(literals) - 4 * len(listed)]
    tables = {start: struct.unpack_from(f"<{len(listed)}I", literals, start) for start in starts}
    return {start: targets for start, targets in tables.items() if sorted(targets) == sorted(listed)}


def _find_merged_tables(
    found: Addresses, callee: int, kernels: list[int], offset: int, listed: tuple[int, ...]
) -> bool:
    """A kernel that has the table nowhere cannot run the switch: it only seems to call it, through a pointer."""
    literals = {kernel: found.program.functions[kernel].literals for kernel in kernels}
    tables = [
        MergedTable(kernel, start, callee, targets)
        for kernel in kernels
        for start, targets in _tables(literals[kernel], offset, listed).items()
    ]
    found.merged += tables
    contents = {struct.pack(f"<{len(listed)}I", *table.targets) for table in tables}
    lacking = literals.keys() - {table.kernel for table in tables}
    return not lacking or (bool(tables) and not any(each in literals[k] for k in lacking for each in contents))


def _find_call_tables(found: Addresses, calls: Indices, table_reads: Indices) -> None:
    """Nothing marks these tables. A literal that holds a callee's offset is an entry if only table reads reach it."""
    program = found.program
    if not len(calls):
        return
    reads = np.setdiff1d(program.having(READS_CONSTANT), table_reads)
    reads = reads[program.rows[reads, BANK] == LITERALS]
    is_indexed = _IS_INDEXED_LOAD()[program.forms[reads]] & (program.rows[reads, A] != RZ)
    # Linked functions read their caller's literals too.
    is_murky = program.any_in_function(np.concatenate([reads[is_indexed], program.having(CALLS_OUT)]))
    for number in np.unique(program.function_of[calls]).tolist():
        entries = _call_table(program.functions[number])
        read_directly = program.rows[reads[program.function_of[reads] == number], OFFSET] & 0xFFF8
        if is_murky[number] or not entries or entries.keys() & read_directly.tolist():
            why = "its table of functions cannot be told from other literals"
            found.refusals.add(calls[program.function_of[calls] == number], Reason.JUMP_TABLE, why)
        found.entries.setdefault(number, {}).update(entries)


def _moved_offsets(program: Program, makers: Indices) -> Indices:
    """The immediate that each instruction moves into a register, or -1."""
    is_move = (makers != ENTRY) & loads_immediate(program.rows, makers)
    return np.where(is_move, program.rows[makers, moved_columns(program.rows, makers)], -1).astype(np.int64)


def _find_returns(found: Addresses) -> None:
    """A return address is a plain immediate, moved into any register at any distance before its call."""
    program = found.program
    returns = program.having(_RETURNS)
    questions, makers = _address_origins(found, returns)
    users, offsets = returns[questions], _moved_offsets(program, makers)
    why = "its address does not come from an immediate that points just past a call"
    found.refusals.add(users[offsets <= 0], Reason.RETURN_ADDRESS, why)
    users, makers, offsets = users[offsets > 0], makers[offsets > 0], offsets[offsets > 0]
    targets = _instructions_at(program, found.refusals, users, offsets)
    found.refusals.add(users[~_IS_CALL()[program.forms[targets - 1]]], Reason.RETURN_ADDRESS, why)
    found.jumps = found.jumps.plus(users, targets)
    found.immediates = found.immediates.plus(makers, targets)


def _find_absolute_returns(found: Addresses, reads_pc: Indices) -> None:
    """A call out gets its return address from a relocation, or as `LEPC - the LEPC's offset + the return's offset`."""
    program, rows = found.program, found.program.rows
    calls, explained = program.having(CALLS_OUT), _NONE
    if len(calls):
        questions, makers = found.tracer.origins(calls, np.full(len(calls), _RETURN_REGISTER, np.int32))
        firsts = zip(program.functions, program.bounds.tolist(), strict=False)
        listed = [(function.relocations, first) for function, first in firsts if function.relocations]
        relocated = [first + each.offsets[each.into_own_code] // INSTRUCTION_BYTES for each, first in listed]
        is_computed = ~np.isin(makers, np.concatenate([_NONE, *relocated]))
        calls, sums = calls[questions[is_computed]], makers[is_computed]
        pc_offset, return_offset, pc = (_sole_origins(found, sums, rows[sums, column]) for column in (A, B, C))
        is_proved = (sums != ENTRY) & _IS_DIFFERENCE_PLUS()[program.forms[sums]] & _is_pc(program, pc)
        # ptxas may schedule a move between its label and the LEPC. The call then returns past the trap that follows it.
        is_early = _moved_offsets(program, pc_offset) == program.offsets(pc) - INSTRUCTION_BYTES
        is_early &= _IS_TRAP()[program.forms.take(calls + 1, mode="clip")]
        is_proved &= is_early | (_moved_offsets(program, pc_offset) == program.offsets(pc))
        is_proved &= _moved_offsets(program, return_offset) == program.offsets(calls) + INSTRUCTION_BYTES
        found.refusals.add(
            calls[~is_proved], Reason.EXTERNAL_CALL, "its return address is made in a way that is not known"
        )
        calls, explained, found.early = calls[is_proved], pc[is_proved], pc_offset[is_proved & is_early]
        following = _instructions_at(program, found.refusals, calls, program.offsets(calls) + INSTRUCTION_BYTES)
        found.immediates = found.immediates.plus(pc_offset[is_proved], explained).plus(
            return_offset[is_proved], following
        )
    if len(reads_pc):
        found.refusals.add(np.setdiff1d(reads_pc, explained), Reason.RETURN_ADDRESS, "it is not part of a known call")


def _is_pc(program: Program, makers: Indices) -> Mask:
    is_pc: Mask = (makers != ENTRY) & _READS_PC()[program.forms[makers]]
    return is_pc


def _sole_origins(found: Addresses, at: Indices, registers: Ints) -> Indices:
    """The one instruction that makes each value; ENTRY if there are several."""
    questions, makers = found.tracer.origins(np.maximum(at, 0), registers & RZ)
    sole = np.full(len(at), ENTRY)
    sole[questions] = makers
    return np.where(np.bincount(questions, minlength=len(at)) == 1, sole, ENTRY)
