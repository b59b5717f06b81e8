"""Calls of the driver's own functions, by the convention that ptxas's code shows."""

from itertools import count

from relower.backends.nvidia.natives import effect
from relower.backends.nvidia.storage import ADDRESS_BANK, Module
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.types import I32, I64
from relower.ir.values import Value

# The bytes of each one's result, and of its arguments
DRIVER_FUNCTIONS = {"vprintf": (4, 8, 8), "__assertfail": (0, 8, 8, 4, 8, 8), "malloc": (8, 8), "free": (0, 8)}
FIRST_KEPT_BARRIER = 6  # ptxas holds no lower convergence barrier across a call
_FIRST_ARGUMENT, _CALLEE, _RETURN_ADDRESS = 4, 14, 20
_OVERWRITTEN = frozenset({0, *range(3, 16), _RETURN_ADDRESS, _RETURN_ADDRESS + 1})


def call_driver(build: Builder, call: Instruction, module: Module) -> list[Value]:
    name = call.attributes["callee"]
    if (sum(type.size for type in call.types), *(each.type.size for each in call.operands)) != DRIVER_FUNCTIONS[name]:
        raise call.refusal(f"the driver's {name} has other types")
    results = [I32] * (DRIVER_FUNCTIONS[name][0] // I32.size)
    words: dict[int, Value] = {}
    for each in call.operands:
        value, free = build.bitcast(each, each.type.as_integer()), max(words, default=_FIRST_ARGUMENT - 1) + 1
        words |= zip(count(free + free % 2), build.split(value)) if value.type == I64 else {free: value}
    lines = [f"MOV R{register}, {{{field}:v}}" for field, register in enumerate(words, len(results))]
    lines += [
        f"LDC.64 R{_CALLEE}, c[{ADDRESS_BANK:#x}][{module.place_driver_function(name):#x}]",
        f"LEPC R{_RETURN_ADDRESS}, #+2",
        f"CALL.ABS.NOINC R{_CALLEE}",
        *(f"MOV {{{at}}}, R{_FIRST_ARGUMENT + at}" for at in range(len(results))),
    ]
    attributes = {"driver_function": name, "overwrites": _OVERWRITTEN, "avoids": frozenset(words)}
    given = effect(build, "; ".join(lines), results, *words.values(), **attributes)
    if name == "__assertfail":
        effect(build, "BPT.TRAP 0x1", ends=True, traps=True)
    return [build.bitcast(build.merge(*given) if given[1:] else given[0], type) for type in call.types]
