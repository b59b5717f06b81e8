"""Input past a stated limit is refused by name, for either machine, and input at the limit compiles."""

from pathlib import Path

import pytest

import relower
from relower import Refused
from relower.ir import I32, POINTER, Builder, Op, limits
from tools.fuzz_compiler import SUFFIXES, is_accepted, mutated

MACHINES = pytest.mark.parametrize("to", ["connex", "sm_120"])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiled(to, body, before="", out=None):
    triple = 'target triple = "nvptx64-nvidia-cuda"' * (to != "connex")
    convention = "ptx_kernel" * (to != "connex")
    Path("k.ll").write_text(f"{triple}\n{before}\ndefine {convention} void @k(ptr %x) {{\nb:\n{body}\nret void\n}}\n")
    return relower.compile("k.ll", to=to, out=out)


def nested_loops(depth):
    heads = "".join(f"h{i}:\nstore volatile i32 {i}, ptr %x\nbr label %h{i + 1}\n" for i in range(depth))
    tails = "".join(
        f"l{i + 1}:\n%w{i} = load volatile i32, ptr %x\n%c{i} = icmp eq i32 %w{i}, 7\n"
        f"br i1 %c{i}, label %h{i}, label %l{i}\n"
        for i in range(depth)
    )
    return f"br label %h0\n{heads}h{depth}:\nbr label %l{depth}\n{tails}l0:"


def call_chain(length, calls):
    functions = "".join(
        f"define void @f{i}(ptr %x) {{\n{f'call void @f{i + 1}(ptr %x) ' * calls}\nret void\n}}\n"
        for i in range(length)
    )
    return "call void @f0(ptr %x)", functions + f"define void @f{length}(ptr %x) {{\nstore i8 1, ptr %x\nret void\n}}"


def nested_structs(depth, members):
    types = "".join(f"%s{i + 1} = type {{ {', '.join([f'%s{i}'] * members)} }}\n" for i in range(depth))
    return f"%v = load %s{depth}, ptr %x\nstore volatile %s{depth} %v, ptr %x", "%s0 = type { i32 }\n" + types


PAST = {
    "nested loops": [nested_loops(400)],
    "nested brackets": [f"%p = getelementptr {'[1 x ' * 50_000}i8{']' * 50_000}, ptr %x, i64 1"],
    "lanes or bits": ["store <100000000 x i16> zeroinitializer, ptr %x"],
    "bits in a type": ["store i8000000 -1, ptr %x"],
    "as written, with calls inlined": call_chain(40, 2),
    "4,000,000 instructions, with calls inlined": call_chain(5000, 1),
    "structs in a struct": nested_structs(40, 2),
    "nested structs": nested_structs(20_000, 1),
    "50,000 instructions": ["store volatile i8 0, ptr %x\n" * 50_000],
    "a constant has at most": [
        "%v = load i8, ptr @t\nstore i8 %v, ptr %x",
        "@t = constant { i8, [1000000000000 x i8] } { i8 1, [1000000000000 x i8] zeroinitializer }",
    ],
    "cannot be inlined": ["call void @f(ptr %x)", "define void @f(ptr %x) {\ncall void @f(ptr %x)\nret void\n}"],
}


@MACHINES
@pytest.mark.parametrize("cause", PAST)
def test_past_a_limit(to, cause):
    with pytest.raises(Refused, match=cause):
        compiled(to, *PAST[cause])


@MACHINES
def test_within_the_limits(to):
    assert compiled(to, nested_loops(limits.DEEPEST_LOOPS))
    assert compiled(to, *call_chain(200, 1))
    assert compiled(to, *nested_structs(50, 1))


@MACHINES
@pytest.mark.parametrize(
    ("limit", "cause"), [("MOST_FILE_BYTES", "5 bytes"), ("MOST_BLOCKS", "5 blocks"), ("MOST_LOWERED", "once lowered")]
)
def test_limits_that_take_much_to_reach(to, limit, cause, monkeypatch):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(Refused, match=cause):
        compiled(to, nested_loops(6))


def test_a_chain_deeper_than_the_stack_is_refused():
    build = Builder()
    function = build.begin("k", [POINTER, I32])
    (pointer, step), entry, loop = function.parameters, build.block, function.add_block()
    build.jump(loop)
    build.at_end(loop)
    index = build.phi(I32, {entry: step})
    offset = following = build.op(Op.ADD, index.result, step)
    for _ in range(2000):
        offset = build.op(Op.MUL, offset, step)
    build.store(build.offset(pointer, offset), build.splat(step, 32))
    index.blocks.append(loop)
    index.operands.append(following)
    build.jump(loop, build.compare("slt", following, step))
    build.ret()
    with pytest.raises(Refused, match="deeper than the compiler can follow"):
        relower.compile(function, to="connex")


@pytest.mark.parametrize("work", ["", "%v = load <128 x i16>, ptr %x\n" + "store <128 x i16> %v, ptr %x\n" * 20])
def test_words_of_an_endless_loop_are_refused(work):
    with pytest.raises(Refused, match="may never end"):
        compiled("connex", f"br label %l\nl:\n{work}br label %l\nnever:", out="k.bin")
    assert not Path("k.bin").exists()


@pytest.mark.parametrize(("kind", "suffix"), SUFFIXES.items())
def test_mutated_text_is_read_or_rejected(kind, suffix):
    path, fates = Path("k" + suffix), set()
    for number in range(200):
        path.write_bytes(mutated(kind, number))
        fates.add(is_accepted(path))
    assert fates == {True, False}
