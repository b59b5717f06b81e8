from relower.ir import show, verify
from relower.legalize.passes import optimize
from tests.backends.connex.judges import read
from tests.backends.connex.programs import ir, loop


def optimized(text):
    function = read(text)
    optimize(function)
    verify(function)
    return show(function)


def test_constants_fold_equal_values_are_shared_and_dead_ones_go():
    body = """%two = add i32 1, 1 | %x = mul i32 %a, %two | %y = mul i32 2, %a | %dead = sdiv i32 %x, %a
        %same = add i32 %y, 0 | %z = add i32 %x, %same | ret i32 %z"""
    assert optimized(ir("i32 %a", body, "i32")).splitlines()[2:] == [
        "  %1: i32 = mul %0, 2",
        "  %2: i32 = add %1, %1",
        "  return %2",
    ]


def test_invariants_are_hoisted_but_not_loads_nor_a_division_that_may_not_run():
    body = """%square = mul i64 %n, %n | %x = load i64, ptr %a | %c = icmp eq i64 %x, %square
        br i1 %c, label %rare, label %latch | rare: | %q = udiv i64 5, %n | store i64 %q, ptr %a
        br label %latch | latch:"""
    text = ir("ptr %a, i64 %n", loop(body)).replace("[%next, %loop]", "[%next, %latch]")
    before, inside = optimized(text).split("b1:")
    assert "mul" in before
    assert "load" in inside
    assert "udiv" in inside
