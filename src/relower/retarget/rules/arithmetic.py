"""Integer arithmetic that sm_12x lacks. As in ptxas's code, an absolute difference is the larger less the smaller."""

from relower.arch.isa import Feature
from relower.errors import Reason
from relower.retarget.sites import Sites, lacks, rule
from relower.sass.columns import IMM, PT, PU, PV, A, B, C, D, Ints
from relower.sass.forms import Form
from relower.sass.syntax import Kind


@rule("VABSDIFF", when=lacks(Feature.ABSOLUTE_DIFFERENCE))
def absolute_difference(sites: Sites) -> None:
    _refuse_predicates(sites)
    for form, each in sites.with_results().by_form():
        b, c = _in_register(each, form, B), _in_register(each, form, C)
        high, low = _extremes(each, form["type"], each[A], b)
        each.replace("IADD3 %d, PT, PT, %c, %high, -%low", d=each[D], c=c, high=high, low=low)


@rule("VABSDIFF4", when=lacks(Feature.ABSOLUTE_DIFFERENCE))
def absolute_differences_of_bytes(sites: Sites) -> None:
    _refuse_predicates(sites)
    for form, each in sites.with_results().by_form():
        a, b = each[A], _in_register(each, form, B)
        if form["type"] == "S8":
            a, b = _unsigned(each, a), _unsigned(each, b)
        high, low = _extremes(each, "U8x4", a, b)
        # No byte of `high` is below its byte of `low`, so none borrows.
        subtraction = "IADD3 %d, PT, PT, %high, -%low, RZ"
        if form["acc"]:
            c = _in_register(each, form, C)
            each.before(subtraction, d=high, high=high, low=low)
            each.before("MOV %ones, 0x1010101", ones=low)
            each.replace("IDP.4A.U8.U8 %d, %gaps, %ones, %c", d=each[D], gaps=high, ones=low, c=c)
        else:
            each.replace(subtraction, d=each[D], high=high, low=low)


@rule(
    lambda form: form.mnemonic == "PLOP3" and A in form.operands,
    when=lacks(Feature.SIGN_LOGIC),
)
def logic_on_signs(sites: Sites) -> None:
    # The test for overflow in a saturating addition. It still decodes, but ptxas no longer emits it.
    sites.refuse(Reason.GONE_ON_TARGET, "ptxas never asks for its second predicate", where=sites[PV] != PT)
    for form, each in sites.by_form():
        b, bits = _in_register(each, form, B), each.scratch()
        each.before("LOP3.LUT %bits, %a, %b, %c, #table, !PT", bits=bits, a=each[A], b=b, c=each[C], table=each[IMM])
        each.replace("ISETP.LT.AND ?result, PT, %bits, RZ, PT", result=each[PU], bits=bits)


def _refuse_predicates(sites: Sites) -> None:
    sites.refuse(Reason.GONE_ON_TARGET, "what it writes to its predicate is not known", where=sites[PU] != PT)


def _in_register(sites: Sites, form: Form, column: int) -> Ints:
    if form.kind(column) is Kind.REGISTER:
        return sites[column]
    copy = sites.scratch()
    sites.before("MOV %copy, U%x" if form.kind(column) is Kind.UNIFORM else "MOV %copy, #x", copy=copy, x=sites[column])
    return copy


def _unsigned(sites: Sites, signed: Ints) -> Ints:
    """Each byte plus 128, which keeps their differences."""
    biased = sites.scratch()
    sites.before("LOP3.LUT %biased, %signed, 0x80808080, RZ, 0x3c, !PT", biased=biased, signed=signed)
    return biased


def _extremes(sites: Sites, kind: str, a: Ints, b: Ints) -> tuple[Ints, Ints]:
    high, low = sites.scratch(), sites.scratch()
    lines = f"""
        VIMNMX.{kind} %high, %a, %b, !PT
        VIMNMX.{kind} %low, %a, %b, PT
    """
    sites.before(lines, high=high, low=low, a=a, b=b)
    return high, low
