"""Integer arithmetic that sm_12x lacks. As in ptxas's code, an absolute difference is the larger less the smaller."""

from relower.errors import Reason
from relower.retarget.sequences import by_form, prepend, replace, with_results
from relower.retarget.sites import Lowering, Sites, rule
from relower.sass.columns import IMM, PT, PU, PV, A, B, C, D, Ints
from relower.sass.forms import Form
from relower.sass.syntax import Kind


def _lacks_differences(lowering: Lowering) -> bool:
    return not lowering.target.has_absolute_difference


@rule("VABSDIFF", when=_lacks_differences)
def absolute_difference(sites: Sites) -> None:
    _refuse_predicates(sites)
    for form, each in by_form(with_results(sites)):
        b, c = _in_register(each, form, B), _in_register(each, form, C)
        high, low = _extremes(each, form["type"], each[A], b)
        replace(each, "IADD3 %d, PT, PT, %c, %high, -%low", d=each[D], c=c, high=high, low=low)


@rule("VABSDIFF4", when=_lacks_differences)
def absolute_differences_of_bytes(sites: Sites) -> None:
    _refuse_predicates(sites)
    for form, each in by_form(with_results(sites)):
        a, b = each[A], _in_register(each, form, B)
        if form["type"] == "S8":
            a, b = _unsigned(each, a), _unsigned(each, b)
        high, low = _extremes(each, "U8x4", a, b)
        # No byte of `high` is below its byte of `low`, so none borrows.
        subtraction = "IADD3 %d, PT, PT, %high, -%low, RZ"
        if form["acc"]:
            c = _in_register(each, form, C)
            prepend(each, subtraction, d=high, high=high, low=low)
            prepend(each, "MOV %ones, 0x1010101", ones=low)
            replace(each, "IDP.4A.U8.U8 %d, %gaps, %ones, %c", d=each[D], gaps=high, ones=low, c=c)
        else:
            replace(each, subtraction, d=each[D], high=high, low=low)


@rule(
    lambda form: form.mnemonic == "PLOP3" and A in form.operands,
    when=lambda lowering: not lowering.target.has_sign_logic,
)
def logic_on_signs(sites: Sites) -> None:
    # The test for overflow in a saturating addition. It still decodes, but ptxas no longer emits it.
    sites.refuse(Reason.GONE_ON_TARGET, "ptxas never asks for its second predicate", where=sites[PV] != PT)
    for form, each in by_form(sites):
        b, bits = _in_register(each, form, B), each.scratch()
        prepend(each, "LOP3.LUT %bits, %a, %b, %c, #table, !PT", bits=bits, a=each[A], b=b, c=each[C], table=each[IMM])
        replace(each, "ISETP.LT.AND ?result, PT, %bits, RZ, PT", result=each[PU], bits=bits)


def _refuse_predicates(sites: Sites) -> None:
    sites.refuse(Reason.GONE_ON_TARGET, "what it writes to its predicate is not known", where=sites[PU] != PT)


def _in_register(sites: Sites, form: Form, column: int) -> Ints:
    if form.kind(column) is Kind.REGISTER:
        return sites[column]
    copy = sites.scratch()
    prepend(
        sites, "MOV %copy, U%x" if form.kind(column) is Kind.UNIFORM else "MOV %copy, #x", copy=copy, x=sites[column]
    )
    return copy


def _unsigned(sites: Sites, signed: Ints) -> Ints:
    """Each byte plus 128, which keeps their differences."""
    biased = sites.scratch()
    prepend(sites, "LOP3.LUT %biased, %signed, 0x80808080, RZ, 0x3c, !PT", biased=biased, signed=signed)
    return biased


def _extremes(sites: Sites, kind: str, a: Ints, b: Ints) -> tuple[Ints, Ints]:
    high, low = sites.scratch(), sites.scratch()
    lines = f"""
        VIMNMX.{kind} %high, %a, %b, !PT
        VIMNMX.{kind} %low, %a, %b, PT
    """
    prepend(sites, lines, high=high, low=low, a=a, b=b)
    return high, low
