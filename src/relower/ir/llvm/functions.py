"""Turn one printed function into ours."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relower.errors import Reason, Refused
from relower.ir import limits, ops
from relower.ir.flow import reverse_postorder
from relower.ir.function import Block, Function, Instruction
from relower.ir.llvm.data import Data, Shape, starts_type, stated_alignment
from relower.ir.llvm.intrinsics import HINTS, lower_call
from relower.ir.llvm.operands import OperandReader
from relower.ir.llvm.tokens import NAME, Tokens, Unsupported, unquote
from relower.ir.ops import Condition, Op
from relower.ir.types import I1, I64, POINTER, Kind, Type
from relower.ir.values import Constant, Parameter, Value, constant

_BINARY = {op.value: op for op in ops.INTEGER_BINARY | ops.FLOAT_BINARY}
_CASTS = {op.value: op for op in ops.RESIZES | ops.FLOAT_CONVERSIONS} | {"fpext": Op.FCONVERT, "fptrunc": Op.FCONVERT}
_KEPT_FLAGS = ("nsw", "nuw", "disjoint", "nneg")  # promises that the analysis of addresses needs
_FENCE = {"callee": "fence", "ordering": "seq_cst"}
# As a number, such a pointer is not its generic address.
_WINDOWED = re.compile(r"(^define .*|ptrto\w+ \(?(<\d+ x )?ptr |inttoptr .* to (<\d+ x )?ptr )addrspace\((?![01]\))")


class FunctionReader(OperandReader):
    def __init__(self, data: Data, quote: Callable[[str], str]) -> None:
        super().__init__(data)
        self.quote = quote
        self.alignment = 0  # that the current line states
        self.blocks: dict[str, Block] = {}
        self.phis: list[tuple[list[Instruction], Shape, str, Tokens]] = []

    def read(self, header: str, body: list[str]) -> Function:
        with self._line(header) as tokens:
            function = self._header(tokens)
            function.launch = self.data.launch_bounds(header)
        limits.within(
            sum(line.startswith("  ") for line in body), limits.MOST_INSTRUCTIONS, function.name, "instructions"
        )
        lines = _by_block(body, f"%{sum(name[1:].isdigit() for name in self.values)}")
        entry = next(iter(lines))
        order = reverse_postorder(entry, lambda label: _targets(lines[label][-1]))
        self.blocks = {label: function.blocks[0] if label == entry else function.add_block(label) for label in order}
        for label, block in self.blocks.items():
            self.build.at_end(block)
            for line in lines[label]:
                with self._line(line) as tokens:
                    self._statement(line, tokens)
        for phis, shape, line, rest in self.phis:
            with self._line(line):
                self._incoming(phis, shape, rest)
        return function

    @contextmanager
    def _line(self, line: str) -> Iterator[Tokens]:
        self.build.line = self.quote(line)
        self.alignment = stated_alignment(line)
        try:
            if _WINDOWED.search(line):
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
        if "atomic" in flags and not self.data.is_cuda:
            raise Unsupported("atomic operations are not supported")
        if opcode == "phi":
            shape = self.data.shape(tokens)
            self.phis.append(([self.build.phi(type) for type in shape.leaves], shape, line, tokens))
            self.values[name] = [phi.result for phi in self.phis[-1][0]]
        elif opcode == "call":
            self.values[name] = self._call(tokens, flags)
        elif opcode in ("br", "ret", "unreachable"):
            self._terminator(opcode, tokens)
        elif opcode in ("load", "store"):
            self.values[name] = self._access(opcode, tokens, flags)
        elif opcode in ("atomicrmw", "cmpxchg", "fence") and self.data.is_cuda:
            self.values[name] = self._atomic(opcode, tokens, flags)
        elif opcode in ("select", "freeze", "insertvalue", "extractvalue"):
            self.values[name] = self._on_leaves(opcode, tokens)
        else:
            self.values[name] = [self._operation(opcode, tokens, flags)]

    def _manner(self, flags: set[str], offset: int = 0) -> dict[str, int]:
        """Of an access, where the machine cares."""
        manner = {"align": math.gcd(self.alignment, offset), "volatile": bool(flags & {"volatile", "atomic"})}
        return manner if self.data.is_cuda else {}

    def _access(self, opcode: str, tokens: Tokens, flags: set[str]) -> list[Value]:
        """An atomic one is volatile, and between fences unless it is relaxed."""
        build, shape = self.build, self.data.shape(tokens)
        stored = self._leaves(tokens, shape) if opcode == "store" else []
        tokens.expect(",")
        pointer, loaded = self._typed(tokens), list[Value]()
        ordering = tokens.attributes(until=lambda token: token in (",", "")).keys()
        if ordering & {"release", "seq_cst"}:
            build.produce(Op.CALL, [], [], _FENCE)
        for leaf, (type, offset) in enumerate(zip(shape.leaves, self.data.leaf_offsets(shape), strict=True)):
            self._check_stored(type)
            place, manner = build.offset(pointer, offset) if offset else pointer, self._manner(flags, offset)
            if stored:
                build.produce(Op.STORE, [place, stored[leaf]], [], manner)
            else:
                loaded += build.produce(Op.LOAD, [place], [type], manner)
        if ordering & {"acquire", "seq_cst"}:
            build.produce(Op.CALL, [], [], _FENCE)
        return loaded

    def _atomic(self, opcode: str, tokens: Tokens, flags: set[str]) -> list[Value]:
        operands = [] if opcode == "fence" else self._operands(tokens)
        words = tokens.attributes(until=lambda token: token in (",", ""))
        ordering = "+".join(word for word in words if word != "syncscope")
        results = [each.type for each in operands[1:2]] + [I1] * (opcode == "cmpxchg")
        attributes = {"callee": opcode, "operation": "".join(flags - {"volatile", "weak"}), "ordering": ordering}
        return list(self.build.produce(Op.CALL, operands, results, attributes))

    def _on_leaves(self, opcode: str, tokens: Tokens) -> list[Value]:
        shape = self.data.shape(tokens)
        leaves = self._leaves(tokens, shape)
        if opcode == "select":
            if_true, if_false = (self._typed_leaves(tokens) for _ in range(2) if tokens.accept(","))
            return [self.build.select(leaves[0], *choices) for choices in zip(if_true, if_false, strict=True)]
        if opcode == "insertvalue":
            tokens.expect(",")
            member = self._typed_leaves(tokens)
            leaves[self._member(tokens, shape)] = member
        return leaves[self._member(tokens, shape)] if opcode == "extractvalue" else leaves

    def _terminator(self, opcode: str, tokens: Tokens) -> None:
        if opcode == "ret":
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
            return build.bitcast(value, to) if opcode == "bitcast" else self._reinterpret(value, to)
        match opcode:
            case "getelementptr":
                return self._element_pointer(tokens)
            case "alloca":
                size = self.data.size(self.data.shape(tokens))
                count = self._typed(tokens) if tokens.more_operands() else constant(I64, 1)
                if not isinstance(count, Constant) or not isinstance(count.bits, int):
                    raise Unsupported("local arrays need a constant size")
                return build.op(Op.ALLOCA, type=POINTER, size=size * count.bits, **self._manner(flags))
            case "fneg":
                return build.negate(self._typed(tokens))
            case "addrspacecast":
                return self._typed(tokens)
            case "extractelement":
                vector, lane = self._operands(tokens)
                return build.op(Op.EXTRACT, vector, lane, type=vector.type.element)
            case "insertelement":
                vector, scalar, lane = self._operands(tokens)
                return build.op(Op.INSERT, vector, scalar, lane, type=vector.type)
            case "shufflevector":
                return self._shuffle(tokens)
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

    def _call(self, tokens: Tokens, flags: set[str]) -> list[Value]:
        result = self.data.shape(tokens)
        if self.data.is_cuda and tokens.accept("asm"):
            tokens.attributes(until=lambda token: token.startswith('"'))
            text, _, constraints = (unquote(tokens.take()).decode(errors="replace") for _ in range(3))
            return self._for_back_end(tokens, result, callee="asm", assembly=text, constraints=constraints)
        if not tokens.peek().startswith("@"):
            raise Unsupported("only direct calls with fixed arguments are supported")
        callee = unquote(tokens.take()[1:]).decode(errors="replace")
        if callee.startswith(HINTS):
            return []
        if self.data.is_cuda and callee.startswith(("llvm.nvvm.", "llvm.fmuladd.", "llvm.bitreverse.i32")):
            return self._for_back_end(tokens, result, callee=callee)
        start, arguments = tokens.position, self._arguments(tokens)
        if self.data.is_cuda and callee.startswith(("llvm.memcpy.", "llvm.memmove.", "llvm.memset.")):
            op, stated = Op.FILL if "set" in callee else Op.COPY, re.findall(r"align (\d+)", tokens.since(start))
            align = min(map(int, stated)) if len(stated) == 1 + (op is Op.COPY) else 1
            manner = {"align": align, "volatile": arguments[3] != constant(I1, 0), "overlaps": "move" in callee}
            return list(self.build.produce(op, [*arguments[:2], self.build.convert(arguments[2], I64)], [], manner))
        plain = result.text != "void" and not re.match(r"llvm\.\w+\.with\.overflow", callee)
        return lower_call(self.build, callee, arguments, result.of_value if plain else None, flags)

    def _arguments(self, tokens: Tokens) -> list[Value]:
        tokens.expect("(")
        return tokens.listed(")", lambda: self._typed(tokens))

    def _for_back_end(self, tokens: Tokens, result: Shape, **attributes: str) -> list[Value]:
        types = [] if result.text == "void" else result.leaves
        return list(self.build.produce(Op.CALL, self._arguments(tokens), types, attributes))

    def _incoming(self, phis: list[Instruction], shape: Shape, tokens: Tokens) -> None:
        while phis and tokens.accept("["):
            start = tokens.position
            while tokens.peek(2) != "]" or tokens.peek() != ",":
                tokens.take()
            block = self.blocks.get(tokens.peek(1))
            if block and block not in phis[0].blocks:
                tokens.position = start
                self.build.before(block.terminator, block)  # a constant expression needs instructions
                for phi, value in zip(phis, self._leaves(tokens, shape), strict=True):
                    phi.operands.append(value)
                    phi.blocks.append(block)
            tokens.position += 3
            tokens.accept(",")

    def _check_stored(self, type: Type) -> None:
        if type.lanes and type.bits not in (8, 16, 32, 64):
            raise Unsupported(f"{type} is not supported in memory")
        if type.kind is Kind.POINTER and self.data.size(Shape("ptr")) != POINTER.size:
            raise Unsupported("pointers in memory must have 64 bits")


def _targets(terminator: str) -> list[str]:
    return [label for label in re.findall(rf'"[^"]*"|label (%{NAME})', terminator) if label]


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
