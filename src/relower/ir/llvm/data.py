"""A module's types, constants and globals."""

import re
from contextlib import suppress
from dataclasses import dataclass

from llvmlite import binding

from relower.ir.limits import MOST_DATA_BYTES
from relower.ir.llvm.tokens import NAME, Tokens, Unsupported, unquote
from relower.ir.types import F16, F32, F64, POINTER, Kind, Type
from relower.ir.values import Constant, Space, Table, Variable, float_bits, float_of, from_bits

_SCALARS = {"half": F16, "float": F32, "double": F64, "ptr": POINTER}
_SPACES = {"3": Space.SHARED, "4": Space.CONSTANT}
_ELSEWHERE = {"external", "extern_weak", "appending"}
_MOST_MEMBERS, _MOST_LEAVES = 1024, 16384
ZEROS = ("zeroinitializer", "undef", "poison", "null", "false")  # any value will do for undef and poison
starts_type = re.compile(r"i\d+|void|half|bfloat|float|double|\w*fp(80|128)|ptr|metadata|token|[<\[{]|%.*").fullmatch


@dataclass(frozen=True)
class Shape:
    """An LLVM type. Only scalars and vectors have a `type` of ours."""

    text: str
    type: Type | None = None
    members: tuple["Shape", ...] = ()  # of a struct; or the one kind of element of an array or a vector
    is_struct: bool = False
    length: int = 0  # of an array

    @property
    def parts(self) -> tuple["Shape", ...]:
        if self.length > _MOST_MEMBERS:
            raise Unsupported(f"a value has at most {_MOST_MEMBERS:,} members")
        return self.members if self.is_struct else self.members * self.length

    @property
    def leaves(self) -> list[Type]:
        """A struct or an array is read as its scalars and vectors, in order."""
        if self.type is None and (self.is_struct or self.members):
            leaves: list[Type] = []
            for part in self.parts:
                leaves += part.leaves
                if len(leaves) > _MOST_LEAVES:
                    raise Unsupported(f"a value has at most {_MOST_LEAVES:,} scalars and vectors")
            return leaves
        return [self.of_value]

    @property
    def of_value(self) -> Type:
        if self.type is None:
            raise Unsupported(f"values of type {self.text} are not supported")
        return self.type


def stated_alignment(line: str) -> int:
    return int(found[1]) if (found := re.search(r", align (\d+)", line)) else 0


class Data:
    def __init__(self, module: str) -> None:
        self._structs = dict(re.findall(rf"^(%{NAME}) = type (.*)", module, re.MULTILINE))
        self._globals = dict(re.findall(rf"^(@{NAME}) = (.*)", module, re.MULTILINE))
        stated = re.search(r'^target datalayout = "(.*)"', module, re.MULTILINE)
        self._layout = binding.create_target_data(stated[1] if stated else "e-i64:64")
        self._context = binding.create_context()  # the layout knows a struct by its address, so none may be freed
        self.is_big_endian = bool(stated and stated[1].startswith("E"))
        self.is_cuda = bool(re.search(r'^target triple = "nvptx64', module, re.MULTILINE))
        self._groups = dict(re.findall(r"^attributes (#\d+) = (.*)", module, re.MULTILINE))
        self._layouts: dict[str, tuple[int, list[int]]] = {}
        self._variables: dict[str, Variable] = {}

    def shape(self, tokens: Tokens) -> Shape:
        start, token = tokens.position, tokens.take()
        if token in self._structs:
            body = self.shape(Tokens(self._structs[token]))
            return Shape(token, None, body.members, body.is_struct)
        if token == "{" or (token == "<" and tokens.accept("{")):
            members = tuple(tokens.listed("}", lambda: self.shape(tokens)))
            tokens.position += token == "<"
            return Shape(tokens.since(start), None, members, is_struct=True)
        if token in ("<", "["):
            if not (count := tokens.take()).isdigit():
                raise Unsupported("scalable vectors are not supported")
            tokens.expect("x")
            element = self.shape(tokens)
            tokens.take()
            vector = element.of_value.with_lanes(int(count)) if token == "<" else None
            return Shape(tokens.since(start), vector, (element,), length=int(count))
        if tokens.peek() == "addrspace":
            if not self.is_cuda:
                raise Unsupported("address spaces are not supported")
            tokens.position += 4  # every pointer is read as the generic address of what it points to
        return Shape(token, Type(Kind.INTEGER, int(token[1:])) if re.fullmatch(r"i\d+", token) else _SCALARS.get(token))

    def size(self, shape: Shape) -> int:
        return self._measure(shape)[0]

    def alignment(self, shape: Shape) -> int:
        return self.offset(self.shape(Tokens(f"{{ i8, {shape.text} }}")), 1)

    def offset(self, shape: Shape, index: int) -> int:
        return self._measure(shape)[1][index] if shape.is_struct else index * self.size(shape.members[0])

    def leaf_offsets(self, shape: Shape) -> list[int]:
        if shape.type:
            return [0]
        return [self.offset(shape, n) + at for n, part in enumerate(shape.parts) for at in self.leaf_offsets(part)]

    def _measure(self, shape: Shape) -> tuple[int, list[int]]:
        if shape.text not in self._layouts:
            structs = "".join(f"{name} = type {body}\n" for name, body in self._structs.items())
            probe = binding.parse_assembly(f"{structs}@probe = external global {shape.text}", self._context)
            type = probe.get_global_variable("probe").global_value_type
            offsets = [self._layout.get_element_offset(type, i) for i in range(len(shape.members) * shape.is_struct)]
            self._layouts[shape.text] = self._layout.get_abi_size(type), offsets
        return self._layouts[shape.text]

    def constant(self, tokens: Tokens, type: Type) -> Constant:
        token = tokens.take()
        if token in ZEROS or token == "true":
            return Constant(type, int(token == "true"))
        if token in ("<", "splat"):
            closing = ")" if tokens.accept("(") else ">"
            lanes = tokens.listed(closing, lambda: self.constant(tokens, self.shape(tokens).of_value).bits)
            return from_bits(type, tuple(bits for bits in lanes if isinstance(bits, int)))
        if not re.match(r"-?\d", token):
            raise Unsupported(f"the address or constant expression {token} is not supported here")
        if type.kind is not Kind.FLOAT:
            return Constant(type, int(token) & type.mask)
        if token.startswith("0xH"):
            return Constant(type, int(token[3:], 16))
        double = int(token, 16) if token.startswith("0x") else float_bits(float(token), 64)
        return Constant(type, double if type.bits == 64 else float_bits(float_of(double, 64), type.bits))

    def launch_bounds(self, header: str) -> dict[str, str]:
        groups = " ".join(self._groups.get(group, "") for group in re.findall(r"#\d+", header))
        return dict(re.findall(r'"nvvm\.(\w+)"="([^"]*)"', groups))

    def variable(self, name: str) -> Table | Variable:
        if not self.is_cuda and (table := self._table(name)):
            return table
        if name not in self._variables:
            self._variables[name] = self._variable(name)
        return self._variables[name]

    def exported_variables(self) -> list[Variable]:
        found = []
        for name in self._globals:
            with suppress(Unsupported):  # a kernel that uses it is refused there
                found.append(self.variable(name))
        return [each for each in found if isinstance(each, Variable) and each.is_exported]

    def _variable(self, name: str) -> Variable:
        tokens = Tokens(line := self._globals.get(name, "alias"))
        linkage = tokens.attributes(until=lambda token: token in ("constant", "global", "alias", "ifunc"))
        space, is_defined = _SPACES.get(linkage.get("addrspace", ""), Space.GLOBAL), not _ELSEWHERE & linkage.keys()
        may_be_elsewhere = space is Space.SHARED or (not self.is_cuda and "external" in linkage)
        if "thread_local" in linkage and not self.is_cuda:
            raise Unsupported(f"{name} is thread-local: pass it as an argument")
        if tokens.take() not in ("constant", "global") or not (is_defined or may_be_elsewhere):
            raise Unsupported(f"{name} is not a variable defined in this file")
        start, shape = tokens.position, self.shape(tokens)
        has_data, tokens.position = is_defined and space is not Space.SHARED and tokens.peek() not in ZEROS, start
        data = self._initialiser(tokens) if has_data else b""
        return Variable(
            name=unquote(name[1:]).decode(errors="replace"),
            space=space,
            size=self.size(shape) * is_defined,
            alignment=stated_alignment(line.rpartition('"')[2]) or self.alignment(shape),
            data=data if any(data) else b"",
            is_exported=space is not Space.SHARED and not {"internal", "private"} & linkage.keys(),
        )

    def _table(self, name: str) -> Table | None:
        tokens = Tokens(self._globals.get(name, "global"))
        linkage = tokens.attributes(until=lambda token: token in ("constant", "global", "alias", "ifunc"))
        if not tokens.accept("constant") or {"external", "externally_initialized"} & linkage.keys():
            return None
        return Table(self._initialiser(tokens))

    def _initialiser(self, tokens: Tokens) -> bytes:
        shape = self.shape(tokens)
        if self.size(shape) > MOST_DATA_BYTES:
            raise Unsupported(f"a constant has at most {MOST_DATA_BYTES:,} bytes")
        data = bytearray(self.size(shape))
        if shape.type:
            value = self.constant(tokens, shape.type)
            lanes = value.per_lane if isinstance(value.bits, tuple) or shape.type.lanes else (value.bits,)
            if shape.type.lanes and shape.type.bits % 8:
                raise Unsupported(f"a table of {shape.type} is not supported")
            data[: shape.type.size] = b"".join(bits.to_bytes(value.type.element_size, "little") for bits in lanes)
        elif (token := tokens.take()).startswith('c"'):
            data[:] = unquote(token[1:])
        elif token not in ZEROS:
            tokens.position += token == "<"
            for index, member in enumerate(
                tokens.listed("]" if token == "[" else "}", lambda: self._initialiser(tokens))
            ):
                data[self.offset(shape, index) : self.offset(shape, index) + len(member)] = member
            tokens.position += token == "<"
        return bytes(data)
