"""Kernels from the builder. Where the interpreter knows an operation it is the judge, and elsewhere NumPy."""

from itertools import pairwise

import numpy as np
import pytest

import relower
from relower.containers.cubin import read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.errors import Refused
from relower.ir import (
    F32,
    FLAGS,
    I1,
    I16,
    I32,
    I64,
    POINTER,
    Array,
    Condition,
    Memory,
    Op,
    ShaderBuilder,
    Space,
    constant,
    interpret,
)
from tests.backends.nvidia.judges import listed_code, run

pytestmark = pytest.mark.parametrize("to", ["sm_120", "sm_90"])
ROWS = (
    np.random.default_rng(0).choice([0, 1, 2, 7, 2**31, 2**32 - 1, 0x12345678, 0x9ABCDEF0], (32, 8)).astype(np.uint32)
)


def kernel(body, *parameters):
    """`body` gets the builder and the eight words of the thread's row, and gives values to store over the first."""
    build = ShaderBuilder()
    function = build.begin("k", [POINTER, *parameters])
    thread = build.load(build.system_value("thread_index"))
    row = build.offset(function.parameters[0], build.op(Op.MUL, thread, constant(I32, 32)))
    for at, value in enumerate(body(build, [build.load(row, constant(I32, 4 * at), type=I32) for at in range(8)])):
        build.store(row, value, constant(I32, 4 * at))
    build.ret()
    return function


def interpreted(function):
    rows = ROWS.copy()
    for thread in range(len(rows)):
        memory = Memory()
        banks = {(space, bank): memory.allocate("a bank", bytearray(256)) for space in Space for bank in range(2)}
        banks[Space.SYSTEM_VALUE, "thread_index"] = memory.allocate("its index", bytearray(np.uint32(thread).tobytes()))
        content = bytearray(rows.tobytes())
        interpret(function, [memory.allocate("rows", content)], memory, banks=banks)
        rows = np.frombuffer(content, np.uint32).reshape(rows.shape)
    return rows


def small(build, word, mask):
    return build.op(Op.AND, word, constant(I32, mask))


def arrays(build, words):
    tables = [Array(build, I32, 4, 2, base) for base in (None, *(build.symbol(Space.LOCAL, I32, 8, n) for n in (0, 1)))]
    for number, table in enumerate(tables):
        for at, word in enumerate(words):
            table.store(*divmod((at + number) % 8, 2), word)
    tables[1].store(1, 0, words[7], small(build, words[0], 12))
    return [tables[0].load(3, 1), *(table.load(0, 1, small(build, words[1], 20)) for table in tables[1:])]


def symbols(build, words):
    wide = build.symbol(Space.LOCAL, I64, 16)
    build.store(wide, build.merge(words[0], words[1]))
    odd = build.load(build.symbol(Space.LOCAL, I32, 18))
    return [*map(build.load, build.split(wide)[::-1]), odd]


def physical_registers(build, words):
    build.move_to(0, words[0])
    build.move_to(6, build.merge(words[1], words[2]))
    build.move_to(9, build.convert(words[3], I16))
    build.move_to(2, build.compare(Condition.ULT, words[4], words[5]))
    busy = [build.op(Op.MUL, a, b) for a, b in pairwise(words)]
    back = [build.move_from(0), *build.split(build.move_from(6, I64)), build.convert(build.move_from(9, I16), I32)]
    return [*back, build.select(build.move_from(2, I1), *busy[:2]), *busy[2:5]]


def guards(build, words):
    place, is_less = build.symbol(Space.LOCAL, I32), build.compare(Condition.SLT, words[0], words[1])
    build.store(place, words[2])
    build.instruction(Op.STORE, None, place, words[3], guard=is_less, sense=False)
    build.move_to(4, words[4])
    build.move_to(4, words[5]).guard = is_less
    loaded = build.instruction(Op.LOAD, I32, place, guard=is_less)
    other = build.instruction(Op.MOVE, I32, words[6], guard=is_less, sense=False)
    return [build.load(place), build.move_from(4), build.op(Op.UNION, loaded.result, other.result)]


def flags(build, words):
    results = []
    for op in (Op.ADD, Op.SUB):
        low = build.instruction(op, I32, words[0], words[1], flags_out=True)
        middle = build.instruction(op, I32, words[2], words[3], flags_in=low.results[1], flags_out=True)
        results += [middle.result, build.instruction(op, I32, words[4], words[5], flags_in=middle.results[1]).result]
    below = build.compare(Condition.EQ, words[0], words[1], type=FLAGS)
    for condition in (Condition.SLE, Condition.UGT, Condition.NE):
        truth = build.instruction(Op.ICMP, I1, words[2], words[3], flags_in=below, condition=condition)
        results.append(build.convert(truth.result, I32))
    return results


@pytest.mark.parametrize("body", [arrays, symbols, physical_registers, guards, flags])
def test_equals_the_interpreter(body, to):
    function = kernel(body)
    np.testing.assert_array_equal(run(relower.compile(function, to=to), ROWS)[0], interpreted(function))


def test_a_physical_register_is_the_one_named(to):
    def body(build, words):
        build.move_to(40, words[0])
        return [build.move_from(40)]

    cubin = relower.compile(kernel(body), to=to)
    assert ("MOV R40, " in listed_code(cubin), read_cubin(cubin).functions[0].registers) == (True, 43)


def test_no_value_lives_in_a_clobbered_register(to):
    def body(build, words):
        build.clobber(0xFFFF)
        return words[::-1]

    cubin = relower.compile(kernel(body), to=to)
    stores = [line for line in listed_code(cubin).splitlines() if "STG" in line]
    assert min(int(line.rpartition("R")[2].split(".")[0]) for line in stores) >= 16
    np.testing.assert_array_equal(run(cubin, ROWS)[0], ROWS[:, ::-1])


def test_shared_global_and_constant_banks(to):
    def body(build, words):
        own = build.op(Op.SHL, build.load(build.system_value("lane_index")), constant(I32, 2))
        for space in (Space.SHARED, Space.GLOBAL):
            build.store(build.symbol(space, I32, bank=1, extent=128), words[space is Space.GLOBAL], own)
        build.instruction(Op.CALL, None, constant(I32, 0), callee="llvm.nvvm.barrier.cta.sync.all")
        places = (build.symbol(space, I32, 20, 1) for space in (Space.SHARED, Space.GLOBAL, Space.CONSTANT))
        return [*map(build.load, places), build.load(build.thread_state("active_mask"))]

    cubin = relower.compile(kernel(body), to=to)
    assert (run(cubin, ROWS)[0][:, :4] == [ROWS[5, 0], ROWS[5, 1], 0, 2**32 - 1]).all()
    assert {("global1", 128), ("constant1", 24)} <= {(each.name, each.size) for each in read_cubin(cubin).symbols}


@pytest.mark.parametrize(("operation", "lane"), [(0b10011001, 4), (0b10100101, 5), (0b00011011, 2)])
def test_quad_operations(operation, lane, to):
    def body(build, words):
        return [build.quad(operation, lane, *(build.bitcast(each, F32) for each in words[:2]))]

    rows, lanes = np.random.default_rng(0).normal(size=(32, 8)).astype(np.float32), np.arange(32)
    a, b = rows[lanes ^ lane - 3 if lane > 3 else lanes & ~3 | lane, 0], rows[:, 1]
    expected = np.choose(operation >> 6 - 2 * (lanes % 4) & 3, [a + b, b - a, a - b, b])
    np.testing.assert_array_equal(run(relower.compile(kernel(body), to=to), rows)[0][:, 0], expected)


def test_a_texture_by_its_slot(to):
    def body(build, words):
        x, y = (build.bitcast(each, F32) for each in words[:2])
        sources = [x, y, constant(I32, 3), constant(F32, 0)]
        return build.texture(Op.TEXTURE_SAMPLE_LEVEL, "2D_ARRAY", 1, 0, [I32] * 4, sources).results

    emulator, cubin = Emulator(), relower.compile(kernel(body, I64), to=to)
    handle = emulator.bind(lambda lookup: np.stack([lookup.arguments[name] for name in ("y", "x", "layer", "level")]))
    found = Call("k", (ROWS, np.uint64(handle))).run(emulator, emulator.load(cubin)).buffers[0]
    assert (found[:, :2] == ROWS[:, 1::-1]).all() and (found[:, 2:4] == [3, 0]).all()
    assert "TEX.LZ" in listed_code(cubin)


REFUSED = {
    "stack pointer": lambda build, word: build.move_to(1, word),
    "starts at a multiple": lambda build, word: build.move_from(3, I64),
    "only 253 such registers": lambda build, word: build.move_to(253, word),
    "needs a symbol with an extent": lambda build, word: build.load(build.symbol(Space.LOCAL, I32), word),
    "no such system_value: position": lambda build, word: build.load(build.system_value("position")),
    "load a symbol": lambda build, word: build.op(Op.ADD, word, build.symbol(Space.LOCAL, I32)),
    "constant memory cannot be written": lambda build, word: build.store(build.symbol(Space.CONSTANT, I32), word),
    "quad operation takes floats": lambda build, word: build.quad(0, 0, word, word),
    "parameter 0 must be an i64": lambda build, word: build.texture(Op.TEXTURE_FETCH, "1D", 0, 0, [I32], [word]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause, to):
    with pytest.raises(Refused, match=cause):
        relower.compile(kernel(lambda build, words: [REFUSED[cause](build, words[0])][:0]), to=to)
