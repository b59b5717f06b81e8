"""What only the builder writes, as what LLVM's IR could have said: symbols, guards, flags, registers and quads."""

from collections import defaultdict

from relower.backends.nvidia.branching import Brancher, expand_each
from relower.backends.nvidia.natives import effect
from relower.backends.nvidia.special import PREFIX
from relower.backends.nvidia.warps import gather
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F32, I1, I32, I64
from relower.ir.values import Constant, Register, Space, Symbol, Value, Variable, uniform_bits
from relower.legalize.guards import remove_guards
from relower.sass.columns import PT, STACK_POINTER

_SYSTEM_VALUES = {"thread_index": "tid", "block_index": "ctaid", "block_size": "ntid", "grid_size": "nctaid"}
_NAMED = {
    (Space.SYSTEM_VALUE, name, at): f"{PREFIX}{to}.{axis}"
    for name, to in _SYSTEM_VALUES.items()
    for at, axis in enumerate("xyz")
}
_NAMED |= {(Space.SYSTEM_VALUE, "lane_index", 0): PREFIX + "laneid"}
_NAMED |= {(Space.THREAD_STATE, "active_mask", 0): "llvm.nvvm.activemask"}
_MEMORIES = (Space.GLOBAL, Space.SHARED, Space.LOCAL, Space.CONSTANT)
_ALIGNMENT = 16
_ACROSS, _DOWN = 4, 5  # as a quad operation's lane


def lower_builder_forms(function: Function, registers: int) -> None:
    """Physical registers must lie below `registers`."""
    expand_each(function, _needs_branch, _branch_around)
    remove_guards(function)
    build, replacements = Builder(), dict[Value, Value]()
    banks = _banks(function, build)
    for block in function.blocks:
        for each in list(block.instructions):
            build.line = each.line
            build.before(each, block)
            if (values := _lower(build, each, function, banks, registers)) is not None:
                replacements.update(zip(each.results, values, strict=True))
                block.instructions.remove(each)
    function.substitute(replacements)


def _needs_branch(each: Instruction) -> bool:
    if not each.guard or each.guard.type != I1 or each.op in (Op.PHI, *ops.TERMINATORS):
        return False
    return each.op not in ops.PURE - ops.DIVISIONS or not each.results


def _branch_around(build: Brancher, each: Instruction) -> list[Value]:
    """Where the guard fails, the results are zero. A move keeps the guard, for a union to find."""
    assert each.guard
    start, aside, after = build.block, build.function.add_block(), build.function.add_block()
    build.branch(each.guard, *((aside, after) if each.sense else (after, aside)))
    build.at_end(aside)
    made = build.produce(each.op, each.operands, each.types, each.attributes)
    build.jump(after)
    build.at_end(after)
    phis = [build.phi(value.type, {start: Constant(value.type, 0), aside: value}).result for value in made]
    return [build.instruction(Op.MOVE, phi.type, phi, guard=each.guard, sense=each.sense).result for phi in phis]


def _bank(symbol: Symbol) -> tuple[Space, str]:
    return symbol.space, symbol.name or f"{symbol.space}{symbol.bank}"


def _start(symbol: Symbol) -> int:
    return symbol.offset * (symbol.type.size if symbol.name else 1)


def _banks(function: Function, build: Builder) -> dict[tuple[Space, str], Value]:
    """Each is a variable that is as large as its symbols need. One shared bank may go on into what the launch adds."""
    sizes: dict[tuple[Space, str], int] = defaultdict(int)
    unbounded = {}
    for each in function.instructions():
        symbol = each.operands[0] if each.op in (Op.LOAD, Op.STORE) else None
        if not isinstance(symbol, Symbol) or symbol.space not in _MEMORIES:
            continue
        offsets = [uniform_bits(offset) for offset in each.operands[1 + (each.op is Op.STORE) :]]
        if None in offsets and not symbol.extent:
            unbounded[_bank(symbol)] = each
        if symbol.offset < 0:
            raise each.refusal("a symbol cannot lie before its bank")
        size = (each.result if each.results else each.operands[1]).type.size
        end = _start(symbol) + size + (0 if symbol.extent else sum(offset or 0 for offset in offsets))
        sizes[_bank(symbol)] = max(sizes[_bank(symbol)], symbol.extent, end)
    for bank, each in unbounded.items():
        if [bank] != [other for other in sizes if other[0] is Space.SHARED]:
            raise each.refusal("an offset that is known only at run time needs a symbol with an extent")
    build.before(function.blocks[0].instructions[0], function.blocks[0])
    return {
        (space, name): build.op(Op.ALLOCA, type=Variable.type, size=size)
        if space is Space.LOCAL
        else Variable(name, space, size, _ALIGNMENT, is_exported=space is not Space.SHARED)
        for (space, name), size in sizes.items()
    }


def _lower(
    build: Builder, each: Instruction, function: Function, banks: dict[tuple[Space, str], Value], registers: int
) -> tuple[Value, ...] | None:
    if each.op is Op.CLOBBER:
        numbers = [number for v in each.operands if isinstance(v, Register) for number in _numbers(each, v, 256)]
        return effect(build, "", overwrites=frozenset(numbers))
    is_write = each.op is Op.MOVE and not each.results
    for at, operand in enumerate(each.operands):
        if isinstance(operand, Register) and each.op is not Op.PHI and not (is_write and at):
            each.operands[at] = _move_from(build, each, operand, registers)
        elif (
            isinstance(operand, Register | Symbol)
            and not (is_write and at)
            and (at or each.op not in (Op.LOAD, Op.STORE))
        ):
            raise each.refusal("load a symbol, or move from a register, before this")
    match each.op, each.operands:
        case Op.MOVE, [value, Register() as register]:
            _move_to(build, each, value, register, registers)
            return ()
        case Op.LOAD | Op.STORE, [Symbol() as symbol, *rest] if symbol.space in _MEMORIES:
            pointer = build.offset(banks[_bank(symbol)], _start(symbol))
            for offset in rest[each.op is Op.STORE :]:
                pointer = build.offset(pointer, offset)
            size = (each.result if each.results else rest[0]).type.element_size
            manner = {"align": min(size, _start(symbol) & -_start(symbol) or size)}
            return build.produce(each.op, [pointer, *rest[: each.op is Op.STORE]], each.types, manner)
        case Op.LOAD, [Symbol() as symbol] if callee := _NAMED.get((symbol.space, symbol.name, symbol.offset)):
            return build.produce(Op.CALL, [], [I32], {"callee": callee})
        case Op.LOAD | Op.STORE, [Symbol() as symbol, *_]:
            raise each.refusal(f"a kernel has no such {symbol.space}: {symbol.name or symbol.offset}")
        case Op.QUAD, [first, second]:
            return (_quad(build, each, first, second),)
    if each.op in ops.TEXTURES and "texture" in each.attributes and not each.attributes.get("indirect"):
        return _with_handle(build, each, function)
    return None


def _numbers(each: Instruction, register: Register, registers: int) -> range:
    if register.type == I1:
        numbers, registers = range(register.number, register.number + 1), PT
    else:
        numbers = range(register.number, register.number + -(-register.type.size // I32.size))
    if register.type.lanes or len(numbers) not in (1, 2, 4) or numbers.start % len(numbers) or numbers.start < 0:
        raise each.refusal("a physical register holds a scalar, and a pair or quad starts at a multiple of its size")
    if numbers.stop > registers:
        raise each.refusal(f"this kernel has only {registers} such registers")
    return numbers


def _move_from(build: Builder, each: Instruction, register: Register, registers: int) -> Value:
    numbers, type = _numbers(each, register, registers), register.type
    if type == I1:
        return effect(build, f"PLOP3.LUT {{0}}, PT, P{numbers[0]}, PT, PT, 0x80, 0x0", [I1], keeps=(True, numbers[0]))[
            0
        ]
    words = [effect(build, f"MOV {{0}}, R{number}", [I32], keeps=(False, number))[0] for number in numbers]
    while words[1:]:
        words = [build.merge(*words[at : at + 2]) for at in range(0, len(words), 2)]
    return build.bitcast(build.convert(words[0], type.as_integer()), type)


def _move_to(build: Builder, each: Instruction, value: Value, register: Register, registers: int) -> None:
    numbers = _numbers(each, register, registers)
    if register.type == I1:
        effect(build, f"PLOP3.LUT P{numbers[0]}, PT, {{0}}, PT, PT, 0x80, 0x0", [], value, keeps=(True, numbers[0]))
        return
    if STACK_POINTER in numbers:
        raise each.refusal(f"R{STACK_POINTER} is the stack pointer")
    whole = Term(build, build.bitcast(value, value.type.as_integer())).resize(I32.bits * len(numbers))
    for at, number in enumerate(numbers):
        word = (whole >> I32.bits * at).resize(I32.bits).value
        effect(build, f"MOV R{number}, {{0:v}}", [], word, keeps=(False, number))


def _quad(build: Builder, each: Instruction, first: Value, second: Value) -> Value:
    """The operation has two bits for each of four lanes, highest first: add, subtract from, subtract, move."""
    operation, lane = each.attributes["operation"], each.attributes["lane"]
    if not (0 <= operation < 256 and 0 <= lane <= _DOWN and first.type == second.type == F32):
        raise each.refusal("a quad operation takes floats, an operation below 256 and a lane below 6")
    own = Term(build, build.produce(Op.CALL, [], [I32], {"callee": PREFIX + "laneid"})[0])
    gather(build, (own.like(0xF) << (own & ~3)).value)
    text = f"SHFL.BFLY PT, {{0}}, {{1}}, {lane - 3:#x}" if lane >= _ACROSS else f"SHFL.IDX PT, {{0}}, {{1}}, {lane:#x}"
    (taken,) = effect(build, text + ", 0x1c03", [F32], first)
    way = own.like(operation) >> (~own & 3) * 2 & 3
    a, b = (build.select(way.eq(at).value, build.negate(v), v) for at, v in ((1, taken), (2, second)))
    return build.select(way.eq(3).value, second, build.op(Op.FADD, a, b))


def _with_handle(build: Builder, each: Instruction, function: Function) -> tuple[Value, ...]:
    """A texture's slot is the position of the parameter that holds its handle. The object has its own sampler."""
    slot, target = each.attributes["texture"], each.attributes["target"].upper()
    if not 0 <= slot < len(function.parameters) or function.parameters[slot].type != I64:
        raise each.refusal(f"parameter {slot} must be an i64, the texture's handle")
    at = (1 if "1D" in target else 2 if "2D" in target else 3) + ("ARRAY" in target)
    operands = [*each.operands[:at], function.parameters[slot], *each.operands[at:]]
    return build.produce(each.op, operands, each.types, {"target": target, "indirect": True})
