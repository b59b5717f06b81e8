"""Where a kernel's parameters and variables lie, and the number that stands for the address of each."""

from dataclasses import dataclass, field

from relower.arch import Target
from relower.backends.nvidia.natives import BANK_REACH, native, read_bank
from relower.containers.cubin.fresh import NewData
from relower.errors import Reason, Refused
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.types import I32, I64, POINTER
from relower.ir.values import Parameter, Space, Value, Variable, constant

_WIDEST_ACCESS = 16
_MOST_PARAMETERS, _MOST_SHARED, _MOST_CONSTANT, _MOST_LOCAL = 32764, 48 << 10, 64 << 10, 512 << 10  # bytes
ADDRESS_BANK, _MOST_ADDRESSES = 4, BANK_REACH


def round_up(number: int, unit: int) -> int:
    return number + -number % unit


@dataclass
class Module:
    """The variables that all kernels of a cubin share."""

    data: NewData = field(default_factory=NewData)
    offsets: dict[Variable, int] = field(default_factory=dict)
    driver_functions: dict[str, int] = field(default_factory=dict)

    def place_driver_function(self, name: str) -> int:
        """The offset of its address."""
        if name not in self.driver_functions:
            self.driver_functions[name] = self.data.add_driver_function(name)
        return self.driver_functions[name]

    def place(self, variable: Variable) -> int:
        """Its offset among the constants, or that of its address."""
        if variable not in self.offsets:
            is_constant = variable.space is Space.CONSTANT
            shape = (variable.name, variable.size, variable.alignment, variable.data)
            offset = self.data.add(*shape, is_constant=is_constant, is_exported=variable.is_exported)
            if offset + variable.size > _MOST_CONSTANT if is_constant else offset >= _MOST_ADDRESSES:
                why = f"a module has at most {_MOST_CONSTANT:,} constant bytes and {_MOST_ADDRESSES // 8:,} variables"
                raise Refused(Reason.UNSUPPORTED_IR, f"{why}: @{variable.name}")
            self.offsets[variable] = offset
        return self.offsets[variable]


class Storage:
    """Reads what it must at the start of the function."""

    def __init__(self, function: Function, machine: Target, module: Module) -> None:
        self.parameters: dict[Parameter, tuple[int, int]] = {}  # offset and size
        self.numbers: dict[Value, Value] = {}  # what stands for each parameter and variable
        self.shared_size: int | None = None
        self.shared_alignment, self.frame_size = _WIDEST_ACCESS, 0
        users = {v: each for each in function.instructions() for v in each.operands if isinstance(v, Variable)}
        build = Builder()
        build.before(function.blocks[0].instructions[0], function.blocks[0])
        self._lay_out_parameters(build, function, machine.bank0.parameters)
        self._lay_out_shared(
            {v: user for v, user in users.items() if v.space is Space.SHARED}, machine.limits.shared_base
        )
        for variable in users:
            if variable.space is Space.CONSTANT:
                self.numbers[variable] = constant(I32, module.place(variable))
            elif variable.space is Space.GLOBAL:
                self.numbers[variable] = read_bank(build, I64, module.place(variable), ADDRESS_BANK)

    def _lay_out_parameters(self, build: Builder, function: Function, base: int) -> None:
        end = 0
        for parameter in function.parameters:
            size = parameter.extent if parameter.copy_alignment else parameter.type.size
            start = round_up(end, parameter.copy_alignment or size)
            self.parameters[parameter], end = (start, size), start + size
            if end > _MOST_PARAMETERS or parameter.copy_alignment > _WIDEST_ACCESS:
                why = f"parameters have at most {_MOST_PARAMETERS:,} bytes and an alignment of {_WIDEST_ACCESS}"
                raise Refused(Reason.UNSUPPORTED_IR, f"{why}: {function.name}, %{parameter.name}")
            if parameter.copy_alignment:
                self.numbers[parameter] = constant(I32, base + start)
            else:
                word = read_bank(build, I64 if size == I64.size else I32, base + start, size=size)
                value = build.convert(word, parameter.type.as_integer())
                self.numbers[parameter] = value if parameter.type == POINTER else build.bitcast(value, parameter.type)

    def _lay_out_shared(self, users: dict[Variable, Instruction], base: int) -> None:
        self.shared_alignment = max([self.shared_alignment, *(variable.alignment for variable in users)])
        for variable in sorted(users, key=lambda each: not each.size):
            start = round_up(self.shared_size or 0, self.shared_alignment)
            self.numbers[variable], self.shared_size = constant(I32, base + start), start + variable.size
            if self.shared_size > _MOST_SHARED or variable.alignment > base:
                raise users[variable].refusal(f"shared variables have at most {_MOST_SHARED:,} bytes, aligned to 1,024")

    def allocate(self, build: Builder, alloca: Instruction) -> None:
        """Make it an address in the frame."""
        start = round_up(self.frame_size, _WIDEST_ACCESS)
        self.frame_size = start + alloca.attributes["size"]
        if self.frame_size > _MOST_LOCAL or alloca.attributes.get("align", 0) > _WIDEST_ACCESS:
            raise alloca.refusal(f"local variables have at most {_MOST_LOCAL:,} bytes, aligned to {_WIDEST_ACCESS}")
        frame = native(build, "MOV {0}, R1", I32)
        alloca.op, alloca.operands, alloca.attributes = Op.ADD, [frame, constant(I32, start)], {}
