"""The operands of a line: names, constants and constant expressions."""

import re

from relower.ir.builder import Builder
from relower.ir.llvm.data import ZEROS, Data, Shape
from relower.ir.llvm.tokens import Tokens, Unsupported, unquote
from relower.ir.ops import Op
from relower.ir.types import I8, I64, Kind, Type
from relower.ir.values import Constant, Value, constant

_CASTS, _SUMS = ("addrspacecast", "bitcast", "ptrtoint", "inttoptr", "trunc"), ("add", "sub", "xor")
_starts_value = re.compile(
    r"[-\d%@<!].*|true|false|undef|poison|null|zeroinitializer|splat|getelementptr|\w+cast|\w+to(int|ptr)|add|sub|xor|trunc"
).fullmatch


class OperandReader:
    def __init__(self, data: Data) -> None:
        self.data, self.build = data, Builder()
        self.values: dict[str, list[Value]] = {}  # a struct or an array has one for each leaf

    def _type(self, tokens: Tokens) -> Type:
        return self.data.shape(tokens).of_value

    def _operands(self, tokens: Tokens) -> list[Value]:
        operands = [self._typed(tokens)]
        while tokens.more_operands():
            operands.append(self._typed(tokens))
        return operands

    def _typed(self, tokens: Tokens) -> Value:
        type = self._type(tokens)
        tokens.attributes(until=_starts_value)
        return self._value(tokens, type)

    def _value(self, tokens: Tokens, type: Type) -> Value:
        if tokens.peek().startswith("%"):
            return self.values[tokens.take()][0]
        if tokens.peek().startswith("@"):
            return self.data.variable(tokens.take())
        if tokens.peek() in _CASTS and not type.lanes:
            tokens.position += 2
            value = self._typed(tokens)
            tokens.expect("to")
            self._type(tokens)
            tokens.expect(")")
            if value.type.lanes:
                raise Unsupported("a constant cast of a vector is not supported")
            return self._reinterpret(value, type)
        if tokens.peek() in _SUMS and not type.lanes:
            op = Op(tokens.take())
            while not tokens.accept("("):
                tokens.take()
            return self.build.op(op, *tokens.listed(")", lambda: self._typed(tokens)))
        if tokens.accept("getelementptr"):
            while not tokens.accept("("):
                if tokens.take() == "inrange":
                    tokens.expect("(")
                    tokens.listed(")", tokens.take)
            pointer = self._element_pointer(tokens)
            tokens.expect(")")
            return pointer
        if type.kind is Kind.POINTER and tokens.peek() in ("<", "splat"):
            return self._addresses(tokens, type)
        return self.data.constant(tokens, type)

    def _addresses(self, tokens: Tokens, type: Type) -> Value:
        """A constant vector of pointers, such as a global's address in every lane."""

        def element() -> tuple[str, Value]:
            start, value = tokens.position, self._typed(tokens)
            return tokens.since(start), value

        tokens.take()
        elements = tokens.listed(")" if tokens.accept("(") else ">", element)
        vector = self.build.splat(elements[0][1], type.lanes)
        for lane, (text, value) in enumerate(elements):
            if text != elements[0][0]:
                vector = self.build.op(Op.INSERT, vector, value, constant(I64, lane), type=type)
        return vector

    def _reinterpret(self, value: Value, to: Type) -> Value:
        """The same bits, cut or filled with zeros."""
        if value.type.bits != to.bits:
            value = self.build.convert(self.build.bitcast(value, value.type.as_integer()), to.as_integer())
        return self.build.bitcast(value, to)

    def _typed_leaves(self, tokens: Tokens) -> list[Value]:
        return self._leaves(tokens, self.data.shape(tokens))

    def _leaves(self, tokens: Tokens, shape: Shape) -> list[Value]:
        if shape.type or not (shape.is_struct or shape.members):
            return [self._value(tokens, shape.of_value)]
        if (token := tokens.take()) in ZEROS:
            return [Constant(type, 0) for type in shape.leaves]
        if token.startswith("%"):
            return list(self.values[token])
        if token.startswith('c"'):
            return [Constant(I8, byte) for byte in unquote(token[1:])]
        tokens.position += token == "<"
        parts = tokens.listed("]" if token == "[" else "}", lambda: self._typed_leaves(tokens))
        tokens.position += token == "<"
        return [leaf for part in parts for leaf in part]

    def _member(self, tokens: Tokens, shape: Shape) -> slice:
        """The leaves that a list of indices names."""
        start = 0
        while tokens.more_operands():
            index = int(tokens.take())
            start, shape = start + sum(len(each.leaves) for each in shape.parts[:index]), shape.parts[index]
        return slice(start, start + len(shape.leaves))

    def _element_pointer(self, tokens: Tokens) -> Value:
        shape = Shape("", members=(self.data.shape(tokens),))
        tokens.expect(",")
        pointer, *indices = self._operands(tokens)
        for index in indices:
            if shape.is_struct:
                assert isinstance(index, Constant) and isinstance(index.bits, int)
                distance: Value = constant(index.type.as_integer(64), self.data.offset(shape, index.bits))
                shape = shape.members[index.bits]
            else:
                wide = self.build.convert(index, I64, signed=True)
                distance = self.build.op(Op.MUL, wide, constant(wide.type, self.data.offset(shape, 1)))
                shape = shape.members[0]
            lanes = max(pointer.type.lanes, distance.type.lanes)
            pointer, distance = (
                v if v.type.lanes == lanes else self.build.splat(v, lanes) for v in (pointer, distance)
            )
            pointer = self.build.offset(pointer, distance)
        return pointer
