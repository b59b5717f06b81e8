"""Kernels as a C++ file for the OPINCAA library."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files

from relower.backends.connex.host_text import host_body
from relower.backends.connex.kernel import Argument, Kernel, Routine, Slot, Template
from relower.backends.connex.names import cxx_name, label
from relower.backends.connex.widths import Versions
from relower.connex.instructions import OPERANDS, REGISTER_OPERANDS, Opcode
from relower.connex.machine import Edition
from relower.ir.types import POINTER, Kind, Type, signed
from relower.ir.values import Variable

_STATEMENTS = {
    Opcode.NOP: "NOP",
    Opcode.ADD: "{d} = {a} + {b}",
    Opcode.SUB: "{d} = {a} - {b}",
    Opcode.ADDC: "{d} = ADDC({a}, {b})",
    Opcode.SUBC: "{d} = SUBC({a}, {b})",
    Opcode.EQ: "{d} = {a} == {b}",
    Opcode.LT: "{d} = {a} < {b}",
    Opcode.ULT: "{d} = ULT({a}, {b})",
    Opcode.NOT: "{d} = ~{a}",
    Opcode.OR: "{d} = {a} | {b}",
    Opcode.AND: "{d} = {a} & {b}",
    Opcode.XOR: "{d} = {a} ^ {b}",
    Opcode.SHL: "{d} = {a} << {b}",
    Opcode.SHR: "{d} = {a} >> {b}",
    Opcode.SHRA: "{d} = SHRA({a}, {b})",
    Opcode.ISHL: "{d} = {a} << {n}",
    Opcode.ISHR: "{d} = {a} >> {n}",
    Opcode.ISHRA: "{d} = ISHRA({a}, {n})",
    Opcode.POPCNT: "{d} = POPCNT({a})",
    Opcode.MULT: "{a} * {b}",
    Opcode.MULT_U: "MULT_U({a}, {b})",
    Opcode.MULTLO: "{d} = MULT_LOW()",
    Opcode.MULTHI: "{d} = MULT_HIGH()",
    Opcode.LDIX: "{d} = INDEX",
    Opcode.CELLSHL: "CELL_SHL({a}, {b})",
    Opcode.CELLSHR: "CELL_SHR({a}, {b})",
    Opcode.LDSH: "{d} = SHIFT_REG",
    Opcode.READ: "{d} = LS[{b}]",
    Opcode.WRITE: "LS[{b}] = {a}",
    Opcode.REDUCE: "REDUCE({a})",
    Opcode.REDUCE_U: "REDUCE_U({a})",
    Opcode.VLOAD: "{d} = {k}",
    Opcode.IREAD: "{d} = LS[{k}]",
    Opcode.IWRITE: "LS[{k}] = {a}",
    Opcode.SETLC: "REPEAT(({k}))",  # which assembles to both setlc
    Opcode.IJMPNZ: "END_REPEAT",  # which assembles to the jump and its nop
}
_BLOCKS = {
    Opcode.ENDWHERE: "EXECUTE_IN_ALL",
    Opcode.WHERECRY: "EXECUTE_WHERE_CRY",
    Opcode.WHEREEQ: "EXECUTE_WHERE_EQ",
    Opcode.WHERELT: "EXECUTE_WHERE_LT",
}


# Opcodes 108 and 100 are signed where the library knows their unsigned twins, and unsigned where it does not.
_NEEDS_SIGNS = """#if !defined(MULT_U) && !defined(REDUCE_U) && !defined(RELOWER_SIGNED_MACHINE)
#error "this OPINCAA has only unsigned products and sums: compile with relower's --machine 2018"
#endif
"""
_ON_EITHER_MACHINE = """#ifdef MULT_U
#define RELOWER_MULT(a, b) MULT_U(a, b)
#define RELOWER_REDUCE(a) REDUCE_U(a)
#else
#define RELOWER_MULT(a, b) a * b
#define RELOWER_REDUCE(a) REDUCE(a)
#endif
"""
_UNSIGNED_STATEMENTS = _STATEMENTS | {Opcode.MULT: "RELOWER_MULT({a}, {b})", Opcode.REDUCE: "RELOWER_REDUCE({a})"}


def opincaa_source(kernels: Sequence[Versions], exported: Iterable[Variable] = ()) -> str:
    """`exported` are defined too, even if no kernel uses them."""
    versions = [kernel for each in kernels for kernel in each.by_lanes.values()]
    lines = [
        "// Written by relower. Define `ConnexMachine *connexGlobal` and link with -lopincaa.",
        "// Errors are thrown as std::string. The kernels follow the run-time support.",
        "",
        files(__package__).joinpath("runtime.h").read_text("utf-8"),
    ]
    lines += [_NEEDS_SIGNS] * any(kernel.needs_signs for kernel in versions)
    lines += [_ON_EITHER_MACHINE] * any(kernel.edition is Edition.PUBLISHED for kernel in versions)
    used = (each.variable for kernel in versions for each in kernel.variables if each.variable)
    # A global of vectors that stand for the machine's needs the room of the widest.
    largest = {each.name: each for each in sorted((*exported, *used), key=lambda each: each.size)}
    lines += map(_variable, largest.values())
    for each in kernels:
        lines += _kernel(each)
    return "\n".join(lines)


def _variable_name(variable: Variable) -> str:
    return f"relower_global_{variable.name.encode().hex()}"


def _variable(variable: Variable) -> str:
    """A definition is weak, so that it yields to the program's own."""
    name, symbol = _variable_name(variable), label(variable.name)
    if not variable.size:
        return f"extern unsigned char {name}[]{symbol};"
    data = ", ".join(map(str, variable.data.rstrip(b"\0")))
    linkage = f"{symbol} __attribute__((weak))" if variable.is_exported else ""
    storage = f"alignas({variable.alignment}) {'' if variable.is_exported else 'static '}unsigned char"
    return f"{storage} {name}[{variable.size}]{linkage} = {{{data}}};"


def _kernel(versions: Versions) -> Iterator[str]:
    name, widths = cxx_name(versions.usual.name), dict[Kernel, list[int]]()
    for lanes, kernel in versions.by_lanes.items():
        widths.setdefault(kernel, []).append(lanes)
    if versions.usual.reports:
        yield f"std::vector<double> {name}_reductions;  // what llvm.connex.reduce has sent, in order\n"
    yield f"namespace {{\nnamespace relower {{\nnamespace for_{name} {{\n"
    for kernel, counts in widths.items():
        yield f"namespace from_{counts[0]}_lanes {{\n"
        yield from _version(kernel, name)
        yield f"}}  // namespace from_{counts[0]}_lanes\n"
    parameters = [f"p{number}" for number in range(len(versions.usual.host.parameters))]
    yield f"u64 run({', '.join(f'u64 {each}' for each in parameters)}) {{\n    switch (CONNEX_VECTOR_LENGTH) {{"
    for counts in widths.values():
        cases = " ".join(f"case {lanes}:" for lanes in counts)
        yield f"    {cases} return from_{counts[0]}_lanes::run({', '.join(parameters)});"
    known = ", ".join(map(str, versions.by_lanes))
    yield f'    }}\n    throw std::string("this kernel was compiled for {known} lanes");'
    yield f"}}\n\n}}  // namespace for_{name}\n}}  // namespace relower\n}}  // namespace\n"
    yield f'#pragma push_macro("{name}")\n#undef {name}'
    yield from _entry(_by_address(versions.usual) if versions.is_widened else versions.usual, name)
    yield f'#pragma pop_macro("{name}")\n'


def _version(kernel: Kernel, name: str) -> Iterator[str]:
    yield from _sender(kernel, name)
    yield "const Routine routines[] = {"
    yield from (f"    {_description(routine)}," for routine in kernel.routines)
    yield "};\n"
    used = {operand for instruction in kernel.host.instructions() for operand in instruction.operands}
    parameters = (f"u64 p{number}" if each in used else "u64" for number, each in enumerate(kernel.host.parameters))
    yield f"u64 run({', '.join(parameters)}) {{"
    yield f"    Runtime connex({kernel.rows}, routines, send);"
    variables = {each.variable: _variable_name(each.variable) for each in kernel.variables if each.variable}
    yield from host_body(kernel.host, f"::{name}_reductions", variables)
    yield "}\n"


def _by_address(kernel: Kernel) -> Kernel:
    """C++ has no type for a vector whose length only the machine knows. Such a result becomes a last parameter."""
    arguments = [
        Argument(each.name, POINTER, (each.type.element,), False) if each.type.lanes else each
        for each in kernel.arguments
    ]
    if kernel.returns and kernel.returns.lanes:
        result = Argument("result", POINTER, (kernel.returns.element,), True)
        return replace(kernel, arguments=(*arguments, result), returns=None)
    return replace(kernel, arguments=tuple(arguments))


def _sender(kernel: Kernel, name: str) -> Iterator[str]:
    statements = _UNSIGNED_STATEMENTS if kernel.edition is Edition.PUBLISHED else _STATEMENTS
    yield "void send(const std::vector<Step> &steps) {"
    yield f'    BEGIN_KERNEL("{name}_allowOverwrite");'
    yield "    for (const Step &step : steps) {"
    yield "        switch (step.routine) {"
    for number, routine in enumerate(kernel.routines):
        yield f"        case {number}: {{"
        yield from (f"            {line}" for line in _blocks(routine.code, statements))
        yield "            break;\n        }"
    yield "        }\n    }"
    yield f'    END_KERNEL("{name}_allowOverwrite");'
    yield f'    connexGlobal->executeKernel("{name}_allowOverwrite");\n}}\n'


def _blocks(code: Sequence[Template], statements: dict[Opcode, str]) -> Iterator[str]:
    for previous, (opcode, operands) in zip([None, *code], code, strict=False):
        if opcode in _BLOCKS:
            yield from [");"] * bool(previous)
            yield f"{_BLOCKS[opcode]}("
        elif not (
            previous and (previous.opcode, opcode) in ((Opcode.SETLC, Opcode.SETLC), (Opcode.IJMPNZ, Opcode.NOP))
        ):
            fields = {letter: _operand(letter, each) for letter, each in zip(OPERANDS[opcode], operands, strict=True)}
            yield f"    {statements[opcode].format(**fields)};"
    yield ");"


def _operand(letter: str, operand: int | Slot) -> str:
    if isinstance(operand, Slot):
        return f"step.slots[{operand.number}]"
    return f"R({operand})" if letter in REGISTER_OPERANDS else str(signed(operand, 16))


def _description(routine: Routine) -> str:
    accesses = (f"{{{a.pattern.title()}, {str(a.writes).lower()}, {a.size}, {a.lanes}}}" for a in routine.accesses)
    return f"{{{str(routine.repeats).lower()}, {routine.sums_per_pass}, {{{', '.join(accesses)}}}}}"


def _entry(kernel: Kernel, name: str) -> Iterator[str]:
    """The function with the kernel's own signature."""
    returns, arguments = kernel.returns, kernel.arguments
    vectors = dict.fromkeys(type for type in (returns, *(each.type for each in arguments)) if type and type.lanes)
    for type in vectors:
        padded = 1 << (type.size - 1).bit_length()
        yield f"typedef {_c_type(type.element)} {_c_type(type)} __attribute__((vector_size({padded})));"
    parameters = ", ".join(f"{_parameter_type(each)}arg{number}" for number, each in enumerate(arguments))
    signature = f'extern "C" {_c_type(returns) if returns else "void"} {name}({parameters})'
    if name != kernel.name:
        yield f"{signature}{label(kernel.name)};"
    values = [_as_bits(each.type, f"arg{number}") for number, each in enumerate(arguments)]
    yield f"{signature} {{"
    if returns and returns.lanes:
        yield f"    {_c_type(returns)} result = {{}};"
        yield f"    relower::for_{name}::run({', '.join([*values, _as_bits(returns, 'result')])});\n    return result;"
    else:
        call = f"relower::for_{name}::run({', '.join(values)})"
        yield f"    return relower::bits_as<{_c_type(returns)}>({call});" if returns else f"    {call};"
    yield "}"


def _as_bits(type: Type, name: str) -> str:
    return f"relower::address_of(&{name})" if type.lanes else f"relower::bits_as<relower::u64>({name})"


def _parameter_type(argument: Argument) -> str:
    if argument.type != POINTER:
        return f"{_c_type(argument.type)} "
    known = [type for type in argument.elements if type.bits in (8, 16, 32, 64) and type.kind is not Kind.POINTER]
    return f"{'' if argument.is_written else 'const '}{_c_type(known[0]) if known else 'void'} *"


def _c_type(type: Type) -> str:
    if type.lanes:
        return f"relower_{type.element}x{type.lanes}"
    if type.kind is Kind.FLOAT:
        return {16: "RELOWER_HALF", 32: "float", 64: "double"}[type.bits]
    return "void *" if type.kind is Kind.POINTER else "bool" if type.bits == 1 else f"int{type.bits}_t"
