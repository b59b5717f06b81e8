"""Turn one printed function into ours."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relower.errors import Reason, Refused
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import reverse_postorder
from relower.ir.function import Block, Function, Instruction
from relower.ir.llvm.data import Data, Shape, starts_type, stated_alignment
from relower.ir.llvm.intrinsics import HINTS, lower_call
from relower.ir.llvm.tokens import NAME, Tokens, Unsupported, unquote
from relower.ir.ops import Condition, Op
from relower.ir.types import I1, I64, POINTER, Kind, Type
from relower.ir.values import Constant, Parameter, Value, constant

_BINARY = {op.value: op for op in ops.INTEGER_BINARY | ops.FLOAT_BINARY}
_CASTS = {op.value: op for op in ops.RESIZES | ops.FLOAT_CONVERSIONS} | {"fpext": Op.FCONVERT, "fptrunc": Op.FCONVERT}
_KEPT_FLAGS = ("nsw", "nuw", "disjoint", "nneg")  # promises that the analysis of addresses needs
_WINDOWED = re.compile(r"addrspace\((?![01]\))")  # as a number, such a pointer is not its generic address
_starts_value = re.compile(
    r"[-\d%@<!].*|true|false|undef|poison|null|zeroinitializer|splat|getelementptr|\w+cast|\w+to(int|ptr)|add|sub|xor|trunc"
).fullmatch


class FunctionReader:
    def __init__(self, data: Data, quote: Callable[[str], str]) -> None:
        self.data, self.quote = data, quote
        self.build = Builder()
        self.values: dict[str, list[Value]] = {}  # a struct has several
        self.alignment = 0  # that the current line states
        self.blocks: dict[str, Block] = {}
        self.phis: list[tuple[Instruction, str, Tokens]] = []

    def read(self, header: str, body: list[str]) -> Function:
        with self._line(header) as tokens:
            function = self._header(tokens)
            function.launch = self.data.launch_bounds(header)
        lines = _by_block(body, f"%{sum(name[1:].isdigit() for name in self.values)}")
        entry = next(iter(lines))
        order = reverse_postorder(entry, lambda label: re.findall(rf"label (%{NAME})", lines[label][-1]))
        self.blocks = {label: function.blocks[0] if label == entry else function.add_block(label) for label in order}
        for label, block in self.blocks.items():
            self.build.at_end(block)
            for line in lines[label]:
                with self._line(line) as tokens:
                    self._statement(line, tokens)
        for phi, line, rest in self.phis:
            with self._line(line):
                self._incoming(phi, rest)
        return function

    @contextmanager
    def _line(self, line: str) -> Iterator[Tokens]:
        self.build.line = self.quote(line)
        self.alignment = stated_alignment(line)
        try:
            if _WINDOWED.search(line) and re.match(r"define |\s*\S+ = (ptrto|inttoptr)", line):
                raise Unsupported("only a generic or a global pointer can be a number or an argument")
            yield Tokens(line)
        except Unsupported as error:
            raise Refused(Reason.UNSUPPORTED_IR, f"{error}: {self.build.line}") from None

    def _header(self, tokens: Tokens) -> Function:
        if self.data.is_big_endian:
            raise Unsupported("big-endian targets are not supported")
        tokens.attributes(until=starts_type)
        returns = None if tokens.accept("void") else self._type(tokens)
        function = self.build.begin(unquote(tokens.take()[1:]).decode(errors="replace"), [], returns)
        tokens.expect("(")
        function.parameters = tokens.listed(")", lambda: self._parameter(tokens))
        return function

    def _parameter(self, tokens: Tokens) -> Parameter:
        if tokens.peek() == "...":
            raise Unsupported("variable arguments are not supported")
        type, attributes = self._type(tokens), tokens.attributes(until=lambda token: token.startswith("%"))
        name = tokens.take()
        parameter = Parameter(type, name[1:], "noalias" in attributes, int(attributes.get("dereferenceable", 0)))
        self.values[name] = [parameter]
        if "byval" in attributes and self.data.is_cuda:
            shape = self.data.shape(Tokens(attributes["byval"]))
            parameter.extent = self.data.size(shape)
            parameter.copy_alignment = max(int(attributes.get("align", 1)), self.data.alignment(shape))
        elif "byval" in attributes:  # how x86-64 passes a long vector
            parameter = Parameter(self._type(Tokens(attributes["byval"])), name[1:])
            self.values[name] = [self.build.op(Op.ALLOCA, type=POINTER, size=parameter.type.size)]
            self.build.store(self.values[name][0], parameter)
        return parameter

    def _statement(self, line: str, tokens: Tokens) -> None:
        name = tokens.take() if tokens.peek(1) == "=" else ""
        tokens.accept("=")
        if tokens.peek() in ("tail", "musttail", "notail"):
            tokens.take()
        opcode = tokens.take()
        flags = (
            set()
            if opcode in ("br", "unreachable", "fence")
            else set(tokens.attributes(until=lambda t: not t or starts_type(t)))
        )
        if "atomic" in flags:
            raise Unsupported("atomic operations are not supported")
        if opcode == "phi":
            self.phis.append((self.build.phi(self._type(tokens)), line, tokens))
            self.values[name] = [self.phis[-1][0].result]
        elif opcode == "call":
            self.values[name] = self._call(tokens, flags)
        elif opcode in ("br", "ret", "unreachable", "store"):
            self._effect(opcode, tokens, flags)
        elif opcode in ("atomicrmw", "cmpxchg", "fence") and self.data.is_cuda:
            self.values[name] = self._atomic(opcode, tokens, flags)
        elif opcode == "insertvalue":
            self.values[name] = self._with_member(tokens)
        else:
            self.values[name] = [self._operation(opcode, tokens, flags)]

    def _manner(self, flags: set[str]) -> dict[str, int]:
        """Of a load or a store, where the machine cares."""
        return {"align": self.alignment, "volatile": "volatile" in flags} if self.data.is_cuda else {}

    def _atomic(self, opcode: str, tokens: Tokens, flags: set[str]) -> list[Value]:
        operands = [] if opcode == "fence" else self._operands(tokens)
        words = tokens.attributes(until=lambda token: token in (",", ""))
        ordering = "+".join(word for word in words if word != "syncscope")
        results = [each.type for each in operands[1:2]] + [I1] * (opcode == "cmpxchg")
        attributes = {"callee": opcode, "operation": "".join(flags - {"volatile", "weak"}), "ordering": ordering}
        return list(self.build.produce(Op.CALL, operands, results, attributes))

    def _with_member(self, tokens: Tokens) -> list[Value]:
        types = [member.of_value for member in self.data.shape(tokens).members]
        if (whole := tokens.take()) == "{":
            members = tokens.listed("}", lambda: self._typed(tokens))
        else:
            members = list(self.values.get(whole, [Constant(type, 0) for type in types]))
        tokens.expect(",")
        member = self._typed(tokens)
        members[int(tokens.peek(1))] = member
        return members

    def _effect(self, opcode: str, tokens: Tokens, flags: set[str]) -> None:
        if opcode == "store":
            value, pointer = self._operands(tokens)
            self._check_stored(value.type)
            self.build.produce(Op.STORE, [pointer, value], [], self._manner(flags))
        elif opcode == "ret":
            self.build.ret(None if tokens.accept("void") else self._typed(tokens))
        elif opcode == "unreachable":
            self.build.instruction(Op.UNREACHABLE, None)
        elif tokens.accept("label"):
            self.build.jump(self.blocks[tokens.take()])
        else:
            predicate = self._typed(tokens)
            self.build.branch(predicate, self.blocks[tokens.peek(2)], self.blocks[tokens.peek(5)])

    def _operation(self, opcode: str, tokens: Tokens, flags: set[str]) -> Value:
        build, promises = self.build, {flag: True for flag in _KEPT_FLAGS if flag in flags}
        if self.data.is_cuda and flags & {"contract", "fast"}:
            promises["contract"] = True
        if opcode in _BINARY or opcode in ("icmp", "fcmp"):
            left = self._typed(tokens)
            tokens.expect(",")
            right = self._value(tokens, left.type)
            if opcode in _BINARY:
                return build.produce(_BINARY[opcode], [left, right], [left.type], promises)[0]
            if flags & {"true", "false"}:
                return constant(left.type.as_integer(1), "true" in flags)
            return build.compare(next(each for each in Condition if each in flags), left, right)
        if opcode in _CASTS or opcode in ("bitcast", "ptrtoint", "ptrtoaddr", "inttoptr"):
            value = self._typed(tokens)
            tokens.expect("to")
            to = self._type(tokens)
            if opcode in _CASTS:
                return build.produce(_CASTS[opcode], [value], [to], promises)[0]
            if opcode != "bitcast":
                value = build.convert(build.bitcast(value, value.type.as_integer()), to.as_integer())
            return build.bitcast(value, to)
        match opcode:
            case "getelementptr":
                return self._element_pointer(tokens)
            case "load":
                type = self._check_stored(self._type(tokens))
                tokens.expect(",")
                return build.op(Op.LOAD, self._typed(tokens), type=type, **self._manner(flags))
            case "alloca":
                size = self.data.size(self.data.shape(tokens))
                count = self._typed(tokens) if tokens.more_operands() else constant(I64, 1)
                if not isinstance(count, Constant) or not isinstance(count.bits, int):
                    raise Unsupported("local arrays need a constant size")
                return build.op(Op.ALLOCA, type=POINTER, size=size * count.bits, **self._manner(flags))
            case "select":
                return build.select(*self._operands(tokens))
            case "fneg":
                return build.negate(self._typed(tokens))
            case "freeze" | "addrspacecast":
                return self._typed(tokens)
            case "extractelement":
                vector, lane = self._operands(tokens)
                return build.op(Op.EXTRACT, vector, lane, type=vector.type.element)
            case "insertelement":
                vector, scalar, lane = self._operands(tokens)
                return build.op(Op.INSERT, vector, scalar, lane, type=vector.type)
            case "shufflevector":
                return self._shuffle(tokens)
            case "extractvalue" if self.data.shape(tokens) and tokens.peek() in self.values:
                return self.values[tokens.peek()][int(tokens.peek(2))]
        raise Unsupported(f"{opcode} is not supported")

    def _shuffle(self, tokens: Tokens) -> Value:
        first = self._typed(tokens)
        tokens.expect(",")
        second = self._typed(tokens)
        tokens.expect(",")
        type = self._type(tokens)
        if tokens.accept("<"):
            words = tokens.listed(">", lambda: tokens.take() and tokens.take())
        else:
            words = [
                tokens.peek(3) if tokens.peek() == "splat" else tokens.peek().replace("zeroinitializer", "0")
            ] * type.lanes
        picks = tuple(int(word) if word.isdigit() else -1 for word in words)
        return self.build.op(Op.SHUFFLE, first, second, type=first.type.with_lanes(type.lanes), picks=picks)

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

    def _call(self, tokens: Tokens, flags: set[str]) -> list[Value]:
        result = self.data.shape(tokens)
        if not tokens.peek().startswith("@"):
            raise Unsupported("only direct calls with fixed arguments are supported")
        callee = unquote(tokens.take()[1:]).decode(errors="replace")
        if callee.startswith(HINTS):
            return []
        tokens.expect("(")
        start = tokens.position
        arguments = tokens.listed(")", lambda: self._typed(tokens))
        if self.data.is_cuda and callee.startswith(("llvm.nvvm.", "llvm.fmuladd.")):
            members = result.members if result.is_struct else [result] * (result.text != "void")
            return list(self.build.produce(Op.CALL, arguments, [m.of_value for m in members], {"callee": callee}))
        if self.data.is_cuda and callee.startswith(("llvm.memcpy.", "llvm.memmove.", "llvm.memset.")):
            op, stated = Op.FILL if "set" in callee else Op.COPY, re.findall(r"align (\d+)", tokens.since(start))
            align = min(map(int, stated)) if len(stated) == 1 + (op is Op.COPY) else 1
            manner = {"align": align, "volatile": arguments[3] != constant(I1, 0), "overlaps": "move" in callee}
            return list(self.build.produce(op, [*arguments[:2], self.build.convert(arguments[2], I64)], [], manner))
        plain = result.text != "void" and not re.match(r"llvm\.\w+\.with\.overflow", callee)
        return lower_call(self.build, callee, arguments, result.of_value if plain else None, flags)

    def _incoming(self, phi: Instruction, tokens: Tokens) -> None:
        while tokens.accept("["):
            start = tokens.position
            while tokens.peek(2) != "]" or tokens.peek() != ",":
                tokens.take()
            block = self.blocks.get(tokens.peek(1))
            if block and block not in phi.blocks:
                tokens.position = start
                self.build.before(block.terminator, block)  # a constant expression needs instructions
                phi.operands.append(self._value(tokens, phi.result.type))
                phi.blocks.append(block)
            tokens.position += 3
            tokens.accept(",")

    def _check_stored(self, type: Type) -> Type:
        if type.lanes and type.bits not in (8, 16, 32, 64):
            raise Unsupported(f"{type} is not supported in memory")
        if type.kind is Kind.POINTER and self.data.size(Shape("ptr")) != POINTER.size:
            raise Unsupported("pointers in memory must have 64 bits")
        return type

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
        if tokens.peek() in ("addrspacecast", "bitcast") and type == POINTER:
            tokens.position += 2
            pointer = self._typed(tokens)
            tokens.expect("to")
            self._type(tokens)
            tokens.expect(")")
            return pointer
        if tokens.accept("getelementptr"):
            while not tokens.accept("("):
                tokens.take()
            pointer = self._element_pointer(tokens)
            tokens.expect(")")
            return pointer
        return self.data.constant(tokens, type)


def _by_block(body: list[str], entry: str) -> dict[str, list[str]]:
    """An entry block without a label takes the first free number."""
    blocks: dict[str, list[str]] = {}
    label = entry
    for line in body:
        if named := re.match(rf"({NAME}):", line):
            label = f"%{named[1]}"
        elif line.strip() and not line.lstrip().startswith(("#dbg", ";")):
            blocks.setdefault(label, []).append(line)
    return blocks
