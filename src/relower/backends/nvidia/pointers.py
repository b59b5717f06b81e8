"""Lay out parameters and variables, find which memory each pointer reaches, and make it an integer."""

from dataclasses import dataclass, field

from relower.backends.nvidia.natives import BANKS, WINDOWED, Access, Place, native, read_bank
from relower.containers.cubin import parameter_base
from relower.ir.builder import Builder
from relower.ir.function import Block, Function, Instruction, Result, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32, I64, POINTER, Type
from relower.ir.values import Constant, Parameter, Shared, Table, Value, constant
from relower.sass import bank0
from relower.sass.targets import Machine

_DERIVING = (Op.PTR_ADD, Op.PHI, Op.SELECT, Op.MOVE)
_WIDEST_ACCESS = 16
# In bytes. A constant's offset has 16 bits and a sign.
_MOST_PARAMETERS, _MOST_SHARED, _MOST_TABLES, _MOST_LOCAL = 4096, 48 << 10, 32 << 10, 512 << 10


@dataclass
class Storage:
    parameters: dict[Parameter, tuple[int, int]] = field(default_factory=dict)  # offset and size
    shared_size: int | None = None
    shared_alignment: int = _WIDEST_ACCESS
    frame_size: int = 0
    tables: bytes = b""


def round_up(number: int, unit: int) -> int:
    return number + -number % unit


def is_atomic(instruction: Instruction) -> bool:
    return "ordering" in instruction.attributes and bool(instruction.operands)


def copy_changing_structures(function: Function) -> None:
    """A structure stays among the constant parameters if it is only read."""
    roots, build = _find_roots(function), Builder()
    for parameter in function.parameters:
        if parameter.copy_alignment and any(
            parameter in roots.get(operand, {operand})
            and (each.op, at) not in ((Op.LOAD, 0), (Op.PTR_ADD, 0), (Op.COPY, 1))
            for each in function.instructions()
            for at, operand in enumerate(each.operands)
        ):
            manner = {"align": parameter.copy_alignment}
            build.before(function.blocks[0].instructions[0], function.blocks[0])
            copy = build.op(Op.ALLOCA, type=POINTER, size=parameter.extent, **manner)
            function.substitute({parameter: copy})
            build.produce(Op.COPY, [copy, parameter, constant(I64, parameter.extent)], [], manner | {"overlaps": False})


def lower_pointers(function: Function, machine: Machine) -> Storage:
    lowering = _Lowering(function, machine)
    for block in function.blocks:
        for instruction in list(block.instructions):
            lowering.lower(instruction, block)
    return lowering.storage


def _find_roots(function: Function) -> dict[Value, set[Value]]:
    """For each derived pointer, those that it may be derived from."""
    derived = [each for each in function.instructions() if each.op in _DERIVING and each.types == (POINTER,)]
    roots: dict[Value, set[Value]] = {each.result: set() for each in derived}
    changed = True
    while changed:
        changed = False
        for each in derived:
            found = set[Value]().union(*(roots.get(v, {v}) for v in each.operands if v.type == POINTER))
            changed |= found != roots[each.result]
            roots[each.result] = found
    return roots


def _place_of(root: Value) -> Place:
    match root:
        case Parameter():
            return Place.PARAMETERS if root.copy_alignment else Place.GLOBAL
        case Constant():
            return Place.GLOBAL
        case Shared():
            return Place.SHARED
        case Table():
            return Place.TABLES
    return Place.LOCAL if defined_by(root, Op.ALLOCA) else Place.GENERIC


def _integer_type(place: Place) -> Type:
    return I32 if place in WINDOWED else I64


class _Lowering:
    def __init__(self, function: Function, machine: Machine) -> None:
        self.machine, self.storage, self.build = machine, Storage(), Builder()
        self.roots = _find_roots(function)
        values = {v: each for each in function.instructions() for v in (*each.operands, *each.results)}
        self.places = {value: self._place(value) for value in values if value.type == POINTER}
        self.numbers: dict[Value, Value] = {}  # what stands for each parameter and variable
        self.build.before(function.blocks[0].instructions[0], function.blocks[0])
        self._lay_out_parameters(function)
        self._lay_out_shared({value: user for value, user in values.items() if isinstance(value, Shared)})
        self._lay_out_tables({value: user for value, user in values.items() if isinstance(value, Table)})
        for value, place in self.places.items():
            if isinstance(value, Result):
                value.type = _integer_type(place)

    def _place(self, pointer: Value) -> Place:
        places = set(map(_place_of, self.roots.get(pointer, {pointer})))
        return places.pop() if len(places) == 1 else Place.GENERIC

    def _lay_out_parameters(self, function: Function) -> None:
        base, end = parameter_base(self.machine.sm), 0
        for parameter in function.parameters:
            size = parameter.extent if parameter.copy_alignment else parameter.type.size
            start = round_up(end, parameter.copy_alignment or size)
            self.storage.parameters[parameter], end = (start, size), start + size
            if end > _MOST_PARAMETERS or parameter.copy_alignment > _WIDEST_ACCESS:
                why = f"parameters have at most {_MOST_PARAMETERS:,} bytes and an alignment of {_WIDEST_ACCESS}"
                raise Instruction(Op.LOAD, line=f"{function.name}, %{parameter.name}").refusal(why)
            if parameter.copy_alignment:
                self.numbers[parameter] = constant(I32, base + start)
            else:
                word = read_bank(self.build, I64 if size == I64.size else I32, base + start, size=size)
                value = self.build.convert(word, parameter.type.as_integer())
                self.numbers[parameter] = (
                    value if parameter.type == POINTER else self.build.bitcast(value, parameter.type)
                )

    def _lay_out_shared(self, users: dict[Shared, Instruction]) -> None:
        storage, end = self.storage, 0
        storage.shared_alignment = max([storage.shared_alignment, *(variable.alignment for variable in users)])
        for variable in sorted(users, key=lambda each: not each.size):
            start = round_up(end, storage.shared_alignment)
            self.numbers[variable], end = constant(I32, self.machine.shared_base + start), start + variable.size
            storage.shared_size = end
            if end > _MOST_SHARED or variable.alignment > self.machine.shared_base:
                raise users[variable].refusal(f"shared variables have at most {_MOST_SHARED:,} bytes, aligned to 1,024")

    def _lay_out_tables(self, users: dict[Table, Instruction]) -> None:
        for table, user in users.items():
            self.numbers[table] = constant(I32, len(self.storage.tables))
            self.storage.tables += table.data + bytes(-len(table.data) % _WIDEST_ACCESS)
            if len(self.storage.tables) > _MOST_TABLES:
                raise user.refusal(f"constant tables have at most {_MOST_TABLES:,} bytes")

    def lower(self, instruction: Instruction, block: Block) -> None:
        build, op, operands = self.build, instruction.op, instruction.operands
        build.line = instruction.line
        build.before(instruction, block)
        wanted = [Place.GENERIC] * len(operands)
        if op is Op.ALLOCA:
            self._allocate(instruction)
            return
        if op in _DERIVING and instruction.result in self.places:
            wanted = [self.places[instruction.result]] * len(operands)
        elif op is Op.ICMP and operands[0] in self.places and self.places[operands[0]] is self.places[operands[1]]:
            wanted = [self.places[operands[0]]] * 2
        elif (op in (Op.LOAD, Op.STORE) or is_atomic(instruction)) and operands[0] in self.places:
            wanted[0] = self.places[operands[0]]
            instruction.attributes["access"] = self._access(instruction)
        for at, place in enumerate(wanted):
            if op is Op.PHI:
                build.before(instruction.blocks[at].terminator, instruction.blocks[at])
            operands[at] = self._as_integer(operands[at], place, instruction)
        if op is Op.PTR_ADD:
            instruction.op, operands[1] = Op.ADD, build.convert(operands[1], operands[0].type)
        elif op is Op.BITCAST and operands[0].type == instruction.result.type:
            instruction.op = Op.MOVE

    def _allocate(self, alloca: Instruction) -> None:
        start = round_up(self.storage.frame_size, _WIDEST_ACCESS)
        self.storage.frame_size = start + alloca.attributes["size"]
        if self.storage.frame_size > _MOST_LOCAL or alloca.attributes.get("align", 0) > _WIDEST_ACCESS:
            raise alloca.refusal(f"local variables have at most {_MOST_LOCAL:,} bytes, aligned to {_WIDEST_ACCESS}")
        frame = native(self.build, "MOV {0}, R1", I32)
        alloca.op, alloca.operands, alloca.attributes = Op.ADD, [frame, constant(I32, start)], {}

    def _access(self, instruction: Instruction) -> Access:
        pointer, writes = instruction.operands[0], instruction.op is not Op.LOAD
        if writes and self.places[pointer] in BANKS:
            raise instruction.refusal("constant memory cannot be written")
        root, *others = self.roots.get(pointer, {pointer})
        is_ordered = is_atomic(instruction) or bool(instruction.attributes.get("volatile"))
        only = root if isinstance(root, Parameter) and not others else None
        return Access(self.places[pointer], only, writes, is_ordered)

    def _as_integer(self, value: Value, wanted: Place, user: Instruction) -> Value:
        build, place = self.build, self.places.get(value)
        number = Constant(I64, value.bits) if place and isinstance(value, Constant) else self.numbers.get(value, value)
        if place is wanted or place not in WINDOWED:
            return number
        if place is Place.SHARED:
            block = Term(build, native(build, "S2R {0}, SR_CgaCtaId", I32))
            return build.merge(((block << 24) + Term(build, number)).value, native(build, "S2R {0}, SR_SWINHI", I32))
        if place is Place.LOCAL:
            window = read_bank(build, I64, bank0.LOCAL_WINDOW.on(self.machine.family))
            return build.op(Op.ADD, window, build.convert(number, I64))
        raise user.refusal("the address of a constant table can only be read through")
