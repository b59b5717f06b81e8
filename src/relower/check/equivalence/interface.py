"""What must agree outside the instructions: a launch's needs, the module's data, and every stored code offset."""

from collections.abc import Iterator

from relower.check.equivalence.links import called_by
from relower.check.equivalence.offsets import Twins, compare_offsets
from relower.check.faults import Fault
from relower.check.program import Program
from relower.containers.cubin import Cubin, Function
from relower.sass.forms import flags
from relower.sass.occupancy import largest_block
from relower.sass.syntax import Trait

_UNBOUNDED_STACK = 0xFFFFFFFF
_ACCESSES_SHARED = flags(lambda form: form.has(Trait.SHARED_ACCESS))


def compare_interfaces(twins: Twins, chosen: list[int]) -> Iterator[tuple[int, Fault, str]]:
    """Device functions that spill or switch concern the kernels that may call them too."""
    old, new = twins.source.cubin.functions, twins.ported.cubin.functions
    growths = {at: new[at].frame_size - old[at].frame_size for at in chosen if not old[at].is_kernel}
    demanding = {at for at, growth in growths.items() if growth or old[at].jump_targets}
    callees = {
        at: sorted(demanding.intersection(called_by(twins.source, at))) if demanding and old[at].is_kernel else []
        for at in chosen
    }
    uses_shared = twins.source.holds(_ACCESSES_SHARED).tolist()
    for at, reached in callees.items():
        below = max([growths[each] for each in reached]) if reached else 0
        for detail in _launch(old[at], new[at], twins.ported, below, uses_shared[at]):
            yield at, Fault.WRONG_INTERFACE, detail
    yield from compare_offsets(twins, callees)


def compare_modules(source: Cubin, ported: Cubin) -> Iterator[str]:
    if source.virtual_sm != ported.virtual_sm:
        yield f"the virtual architecture is compute_{ported.virtual_sm}, and was compute_{source.virtual_sm}"
    old, new = _data(source), _data(ported)
    yield from (f"the data in {name} differs" for name in sorted(old | new) if old.get(name) != new.get(name))


def _data(cubin: Cubin) -> dict[str, object]:
    """Without the bytes that the loader overwrites."""
    described, symbols = dict[str, object](), cubin.symbols
    for index, data in cubin.data.items():
        content = bytearray(data.content)
        for relocation in data.relocations:
            content[relocation.offset : relocation.offset + 8] = bytes(8)
        pointers = [(each.offset, symbols.names[each.symbol_index], each.addend) for each in data.relocations]
        inside = [at for at, home in enumerate(symbols.sections) if home == index and symbols.sizes[at]]
        objects = {(symbols.names[at], symbols.values[at], symbols.sizes[at]) for at in inside}
        described[data.name] = (data.size, content, pointers, objects)
    return described


def _launch(old: Function, new: Function, ported: Program, below: int, uses_shared: bool) -> Iterator[str]:
    """`below` is the most that a callee's frame has grown."""
    machine = ported.machine
    for what, before, after in (
        ("kind", old.is_kernel, new.is_kernel),
        ("parameters", (old.parameters, old.parameter_size), (new.parameters, new.parameter_size)),
        ("texture and surface references", [each[:3] for each in old.handles], [each[:3] for each in new.handles]),
        ("barriers", old.barriers, new.barriers),
        ("launch bounds", old.max_threads, new.max_threads),
    ):
        if before != after:
            yield f"its {what} are {after}, and were {before}"
    if old.parameter_base and new.parameter_base != machine.target.parameters:
        yield f"its parameters start at {new.parameter_base:#x}, which is not where sm_{ported.cubin.sm} has them"
    if new.shared_size != old.shared_size + machine.shared_base and (
        new.shared_size or old.shared_size or (old.is_kernel and uses_shared)
    ):
        yield f"it has {new.shared_size:,} bytes of shared memory, and needs {old.shared_size + machine.shared_base:,}"
    growth = new.frame_size - old.frame_size
    stack = min(max(old.stack_size, old.frame_size) + growth + below, _UNBOUNDED_STACK)
    if growth < 0 or growth % 16 or (old.is_kernel and new.stack_size < stack):
        yield f"its frame of {new.frame_size:,} bytes and its stack of {new.stack_size:,} do not hold the source's"
    threads = min(largest_block(old.registers), old.max_threads or largest_block(1))
    if largest_block(new.registers) < threads if old.is_kernel else new.registers > old.registers:
        yield f"its {new.registers} registers are too many for blocks of {threads} threads; it had {old.registers}"
