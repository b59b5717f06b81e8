"""The targets' arithmetic takes no operand from a constant bank, and their bank 0 is laid out differently."""

import numpy as np

from relower.errors import Reason
from relower.retarget.bank0 import Source, locate, parameter_bases, parameter_shifts
from relower.retarget.bank0_loops import WORD
from relower.retarget.calls import CALLS_OUT
from relower.retarget.holding import hold_in_registers
from relower.retarget.holding_loops import NOT_HELD
from relower.retarget.loading import Constants, as_encoded, has_late_uniform_load, load, load_uniform_bank_address
from relower.retarget.sites import Sites, changing, rule
from relower.retarget.uniforms import NOT_KEPT, keep_in_uniform_registers, unnamed_predicates
from relower.sass.columns import BANK, FIRST_UNIFORM, FORM, GUARD, OFFSET, PT, RZ, A, C, D, Ints, Mask
from relower.sass.forms import Form, flags, numbers
from relower.sass.schedule.flow import is_unguarded
from relower.sass.schedule.origins import loads_constant
from relower.sass.syntax import Kind

# These decode with a uniform third source, but ptxas does not emit that for every target.
_NO_UNIFORM_THIRD = ("PRMT", "IMAD.HI", "VABSDIFF", "VABSDIFF4")
_AT_ONCE = 2  # instructions after a load
_AT_ENTRY = 8  # instructions
_USUAL_PORTS = 6


def _with_operand(form: Form, kind: Kind) -> Form | None:
    constant = form.layout.constant
    if constant and (kind, constant.column) == (Kind.UNIFORM, C) and form.mnemonic in _NO_UNIFORM_THIRD:
        return None
    return form.counterpart(form.isa, kinds={BANK: None, OFFSET: None, constant.column: kind}) if constant else None


def _constant_words(form: Form) -> int:
    operand = form.layout.constant or form.operands.get(D)
    return form.count(operand) if operand else 0


def _has_constant_operand(form: Form) -> bool:
    return form.layout.constant is not None


def _is_plain_uniform_load(form: Form) -> bool:
    return form.mnemonic == "ULDC" and A not in form.operands and form["size"] in ("32", "64")


_WITH_UNIFORM = changing(lambda form: _with_operand(form, Kind.UNIFORM))
_WITH_REGISTER = changing(lambda form: _with_operand(form, Kind.REGISTER))
_STILL_CONSTANT = flags(_has_constant_operand)
_IS_PLAIN_UNIFORM_LOAD = flags(_is_plain_uniform_load)
_COLUMN = numbers(lambda form: form.layout.constant.column if form.layout.constant else 0)
_WORDS = numbers(_constant_words)
_TAKES_INDEX = flags(lambda form: A in form.operands)
_IS_NARROW = flags(lambda form: form["size"] not in ("32", "64"))


def _constants(sites: Sites) -> Constants:
    return Constants(sites, sites[BANK], sites[OFFSET], sites.look_up(_WORDS))


@rule(lambda form: _has_constant_operand(form) or _is_plain_uniform_load(form), when=lambda lowering: not lowering.safe)
def constant_in_uniform_register(sites: Sites) -> None:
    constants, is_operand = _constants(sites), sites.are(_STILL_CONSTANT)
    constants.refuse_unknown()
    is_simple = constants.all_words(Source.PLAIN, Source.WINDOW_LOW, Source.WINDOW_HIGH)
    is_wanted = is_simple & (sites.look_up(_WITH_UNIFORM) != 0)
    if has_late_uniform_load(sites.target):
        loads = np.flatnonzero(sites.are(_IS_PLAIN_UNIFORM_LOAD) & constants.is_one_load)
        is_wanted[loads] = _are_worth_copying(sites.where(loads))
    if not is_wanted.any():
        return
    constants, is_operand = constants.where(is_wanted), is_operand[is_wanted]
    sites = constants.sites
    registers = keep_in_uniform_registers(constants, loads_constant(sites.program.rows, sites.at))
    is_kept = registers != NOT_KEPT
    operands = sites.where(is_kept & is_operand)
    operands[operands.look_up(_COLUMN)] = registers[is_kept & is_operand]
    operands.become(_WITH_UNIFORM)
    if (is_copied := is_kept & ~is_operand).any():
        _copy_instead(sites.where(is_copied), registers[is_copied])


def _are_worth_copying(loads: Sites) -> Mask:
    """The source may read a uniform load's result two cycles later, and LDCU takes far longer.

    A load at the entry must have had time to land. A kernel that calls out has better uses for its few registers.
    """
    program, listed = loads.program, loads.program.accesses
    firsts, ends = (listed.starts.take(loads.at + step, mode="clip") for step in (1, 1 + _AT_ONCE))
    near = firsts[:, None] + np.arange(_AT_ONCE * _USUAL_PORTS)
    is_read = (listed.registers.take(near, mode="clip") == FIRST_UNIFORM + loads[D][:, None]) & (near < ends[:, None])
    are_awaited: Mask = is_read.any(axis=1) & (loads.at >= program.bounds[loads.functions] + _AT_ENTRY)
    return are_awaited & ~program.any_in_function(program.having(CALLS_OUT))[loads.functions]


def _copy_instead(loads: Sites, registers: Ints) -> None:
    is_pair = loads.look_up(_WORDS) == 2
    pairs = loads.where(is_pair)
    pairs.before("UMOV U%into, U%kept", into=pairs[D], kept=registers[is_pair])
    loads.replace("UMOV U%into, U%kept", into=loads[D] + is_pair, kept=registers + is_pair)


@rule(_has_constant_operand, when=lambda lowering: not lowering.safe)
def constant_in_spare_register(sites: Sites) -> None:
    sites = sites.where(sites.are(_STILL_CONSTANT))
    is_move = loads_constant(sites.program.rows, sites.at)
    is_wanted = ~is_move | (sites.lowering.analysis.loop_depths[sites.at] > 0)  # any other move becomes its own load
    if not is_wanted.any():
        return
    constants = _constants(sites.where(is_wanted))
    is_move, constants = is_move[is_wanted][constants.is_one_load], constants.where(constants.is_one_load)
    if len(constants.sites):
        registers = hold_in_registers(constants, is_move)
        held = constants.sites.where(registers != NOT_HELD)
        held[held.look_up(_COLUMN)] = registers[registers != NOT_HELD]
        held.become(_WITH_REGISTER)


@rule(lambda form: _has_constant_operand(form) and form.mnemonic in ("MOV", "IMAD"))
def constant_move(sites: Sites) -> None:
    sites = sites.where(loads_constant(sites.lowering.rows, sites.at))
    constants = _constants(sites)
    moves = constants.sites.where(constants.is_one_load)
    offsets = as_encoded(constants.low.offsets[constants.is_one_load])
    moves.replace("LDC %into, c[#bank][RZ+#offset]", into=moves[D], bank=moves[BANK], offset=offsets)
    if len((computed := constants.where(~constants.is_one_load & (constants.sites[D] != RZ))).sites):
        computed.refuse_unknown()
        _load_instead(computed, uniform=False)
        computed.sites.replace("NOP")


@rule(_has_constant_operand)
def constant_operand(sites: Sites) -> None:
    sites = sites.where(sites.are(_STILL_CONSTANT))
    widths = sites.look_up(_WORDS)
    for width in sorted(set(widths.tolist())):
        each = sites.where(widths == width)
        constants = _constants(each)
        constants.refuse_unknown()
        scratch = each.scratch(width)
        load(constants, scratch)
        each[each.look_up(_COLUMN)] = scratch
        each.become(_WITH_REGISTER)


@rule("LDC")
def constant_load(sites: Sites) -> None:
    rest = _move_offsets(sites, signed=True)
    if len(rest.sites):
        _load_instead(rest.where(rest.sites[D] != RZ), uniform=False)
        rest.sites.replace("NOP")


@rule("ULDC")
def uniform_constant_load(sites: Sites) -> None:
    sites = sites.where(sites[FORM] == sites.program.forms[sites.at])  # the others have become copies
    sites.where(~sites.are(_TAKES_INDEX))[A] = RZ
    rest = _move_offsets(sites, signed=not has_late_uniform_load(sites.target))
    if not len(rest.sites):
        return
    is_simple = rest.all_words(Source.PLAIN, Source.WINDOW_LOW, Source.WINDOW_HIGH)
    _load_instead(rest.where(is_simple & (rest.sites[D] != RZ)), uniform=True)
    computed = rest.where(~is_simple & (rest.sites[D] != RZ))
    carries = unnamed_predicates(computed.sites)
    is_address = (computed.low.sources == Source.BANK_LOW) & (computed.widths == 2) & (carries != NOT_KEPT)
    # Once the warp may have diverged, no uniform predicate is ours to change.
    graph, functions = sites.lowering.analysis.graph, computed.sites.functions
    is_address &= computed.sites.at < graph.starts[np.searchsorted(graph.starts, sites.program.bounds[functions]) + 1]
    load_uniform_bank_address(computed.where(is_address), carries[is_address])
    _load_through_registers(computed.where(~is_address))
    rest.sites[GUARD] = PT
    rest.sites.replace("NOP")


def _move_offsets(sites: Sites, *, signed: bool) -> Constants:
    """Point the loads at the target's places, and return those that one load cannot serve."""
    is_indexed: Mask = sites[A] != RZ
    if is_indexed.any():
        _move_indexed(sites.where(is_indexed))
    constants = _constants(sites.where(~is_indexed))
    constants.refuse_unknown()
    is_whole, offsets = constants.is_one_load, constants.low.offsets
    constants.sites.where(is_whole)[OFFSET] = (as_encoded(offsets) if signed else offsets)[is_whole]
    rest = constants.where(~is_whole)
    rest.sites.refuse(Reason.UNKNOWN_CONSTANT, "it reads part of a computed word", where=rest.sites.are(_IS_NARROW))
    return rest


def _move_indexed(sites: Sites) -> None:
    """PTX can index nothing in bank 0 but parameters. Their base may be in the offset or in the register."""
    is_parameter = sites[BANK] == 0
    is_unknown = locate(sites, sites[BANK], parameter_bases(sites))[0, 0] != Source.PLAIN
    is_unknown |= is_parameter & ~sites.program.is_kernel[sites.functions]
    sites.refuse(Reason.UNKNOWN_CONSTANT, "the target's place for these constants is not known", where=is_unknown)
    sites[OFFSET] = sites[OFFSET] + is_parameter * parameter_shifts(sites)  # with an index, ptxas never lets it wrap


def _load_instead(constants: Constants, *, uniform: bool) -> None:
    load(constants, constants.sites[D], uniform=uniform)


def _load_through_registers(constants: Constants) -> None:
    sites = constants.sites
    if not len(sites):
        return
    why = "a uniform predicate cannot guard the instructions that compute this constant"
    sites.refuse(Reason.UNKNOWN_CONSTANT, why, where=~is_unguarded(sites.lowering.rows, sites.at))
    scratch = sites.scratch()
    for word in range(2):
        has_word = constants.widths > word
        each = constants.where(has_word)
        load(
            Constants(each.sites, each.banks, each.offsets + word * WORD, np.ones_like(each.widths)), scratch[has_word]
        )
        each.sites.before("R2UR U%into, %copy", into=each.sites[D] + word, copy=scratch[has_word])
