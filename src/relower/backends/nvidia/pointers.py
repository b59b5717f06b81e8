"""Find which memory each pointer reaches, and make it an integer."""

from relower.arch import Target
from relower.backends.nvidia.natives import BANKS, WINDOWED, Access, Place, native, read_bank
from relower.backends.nvidia.storage import Module, Storage
from relower.ir.builder import Builder
from relower.ir.function import Block, Function, Instruction, Result, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32, I64, POINTER, Type
from relower.ir.values import Constant, Parameter, Value, Variable, constant

_DERIVING = (Op.PTR_ADD, Op.PHI, Op.SELECT, Op.MOVE)
# Where bank 0 holds the generic address of each


def is_atomic(instruction: Instruction) -> bool:
    return "ordering" in instruction.attributes and bool(instruction.operands)


def copy_changing_structures(function: Function) -> None:
    """A structure stays among the constant parameters if it is only read."""
    roots, build = _find_roots(function), Builder()
    for parameter in function.parameters:
        if parameter.copy_alignment and any(
            parameter in roots.get(operand, {operand})
            and ((each.op, at) not in ((Op.LOAD, 0), (Op.PTR_ADD, 0), (Op.COPY, 1)) or each.attributes.get("overlaps"))
            for each in function.instructions()
            for at, operand in enumerate(each.operands)
        ):
            manner = {"align": parameter.copy_alignment}
            build.before(function.blocks[0].instructions[0], function.blocks[0])
            copy = build.op(Op.ALLOCA, type=POINTER, size=parameter.extent, **manner)
            function.substitute({parameter: copy})
            build.produce(Op.COPY, [copy, parameter, constant(I64, parameter.extent)], [], manner | {"overlaps": False})


def lower_pointers(function: Function, machine: Target, module: Module) -> Storage:
    lowering = _Lowering(function, machine, module)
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
        case Variable():
            return Place(root.space)
    return Place.LOCAL if defined_by(root, Op.ALLOCA) else Place.GENERIC


def _integer_type(place: Place) -> Type:
    return I32 if place in WINDOWED else I64


class _Lowering:
    def __init__(self, function: Function, machine: Target, module: Module) -> None:
        self.machine, self.build, self.roots = machine, Builder(), _find_roots(function)
        values = (value for each in function.instructions() for value in (*each.operands, *each.results))
        self.places = {value: self._place(value) for value in values if value.type == POINTER}
        self.storage = Storage(function, machine, module)
        for value, place in self.places.items():
            if isinstance(value, Result):
                value.type = _integer_type(place)

    def _place(self, pointer: Value) -> Place:
        places = set(map(_place_of, self.roots.get(pointer, {pointer})))
        return places.pop() if len(places) == 1 else Place.GENERIC

    def lower(self, instruction: Instruction, block: Block) -> None:
        build, op, operands = self.build, instruction.op, instruction.operands
        build.line = instruction.line
        build.before(instruction, block)
        wanted = [Place.GENERIC] * len(operands)
        if op is Op.ALLOCA:
            self.storage.allocate(build, instruction)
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
            operands[at] = self._as_integer(operands[at], place)
        if op is Op.PTR_ADD:
            instruction.op, operands[1] = Op.ADD, build.convert(operands[1], operands[0].type)
        elif op is Op.BITCAST and operands[0].type == instruction.result.type:
            instruction.op = Op.MOVE

    def _access(self, instruction: Instruction) -> Access:
        pointer, writes = instruction.operands[0], instruction.op is not Op.LOAD
        if writes and self.places[pointer] in BANKS:
            raise instruction.refusal("constant memory cannot be written")
        root, *others = self.roots.get(pointer, {pointer})
        is_ordered = is_atomic(instruction) or bool(instruction.attributes.get("volatile"))
        only = root if isinstance(root, Parameter) and not others else None
        return Access(self.places[pointer], only, writes, is_ordered, instruction.attributes.get("caching", ""))

    def _as_integer(self, value: Value, wanted: Place) -> Value:
        build, place, numbers = self.build, self.places.get(value), self.storage.numbers
        number = Constant(I64, value.bits) if place and isinstance(value, Constant) else numbers.get(value, value)
        if place is wanted or place not in WINDOWED:
            return number
        if place is Place.SHARED:
            block = Term(build, native(build, "S2R {0}, SR_CgaCtaId", I32))
            return build.merge(((block << 24) + Term(build, number)).value, native(build, "S2R {0}, SR_SWINHI", I32))
        window = {Place.LOCAL: self.machine.bank0.local_window, Place.CONSTANT: self.machine.bank0.data_window}[place]
        return build.op(Op.ADD, read_bank(build, I64, window), build.convert(number, I64))
