"""Functions as text, for people and for tests."""

from relower.ir.function import Block, Function, Instruction
from relower.ir.types import Kind, signed
from relower.ir.values import Constant, Register, Symbol, Table, Value, Variable


def show(function: Function) -> str:
    results = [result for instruction in function.instructions() for result in instruction.results]
    names = {value: f"%{number}" for number, value in enumerate([*function.parameters, *results])}
    labels = {block: f"b{number}" for number, block in enumerate(function.blocks)}
    parameters = ", ".join(f"{names[parameter]}: {parameter.type}" for parameter in function.parameters)
    lines = [f"function {function.name}({parameters})" + (f" -> {function.returns}" if function.returns else "")]
    for block in function.blocks:
        lines.append(f"{labels[block]}:")
        lines += [f"  {_instruction(instruction, names, labels)}" for instruction in block.instructions]
    return "\n".join(lines) + "\n"


def _instruction(instruction: Instruction, names: dict[Value, str], labels: dict[Block, str]) -> str:
    parts = [_value(operand, names) for operand in instruction.operands]
    parts += [labels.get(block, "?") for block in instruction.blocks]
    parts += [f"{key}={value}" for key, value in instruction.attributes.items()]
    text = f"{instruction.op} {', '.join(parts)}".rstrip()
    if instruction.guard:
        text += f" {'if' if instruction.sense else 'unless'} {_value(instruction.guard, names)}"
    results = ", ".join(f"{names[result]}: {result.type}" for result in instruction.results)
    return f"{results} = {text}" if results else text


def _value(value: Value, names: dict[Value, str]) -> str:
    match value:
        case Constant(bits=int(bits)):
            return _number(bits, value)
        case Constant():
            return f"<{', '.join(_number(bits, value) for bits in value.per_lane)}>"
        case Symbol():
            return f"{value.space}[{value.name or value.bank}][{value.offset}]"
        case Register():
            return f"r{value.number}:{value.type}"
        case Variable():
            return f"@{value.name}"
        case Table():
            return f"table[{len(value.data)}]"
    return names.get(value, "%?")


def _number(bits: int, of: Constant) -> str:
    if of.type.kind is Kind.FLOAT:
        return f"{bits:#x}"
    return str(signed(bits, of.type.bits) if of.type.bits > 1 else bits)
