"""The host's program as C++. Every value is a u64 that holds its bits, with zeros above them."""

from collections.abc import Iterator, Mapping

from relower.backends.connex.kernel import Service
from relower.ir.function import Block, Function, Instruction
from relower.ir.ops import Condition, Op
from relower.ir.types import Kind
from relower.ir.values import Constant, Table, Value, Variable

# a, b, c: the operands; sa, sb: as signed; fa, fb: as doubles; n: the first one's bits; round: to the result's type.
_EXPRESSIONS = {
    Op.ADD: "{a} + {b}",
    Op.PTR_ADD: "{a} + {b}",
    Op.SUB: "{a} - {b}",
    Op.MUL: "{a} * {b}",
    Op.UMUL_WIDE: "{a} * {b}; high_product({a}, {b}, {n})",
    Op.SMUL_WIDE: "{a} * {b}; high_product({a}, {b}, {n}) - ({sa} < 0 ? {b} : 0) - ({sb} < 0 ? {a} : 0)",
    Op.UDIV: "{a} / {b}",
    Op.UREM: "{a} % {b}",
    Op.SDIV: "{sa} / {sb}",
    Op.SREM: "{sa} % {sb}",
    Op.AND: "{a} & {b}",
    Op.OR: "{a} | {b}",
    Op.XOR: "{a} ^ {b}",
    Op.SHL: "{b} < {n} ? {a} << {b} : 0",
    Op.LSHR: "{b} < {n} ? {a} >> {b} : 0",
    Op.ASHR: "{sa} >> std::min<u64>({b}, 63)",
    Op.SMIN: "std::min({sa}, {sb})",
    Op.SMAX: "std::max({sa}, {sb})",
    Op.UMIN: "std::min<u64>({a}, {b})",
    Op.UMAX: "std::max<u64>({a}, {b})",
    Op.ABS: "{sa} < 0 ? 0 - {a} : {a}",
    Op.CTPOP: "__builtin_popcountll({a})",
    Op.CTLZ: "{a} ? __builtin_clzll({a}) - 64 + {n} : {n}",
    Op.CTTZ: "{a} ? __builtin_ctzll({a}) : {n}",
    Op.FADD: "{round}({fa} + {fb})",
    Op.FSUB: "{round}({fa} - {fb})",
    Op.FMUL: "{round}({fa} * {fb})",
    Op.FDIV: "{round}({fa} / {fb})",
    Op.FMIN: "{fb} < {fa} || {fa} != {fa} ? {b} : {a}",
    Op.FMAX: "{fb} > {fa} || {fa} != {fa} ? {b} : {a}",
    Op.FNEG: "{a} ^ u64(1) << ({n} - 1)",
    Op.FABS: "{a} & ~(u64(1) << ({n} - 1))",
    Op.FSQRT: "{round}(__builtin_sqrt({fa}))",
    Op.TRUNC: "{a}",
    Op.ZEXT: "{a}",
    Op.SEXT: "{sa}",
    Op.BITCAST: "{a}",
    Op.FCONVERT: "{round}({fa})",
    Op.SITOFP: "{round}({sa})",
    Op.UITOFP: "{round}({a})",
    Op.FPTOSI: "i64({fa})",
    Op.FPTOUI: "u64({fa})",
    Op.SELECT: "{a} ? {b} : {c}",
    Op.SPLIT: "{a}; {a} >> {n} / 2",
    Op.MERGE: "{a} | {b} << {n}",
    Op.LOAD: "connex.load({a}, {size})",
    Op.STORE: "connex.store({a}, {b}, {size})",
    Op.FILL: "connex.fill({a}, {b}, {c})",
    Op.COPY: "connex.copy({a}, {b}, {c})",
}
_OTHERS = {Op.ICMP, Op.FCMP, Op.ALLOCA, Op.PHI, Op.CALL, Op.JUMP, Op.BRANCH, Op.RETURN, Op.UNREACHABLE}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def check_host_operations(host: Function) -> None:
    for instruction in host.instructions():
        for value in (*instruction.operands, *instruction.results):
            if value.type.bits > 64 or value.type.kind is Kind.FLAGS:
                raise instruction.refusal(f"a scalar {value.type} is not supported")
        if instruction.op not in _EXPRESSIONS and instruction.op not in _OTHERS:
            raise instruction.refusal(f"a scalar {instruction.op} is not supported")


def host_body(host: Function, reports: str, variables: Mapping[Variable, str]) -> list[str]:
    """The statements of a function whose parameters are p0, p1... and that has a `Runtime connex`."""
    return list(_Writer(host, reports, variables).lines())


class _Writer:
    def __init__(self, host: Function, reports: str, variables: Mapping[Variable, str]) -> None:
        self.host, self.reports = host, reports
        self.labels = {block: f"b{number}" for number, block in enumerate(host.blocks)}
        self.variables = [result for each in host.instructions() for result in each.results]
        self.tables = list(
            dict.fromkeys(v for each in host.instructions() for v in each.operands if isinstance(v, Table))
        )
        self.names: dict[Value, str] = {value: f"v{number}" for number, value in enumerate(self.variables)}
        self.names |= {parameter: f"p{number}" for number, parameter in enumerate(host.parameters)}
        self.names |= {table: f"address_of(table{number})" for number, table in enumerate(self.tables)}
        self.names |= {variable: f"address_of({name})" for variable, name in variables.items()}

    def lines(self) -> Iterator[str]:
        for number, table in enumerate(self.tables):
            yield f"    static const unsigned char table{number}[] = {{{', '.join(map(str, table.data or b'0'))}}};"
        for each in self.host.instructions():
            if each.op is Op.ALLOCA:
                yield f"    std::vector<char> {self.names[each.result]}_bytes({each.attributes['size']});"
        for start in range(0, len(self.variables), 12):
            yield f"    u64 {', '.join(f'{self.names[value]} = 0' for value in self.variables[start : start + 12])};"
        for block in self.host.blocks:
            if block is not self.host.blocks[0]:
                yield f"{self.labels[block]}:"
            for instruction in block.instructions[len(block.phis) :]:
                yield f"    {self._statement(instruction, block)}"

    def _name(self, value: Value) -> str:
        return f"u64({value.bits}u)" if isinstance(value, Constant) else self.names[value]

    def _statement(self, instruction: Instruction, block: Block) -> str:
        operands = [self._name(value) for value in instruction.operands]
        match instruction.op:
            case Op.JUMP:
                return self._edge(block, instruction.blocks[0])
            case Op.BRANCH:
                taken, other = (self._edge(block, target) for target in instruction.blocks)
                return f"if ({operands[0]}) {{ {taken} }} else {{ {other} }}"
            case Op.RETURN:
                return f"connex.settle(); return {operands[0] if operands else 0};"
            case Op.UNREACHABLE:
                return 'throw std::string("the kernel got to a place that it declares unreachable");'
        expressions = self._expression(instruction, operands).split("; ")
        if not instruction.results:
            return f"{expressions[0]};"
        return " ".join(
            f"{self.names[result]} = "
            + (f"{text};" if result.type.bits == 64 else f"({text}) & {result.type.mask:#x};")
            for result, text in zip(instruction.results, expressions, strict=True)
        )

    def _edge(self, source: Block, target: Block) -> str:
        """Phis take their values all at once."""
        moves = [(self.names[phi.result], self._name(phi.operands[phi.blocks.index(source)])) for phi in target.phis]
        if len(moves) < 2:
            return "".join(f"{name} = {value}; " for name, value in moves) + f"goto {self.labels[target]};"
        held = ", ".join(value for _, value in moves)
        assignments = " ".join(f"{name} = next[{index}];" for index, (name, _) in enumerate(moves))
        return f"{{ u64 next[] = {{{held}}}; {assignments} }} goto {self.labels[target]};"

    def _expression(self, instruction: Instruction, operands: list[str]) -> str:
        op = instruction.op
        if op is Op.ALLOCA:
            return f"address_of({self.names[instruction.result]}_bytes.data())"
        if op is Op.CALL and not isinstance(instruction.attributes["callee"], Service):
            return _library_call(instruction, operands)
        if op is Op.CALL:
            return self._call(instruction.attributes["callee"], operands)
        bits, last = instruction.operands[0].type.bits, (instruction.results or instruction.operands)[-1].type
        fields = {"n": bits, "round": f"to_f{last.bits}", "size": last.element_size}
        for letter, text in zip("abc", operands, strict=False):
            fields |= {letter: text, f"s{letter}": f"extend({text}, {bits})", f"f{letter}": f"from_f{bits}({text})"}
        compares = op in (Op.ICMP, Op.FCMP)
        return (_comparison(op, instruction.attributes["condition"]) if compares else _EXPRESSIONS[op]).format(**fields)

    def _call(self, service: Service, operands: list[str]) -> str:
        if service is Service.LAUNCH:
            return f"connex.launch({operands[0]}, {operands[1]}, {{{', '.join(operands[2:])}}})"
        if service is Service.REPORT:
            return f"{self.reports}.push_back(from_f64({operands[0]}))"
        return f"connex.{service}({', '.join(operands)})"


def _library_call(call: Instruction, operands: list[str]) -> str:
    name = call.attributes["callee"]
    if not call.results:
        return f"(connex.settle(), std::{name}({', '.join(f'int({each})' for each in operands)}))"
    bits = call.result.type.bits
    return f"to_f{bits}(__builtin_{name}({', '.join(f'from_f{bits}({each})' for each in operands)}))"


def _comparison(op: Op, condition: Condition) -> str:
    unordered = "__builtin_isunordered({fa}, {fb})"
    if condition in (Condition.ORD, Condition.UNO):
        return f"!{unordered}" if condition is Condition.ORD else unordered
    relation = _RELATIONS[condition.relation]
    if op is Op.ICMP:
        return f"{{sa}} {relation} {{sb}}" if condition.is_signed else f"{{a}} {relation} {{b}}"
    return (f"{unordered} || " if condition[0] == "u" else f"!{unordered} && ") + f"{{fa}} {relation} {{fb}}"
