"""Block copies and fills: as loads and stores if they are short, and else as a loop."""

import math
from typing import Any

from relower.backends.nvidia.branching import Brancher, expand_each
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import I32, I64, Type
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.ranges import low_zeros

_MOST_PIECES = 128  # without a loop
_PIECES_A_ROUND = 8
_BATCH = 64  # bytes that are read before any is written

Manner = dict[str, Any]


def lower_transfers(function: Function) -> None:
    expand_each(function, lambda each: each.op in (Op.FILL, Op.COPY), _expand)


def load_piece(build: Builder, pointer: Value, offset: int, type: Type, manner: Manner) -> Value:
    manner = manner | {"align": math.gcd(manner["align"], offset)}
    return build.produce(Op.LOAD, [build.offset(pointer, offset)], [type], manner)[0]


def store_piece(build: Builder, pointer: Value, offset: int, value: Value, manner: Manner) -> None:
    manner = manner | {"align": math.gcd(manner["align"], offset)}
    build.produce(Op.STORE, [build.offset(pointer, offset), value], [], manner)


def _expand(build: Brancher, transfer: Instruction) -> list[Value]:
    (to, source, size), is_copy = transfer.operands, transfer.op is Op.COPY
    manner = {"align": 1} | transfer.attributes
    overlaps, length = manner.pop("overlaps", is_copy), uniform_bits(size)
    piece = I32.as_integer(8 * math.gcd(manner["align"], 1 << low_zeros(size), I32.size))
    step = math.gcd(1 << low_zeros(size), _PIECES_A_ROUND * piece.size)
    if not is_copy:
        source = build.op(Op.MUL, build.convert(source, piece), constant(piece, 0x01010101))

    def move(to: Value, source: Value, offsets: range, manner: Manner) -> None:
        values = [load_piece(build, source, at, piece, manner) if is_copy else source for at in offsets]
        for at, value in zip(offsets, values, strict=True):
            store_piece(build, to, at, value, manner)

    def round_(done: Value) -> tuple[Value, Value]:
        at, following = Term(build, done), Term(build, done) + step
        if overlaps:  # upwards, the end must go first
            at = Term(build, build.compare(Condition.UGT, to, source)).select(Term(build, size) - following, at)
        origin = build.offset(source, at.value) if is_copy else source
        move(
            build.offset(to, at.value),
            origin,
            range(0, step, piece.size),
            manner | {"align": math.gcd(manner["align"], step)},
        )
        return following.value, following.eq(Term(build, size)).value

    if length is not None and length <= _MOST_PIECES * piece.size:
        batch = max(length, 1) if overlaps else _BATCH
        for start in range(0, length, batch):
            move(to, source, range(start, min(start + batch, length), piece.size), manner)
    else:
        build.rarely(Term(build, size).ne(0).value, lambda: build.until(constant(I64, 0), round_), size)
    return []
