import pytest

from relower import BadInput
from relower.ir import F32, I16, I32, Builder, Condition, Op, constant, verify


def use_before_definition(build, a):
    late = build.move(a)
    build.before(late.instruction)
    build.move(late)


def defined_on_one_path(build, a):
    join = build.function.add_block()
    build.jump(join, build.compare(Condition.EQ, a, a))
    value = build.move(a)
    build.jump(join)
    build.at_end(join)
    build.move(value)


def phi_without_its_edge(build, a):
    following = build.function.add_block()
    build.jump(following)
    build.at_end(following)
    build.phi(I32)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (use_before_definition, "not defined on every path"),
        (defined_on_one_path, "not defined on every path"),
        (phi_without_its_edge, "each predecessor"),
        (lambda build, a: build.op(Op.ADD, a, constant(I16, 1)), r"add cannot take \(i32, i16\)"),
        (lambda build, a: build.op(Op.FADD, a, a), "fadd cannot take"),
        (lambda build, a: build.op(Op.ZEXT, a, type=I16), "zext cannot take"),
        (lambda build, a: build.select(a, a, a), "select cannot take"),
        (lambda build, a: build.compare(Condition.OLT, a, a), "icmp cannot take"),
        (lambda build, a: build.compare(Condition.SLT, constant(F32, 1), constant(F32, 2)), "fcmp cannot take"),
        (lambda build, a: build.load(a, type=I32), "load cannot take"),
        (lambda build, a: build.ret(), "one jump, branch or return"),
        (lambda build, a: build.function.add_block(), "one jump, branch or return"),
    ],
)
def test_faults(make, cause):
    build = Builder()
    function = build.begin("f", [I32])
    make(build, function.parameters[0])
    build.at_end(build.block)
    build.ret()
    with pytest.raises(BadInput, match=cause):
        verify(function)
