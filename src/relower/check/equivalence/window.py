"""Whether each shared address of a port has the base already, for having come from a generic pointer."""

import numpy as np

from relower.check.equivalence import pairs
from relower.check.equivalence import window_loops as loops
from relower.check.equivalence.links import CALLS_ANY, are_linked
from relower.check.equivalence.pairs import Function
from relower.check.equivalence.window_loops import IN_GLOBAL, IN_LOCAL, IN_SHARED, Step
from relower.check.program import Program
from relower.compiled import table_of
from relower.containers.cubin import Patch
from relower.sass.columns import BANK, INSTRUCTION_BYTES, OFFSET, RZ, A, B, C, Indices, Ints
from relower.sass.forms import Form, flags, records
from relower.sass.syntax import Kind, Trait, Unit

_ARITHMETIC = {
    loops.ADDS: ("IADD3", "UIADD3", "MOV", "UMOV", "R2UR"),
    loops.MULTIPLIES: ("IMAD", "UIMAD", "IMAD.WIDE", "UIMAD.WIDE"),
    loops.SHIFTS_AND_ADDS: ("LEA", "ULEA"),
    loops.SELECTS: ("SEL", "USEL", "FSEL"),
    loops.COMBINES_BITS: ("LOP3", "ULOP3"),
    loops.EXCHANGES: ("SHFL",),
    loops.ROUNDS: ("FADD", "FMUL", "FFMA", "FMNMX", "FSET", "MUFU", "FRND", "F2F", "F2FP", "F2I"),
}
_ANYWHERE = IN_GLOBAL | IN_SHARED | IN_LOCAL
_READS = {"LDG": IN_GLOBAL, "LDS": IN_SHARED, "LDSM": IN_SHARED, "LDL": IN_LOCAL, "LD": _ANYWHERE}
_READS |= dict.fromkeys(("TEX", "TLD", "SULD"), IN_GLOBAL)
_WRITES = {"STG": IN_GLOBAL, "SUST": IN_GLOBAL, "STS": IN_SHARED, "STL": IN_LOCAL, "ST": _ANYWHERE, "RED": _ANYWHERE}
_ATOMICS = {"ATOMG": IN_GLOBAL, "ATOMS": IN_SHARED, "ATOM": _ANYWHERE}


def _step(form: Form) -> Step:
    name = form.mnemonic
    reads, writes = (_READS | _ATOMICS).get(name, 0), (_WRITES | _ATOMICS).get(name, 0)
    if name == "LDGSTS":
        return Step(reads=IN_GLOBAL, writes=IN_SHARED, keeps_words=True)
    if reads or writes:
        keeps_words = form["size"] in ("32", "64", "128") or form["operation"] in ("EXCH", "CAS")
        return Step(how=loops.LOADS, reads=reads, writes=writes, keeps_words=keeps_words)
    how = next((how for how, names in _ARITHMETIC.items() if name in names), loops.TANGLES)
    how = loops.ROUNDS if form.unit in (Unit.HALF, Unit.HALF_ON_DOUBLE, Unit.FLOAT_MMA, Unit.DOUBLE) else how
    if name in ("PRMT", "UPRMT") and form.kind(B) is Kind.UNSIGNED and not form["mode"]:
        how = loops.PICKS_BYTES
    negated = sum(1 << column for column, sign in ((A, "-a"), (B, "-b"), (C, "-c")) if form[sign])
    return Step(how=loops.ADDS_HIGH_PART if name.endswith("LEA") and form["hi"] else how, negated=negated)


_STEPS = records(Step, _step)
_NAMES_CONSTANT = flags(lambda form: form.has(Trait.CONSTANT_OPERAND))
_IS_INDEXED = flags(lambda form: not form.layout.constant and A in form.operands)


def find_rebasing(
    source: Program, pair: pairs.Pair, functions: list[Function], numbers: Indices, plan: pairs.Map
) -> None:
    """`functions` describes those of the source that have these numbers."""
    rows = source.rows
    at = source.having(_NAMES_CONSTANT)
    at = at[rows[:, OFFSET][at] == pairs.WINDOW]
    at = at[rows[at, BANK] == 0]
    at = at[~_IS_INDEXED()[source.forms[at]] | (rows[at, A] == RZ)]
    if not len(at):
        return
    reads_window = np.zeros(len(rows), np.bool_)
    reads_window[at] = True
    is_reader, is_linked = np.isin(numbers, source.owners(at)), are_linked(source)[numbers]
    groups = [*np.flatnonzero(is_reader & ~is_linked)[:, None]]
    groups += [np.flatnonzero(is_linked)] * bool((is_reader & is_linked).any())
    callees = _callees(source, numbers[is_linked])
    for group in ([functions[at] for at in each.tolist()] for each in groups):
        places = group[-1].first_join + group[-1].joins - group[0].first_join + 2 * len(group)
        cells, progress = np.full((places + 1, loops.CELLS), loops.EMPTY, np.int32), np.zeros(places, np.int64)
        memory = np.full(loops.PLACES, loops.EMPTY, np.int32)
        walk = loops.Walk(_STEPS(), reads_window, callees, cells[-1], cells[:-1], progress, memory)
        loops.count_bases(pair, table_of(Function, group), plan, walk)


def _callees(source: Program, linked: Indices) -> Ints:
    callees = np.full(len(source.rows), loops.NO_CALLEE, np.int32)
    if len(linked):
        callees[CALLS_ANY()[source.forms]] = loops.ANY_CALLEE
    places = {source.cubin.functions[number].name: place for place, number in enumerate(linked.tolist())}
    for number in linked.tolist():
        for each in source.cubin.functions[number].relocations:
            if each.patch is Patch.CALL_TARGET and each.symbol in places:
                callees[source.starts[number] + each.offset // INSTRUCTION_BYTES] = places[each.symbol]
    return callees
