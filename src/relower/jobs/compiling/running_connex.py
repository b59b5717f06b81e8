"""`relower run` for Connex-S: the host's program in the interpreter, and the lanes in the simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from relower.backends.connex.kernel import Argument, Kernel
from relower.backends.connex.runtime import Runtime
from relower.connex.machine import DEFAULT_LANES, ROWS, Edition, check_lanes
from relower.emulate.connex import Simulator
from relower.errors import BadInput
from relower.ir import F16, I8, POINTER, Memory, Type
from relower.ir.types import Kind
from relower.ir.values import Variable
from relower.jobs.compiling.connex import holds_words, one_kernel, read_words
from relower.jobs.compiling.run_arguments import Array, Given, as_buffer, check_count, scalar_bytes
from relower.jobs.names import naming


@dataclass(frozen=True)
class ConnexRun:
    results: dict[str, Array]
    cycles: int
    words: list[int]  # all that the host sent
    round_trips: int = 0  # how often it then waited for sums
    remarks: tuple[str, ...] = ()


class _Recording(Simulator):
    def __init__(self, lanes: int, edition: Edition) -> None:
        super().__init__(lanes, edition=edition)
        self.words: list[int] = []
        self.round_trips = 0

    def execute(self, words: Sequence[int]) -> None:
        self.words += words
        super().execute(words)
        self.round_trips += bool(self.sums)


def run_file(
    path: Path,
    given: Sequence[Given],
    lanes: int | None,
    kernel: str | None,
    edition: Edition,
    variables: Mapping[str, Given],
) -> ConnexRun:
    if holds_words(path):
        words = read_words(path, kernel)
        with naming(str(path)):
            if variables:
                raise BadInput("words have no globals")
            return run_words(words, given, DEFAULT_LANES if lanes is None else check_lanes(lanes), edition)
    compiled, remarks = one_kernel(path, lanes, kernel, edition)
    return replace(run_kernel(compiled, given, variables), remarks=tuple(remarks))


def run_kernel(kernel: Kernel, given: Sequence[Given], variables: Mapping[str, Given] | None = None) -> ConnexRun:
    """The arrays given are left as they are. `variables` are first values for globals."""
    check_count(kernel.name, len(kernel.arguments), len(given))
    memory, results, values, returns = Memory(), dict[str, Array](), list[int](), kernel.returns
    for position, (argument, value) in enumerate(zip(kernel.arguments, given, strict=True)):
        name, type = f"arg{position}", argument.type
        if type == POINTER or type.lanes:
            results[name] = _buffer(name, argument, value)
            values.append(memory.allocate(name, results[name].reshape(-1).view(np.uint8).data))
        else:
            values.append(int.from_bytes(scalar_bytes(name, value, type.size, type.kind is Kind.FLOAT), "little"))
            if values[-1] > type.mask:
                raise BadInput(f"{name} must be 0 or 1")
    if returns and returns.lanes:
        results["return"] = np.zeros(returns.lanes, _dtype(returns))
        values.append(memory.allocate("the result", results["return"].view(np.uint8).data))
    addresses = {}
    for name, array in _globals(kernel, variables or {}).items():
        results[f"@{name}"] = array
        addresses[name] = memory.allocate(f"@{name}", array.reshape(-1).view(np.uint8).data)
    machine = _Recording(kernel.lanes, kernel.edition)
    runtime = Runtime(kernel, machine, memory)
    bits = runtime.run(values, addresses)
    if returns and isinstance(bits, int):
        results["return"] = np.array(bits, f"<u{returns.size}").view(_dtype(returns))
    if kernel.reports:
        dtype = np.int32 if F16 not in kernel.reports else np.float16 if len(kernel.reports) == 1 else np.float64
        results["reductions"] = np.array(runtime.reports, dtype)
    return ConnexRun(results, machine.cycles, machine.words, machine.round_trips)


def _globals(kernel: Kernel, given: Mapping[str, Given]) -> dict[str, Array]:
    known = {each.name: each for each in kernel.variables}
    if unknown := given.keys() - known.keys():
        raise BadInput(f"{kernel.name} uses no global {min(unknown)}" + f", only {', '.join(known)}" * bool(known))
    return {name: _global(each, each.variable, given.get(name)) for name, each in known.items() if each.variable}


def _global(argument: Argument, variable: Variable, value: Given | None) -> Array:
    name, size = f"@{variable.name}", variable.size
    fitting = (each for each in argument.elements if each.bits in (8, 16, 32, 64) and size % each.size == 0)
    type = next(fitting, I8)
    if value is None:
        if not size:
            raise BadInput(f"{name} is defined elsewhere: give it with --global {variable.name}=FILE.npy")
        array = np.zeros(size, np.uint8)
        array[: len(variable.data)] = np.frombuffer(variable.data, np.uint8)
        return array.view(_dtype(type))
    if not isinstance(value, np.ndarray):
        value = np.frombuffer(scalar_bytes(name, value, type.size, type.kind is Kind.FLOAT), _dtype(type))
    array = _buffer(name, argument, value)
    if size and array.nbytes != size:
        raise BadInput(f"{name} has {size:,} bytes, not {array.nbytes:,}")
    return array


def _dtype(type: Type) -> str:
    return "?" if type.bits == 1 else f"<{'f' if type.kind is Kind.FLOAT else 'i'}{type.element_size}"


def _buffer(name: str, argument: Argument, value: Given) -> Array:
    if not isinstance(value, np.ndarray):
        raise BadInput(f"{name} must be an array in a .npy file, not a number")
    elements = (argument.type.element,) if argument.type.lanes else argument.elements
    # NumPy's default is 64 bits, and the kernel would read such an array without complaint.
    if elements and value.dtype.kind in "iuf" and value.itemsize > max(each.element_size for each in elements):
        wanted = np.dtype(_dtype(elements[0])) if elements[0].bits in (8, 16, 32, 64) else elements[0]
        raise BadInput(f"{name} holds {value.dtype}, but the kernel uses it as {wanted}")
    if argument.type.lanes and value.nbytes != argument.type.size:
        raise BadInput(f"{name} must hold {argument.type.lanes} elements, not {value.size}")
    return as_buffer(value)


def run_words(words: list[int], given: Sequence[Given], lanes: int, edition: Edition) -> ConnexRun:
    """The one argument, if any, is the local store from row 0 on."""
    image = given[0] if given else np.zeros(0, np.int16)
    if len(given) > 1 or not isinstance(image, np.ndarray) or image.itemsize != 2:
        raise BadInput("words take one argument: an array of 16-bit elements that fills the local store from row 0")
    if image.size > ROWS * lanes:
        raise BadInput(f"the array has {image.size} elements, but the local store holds {ROWS * lanes}")
    machine = Simulator(lanes, edition=edition, pipe=None)  # the sums are read as they come
    if image.size:
        machine.write_rows(0, np.pad(image.reshape(-1).view(np.uint16), (0, -image.size % lanes)).reshape(-1, lanes))
    machine.execute(words)
    after = machine.state.store.reshape(-1)[: image.size].view(image.dtype).reshape(image.shape)
    results = ({"arg0": after} if given else {}) | {"reductions": np.array(machine.sums, np.int32)}
    return ConnexRun(results, machine.cycles, words)
