"""From a function to a kernel."""

import math
from collections.abc import Callable
from functools import partial

from relower import arch
from relower.backends.nvidia import code as machine_code
from relower.backends.nvidia.accesses import lower_accesses
from relower.backends.nvidia.allocation import allocate_registers, used_registers
from relower.backends.nvidia.atomics import lower_atomics
from relower.backends.nvidia.builder_forms import lower_builder_forms
from relower.backends.nvidia.coalescing import coalesce
from relower.backends.nvidia.convergence import plan_convergence
from relower.backends.nvidia.division import lower_float_divisions
from relower.backends.nvidia.emission import emit
from relower.backends.nvidia.flags import lower_flags
from relower.backends.nvidia.grids import lower_grid_barriers
from relower.backends.nvidia.intrinsics import cut_after_ends, lower_intrinsic
from relower.backends.nvidia.meetings import share_meetings
from relower.backends.nvidia.pointers import copy_changing_structures, lower_pointers
from relower.backends.nvidia.rules import adapt, combine, contract, join_reciprocal_roots
from relower.backends.nvidia.scalars import scalarize
from relower.backends.nvidia.scheduling import schedule
from relower.backends.nvidia.selection import select_instructions
from relower.backends.nvidia.special import refuse_unknown_registers
from relower.backends.nvidia.splitting import split_wide_steps
from relower.backends.nvidia.storage import Module, Storage, round_up
from relower.backends.nvidia.transfers import lower_transfers
from relower.containers.cubin import NewKernel
from relower.errors import Reason, Refused
from relower.ir import Function, Instruction, Op, show, verify
from relower.ir.limits import check_size
from relower.legalize.cleanup import hoist_invariants
from relower.legalize.passes import WIDEST, halve_past_widest, legalize
from relower.legalize.rewriter import rewrite
from relower.legalize.target import Target
from relower.sass.codec import encode, padded
from relower.sass.columns import FORM, INSTRUCTION_BYTES, Rows
from relower.sass.forms import FORMS
from relower.sass.occupancy import MOST_REGISTERS, RESERVED_REGISTERS, largest_block
from relower.sass.text import listing

PASSES = ("read", "lower", "legalize", "select", "schedule", "allocate", "split", "emit")
NVIDIA = Target(
    bits=32,
    funnel_shift=True,
    saturating_shift=True,
    compare_with_flags=True,
    lacks=frozenset({Op.CTTZ}),
    keeps_whole=frozenset({Op.MOVE, Op.PHI, Op.ADD, Op.SUB, Op.SELECT}),
)
_FEWEST_REGISTERS = 24
_MATRIX_INTRINSICS = tuple(f"llvm.nvvm.{each}." for each in ("wmma", "mma", "wgmma", "ldmatrix", "stmatrix"))
_KNOWN_BOUNDS = {"maxntid", "reqntid", "minctasm", "maxnreg"}

Watcher = Callable[[str, Callable[[], str]], None]  # gets the name of each pass, and a way to have its result as text


def compile_kernel(
    source: Function,
    machine: arch.Target,
    watch: Watcher = lambda name, text: None,
    target: Target = NVIDIA,
    module: Module | None = None,
) -> NewKernel:
    """`module` gets the variables that the kernel uses."""
    verify(source)
    check_size(source)
    _refuse_what_is_no_kernel(source)
    function, most = source.copy(), _most_registers(source)
    watch("read", partial(show, function))
    storage = _lower(function, machine, module or Module(), most)
    watch("lower", partial(show, function))
    legalize(function, target)
    rewrite(function, combine)
    hoist_invariants(function)
    watch("legalize", partial(show, function))

    code = select_instructions(function, plan_convergence(function, machine), machine, storage.frame_size)
    as_text = partial(machine_code.show, code)
    watch("select", as_text)
    coalesce(code)
    schedule(code, most)
    watch("schedule", as_text)
    allocate_registers(code, most - RESERVED_REGISTERS)
    watch("allocate", as_text)
    split_wide_steps(code)
    share_meetings(code)
    watch("split", as_text)
    code.frame_size = round_up(code.frame_size, 16)
    rows = emit(code, machine)
    watch("emit", lambda: "\n".join(listing(rows)) + "\n")
    return _describe(function, storage, code, rows, most)


def _lower(function: Function, machine: arch.Target, module: Module, most: int) -> Storage:
    """Leave no vectors, pointers, calls or divisions."""
    lower_builder_forms(function, most - RESERVED_REGISTERS)
    lower_flags(function)
    lower_grid_barriers(function)
    copy_changing_structures(function)
    lower_transfers(function)
    scalarize(function)
    join_reciprocal_roots(function)
    rewrite(function, partial(lower_intrinsic, machine=machine, module=module))
    cut_after_ends(function)
    refuse_unknown_registers(function)
    storage = lower_pointers(function, machine, module)
    if _wider_than(function, WIDEST):
        halve_past_widest(function)
    if wide := _wider_than(function, WIDEST):
        raise wide.refusal(f"this {wide.op} is supported on at most {WIDEST} bits")
    contract(function)
    lower_atomics(function)
    lower_float_divisions(function)
    lower_accesses(function)
    rewrite(function, adapt)
    return storage


def _refusal(function: Function, why: str) -> Refused:
    return Refused(Reason.UNSUPPORTED_IR, f"{function.name}: {why}")


def _refuse_what_is_no_kernel(function: Function) -> None:
    if function.returns:
        raise _refusal(function, f"a kernel returns nothing, but this function returns {function.returns}")
    if unknown := function.launch.keys() - _KNOWN_BOUNDS:
        raise _refusal(function, f"the attribute nvvm.{min(unknown)} is not supported")
    for parameter in function.parameters:
        if parameter.type.lanes or parameter.type.bits not in (1, 8, 16, 32, 64):
            raise _refusal(function, f"a parameter of type {parameter.type} is not supported")
    for each in function.instructions():
        if each.attributes.get("callee", "").startswith(_MATRIX_INTRINSICS):
            raise each.refusal("matrix instructions are not supported")
    if wide := _wider_than(function, 2 * WIDEST):
        raise wide.refusal(f"integers have at most {2 * WIDEST} bits")


def _wider_than(function: Function, bits: int) -> Instruction | None:
    instructions = (each for each in function.instructions() if each.op not in (Op.SPLIT, Op.MERGE, Op.CLOBBER))
    return next((each for each in instructions for v in (*each.results, *each.operands) if v.type.bits > bits), None)


def _bound(function: Function, name: str, count: int = 1) -> tuple[int, ...]:
    sizes = function.launch[name].split(",") if name in function.launch else []
    if len(sizes) > count or not all(size.isdecimal() and 0 < int(size) < 1 << 16 for size in sizes):
        raise _refusal(function, f"nvvm.{name} cannot be {function.launch[name]!r}")
    return (*map(int, sizes), 1, 1)[:count] if sizes else ()


def _most_registers(function: Function) -> int:
    """As many as still let the kernel's bounds be met."""
    (most,) = _bound(function, "maxnreg") or (MOST_REGISTERS,)
    if block := _bound(function, "reqntid", 3) or _bound(function, "maxntid", 3):
        threads, blocks = round_up(math.prod(block), 32), math.prod(_bound(function, "minctasm"))
        most = min(most, 65536 // (threads * blocks) // 8 * 8)
        while most > _FEWEST_REGISTERS and largest_block(most) < threads:
            most -= 1
    return min(max(most, _FEWEST_REGISTERS), MOST_REGISTERS)


def _describe(function: Function, storage: Storage, code: machine_code.Code, rows: Rows, most: int) -> NewKernel:
    words, misfits = encode(rows)
    if misfits.any():
        raise _refusal(function, f"an operand does not fit {listing(rows[misfits])[0]}")

    def offsets(mnemonic: str) -> tuple[int, ...]:
        return tuple(
            at * INSTRUCTION_BYTES for at, form in enumerate(rows[:, FORM]) if FORMS[form].mnemonic == mnemonic
        )

    called = (each.attributes.get("driver_function") for each in function.instructions())
    return NewKernel(
        name=function.name,
        code=padded(words.tobytes()),
        registers=used_registers(code) + RESERVED_REGISTERS,
        most_registers=most,
        parameters=tuple(storage.parameters.values()),
        exits=offsets("EXIT"),
        shared_size=storage.shared_size,
        shared_alignment=storage.shared_alignment,
        frame_size=code.frame_size,
        barriers=1 + max(each.attributes.get("barrier", -1) for each in function.instructions()),
        largest_block=_bound(function, "maxntid", 3),
        required_block=_bound(function, "reqntid", 3),
        has_textures=any("vectors" in each.attributes for each in function.instructions()),
        driver_functions=tuple(dict.fromkeys(filter(None, called))),
        driver_calls=offsets("CALL"),
    )
