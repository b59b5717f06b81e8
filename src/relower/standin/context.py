"""All that the stand-in knows of one process. Each has a card to itself."""

import itertools
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

from relower.device import KernelAttributes
from relower.emulate.sass import Emulator
from relower.errors import BadInput
from relower.standin.findings import Build, Findings
from relower.standin.images import Loader, Module, code_at
from relower.standin.libraries import RUNTIME, Library
from relower.standin.memory import Memory
from relower.standin.process import Process, Request
from relower.standin.status import Failure, Status, require

Thing = TypeVar("Thing")

PRIMARY = 0x0F00_0000_0000  # the primary context's handle. Others follow it, where no program has memory
DEFAULT_SHARED = 48 << 10  # what a block may have without asking


@dataclass(frozen=True)
class Options:
    sm: int
    compare: bool = False
    # For long surveys:
    settled: Container[str] | None = None  # kernels to compare no more; if given, the others are compared once
    patience: int | None = None  # the most steps of a launch
    withheld: tuple[str, ...] = ()  # more libraries whose calls fail


class Registered(IntEnum):
    FUNCTION, VARIABLE, MANAGED, GONE = range(4)


@dataclass
class Thread:
    last_error: Status = Status.SUCCESS
    contexts: list[int] = field(default_factory=list)  # the current one is last
    capture_mode: int = 0


@dataclass(eq=False)
class Kernel:
    module: Module
    name: str
    has: KernelAttributes
    most_dynamic_shared: int
    carveout: int = -1

    @property
    def build(self) -> Build:
        return Build(self.name, self.module.image, self.module.origin)


class Context:
    def __init__(self, process: Process, options: Options, findings: Findings) -> None:
        self.process, self.options, self.findings = process, options, findings
        self.threads: defaultdict[int, Thread] = defaultdict(Thread)
        self.is_initialised = self.is_active = False  # the driver, and the primary context
        self.flags = self.launches = 0
        # The call at work
        self.request, self.library, self.call = Request(0, 0, 0, 0, 0), Library(RUNTIME), ""
        self._numbers = itertools.count(PRIMARY + 16, 16)
        self._read = 0  # registrations
        self._hosts: defaultdict[int, list[tuple[Registered, int, int]]] = defaultdict(list)  # kind, module and name
        self._gone: set[int] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.emulator = Emulator(target=self.options.sm, patience=self.options.patience)
        self.memory, self.loader = Memory(self.emulator, self.process), Loader(self.emulator, self.findings)
        self.fault = Status.SUCCESS  # it stays until a reset
        self.handles: dict[int, object] = {}
        self.settings: dict[tuple[str, int], int] = {}  # that a program may read back, and that change nothing here
        self._modules: dict[int, Module] = {}

    def reset(self) -> None:
        self.memory.free_all()
        self.is_active = False
        self._start_afresh()

    @property
    def thread(self) -> Thread:
        return self.threads[self.request.thread]

    @property
    def is_runtime(self) -> bool:
        return self.library.kind == RUNTIME

    def initialise(self) -> None:
        if not self.is_initialised:
            require(not self.process.is_fork_of_user, Status.NOT_INITIALIZED)
            visible = self.process.visible_devices
            require(visible is None or visible.partition(",")[0].strip().startswith(("0", "GPU-")), Status.NO_DEVICE)
            self.process.mark_initialised()
            self.is_initialised = True

    def add(self, thing: object) -> int:
        handle = next(self._numbers)
        self.handles[handle] = thing
        return handle

    def give(self, result: int, thing: object) -> None:
        """Write a new handle where the caller wants it."""
        self.process.put(result, "Q", self.add(thing))

    def get(self, handle: int, kind: type[Thing]) -> Thing:
        if not isinstance(thing := self.handles.get(handle), kind):
            raise Failure(Status.INVALID_HANDLE)
        return thing

    def drop(self, handle: int, kind: type[object]) -> None:
        self.get(handle, kind)
        del self.handles[handle]

    def kernel_in(self, module: Module, name: str) -> int:
        """Its handle, the same each time."""
        if name not in module.kernels:
            try:
                has = self.emulator.attributes(module.program, name)
            except BadInput:
                raise Failure(Status.NOT_FOUND) from None
            module.kernels[name] = self.add(Kernel(module, name, has, DEFAULT_SHARED - has.static_shared))
        return module.kernels[name]

    def kernel(self, handle: int) -> Kernel:
        """By a handle, or by the address of the host's stub."""
        if handle in self.handles:
            return self.get(handle, Kernel)
        module, name = self._registered(handle, Status.INVALID_FUNCTION, Registered.FUNCTION)
        return self.get(self.kernel_in(module, name), Kernel)

    def symbol(self, host: int) -> tuple[int, int]:
        """The address and size of the variable that the host has registered under this address."""
        if (found := self.memory.find(host)) and found.host:  # a managed one stands for itself
            pointers = (at for at, _, _ in self.managed_variables() if self.process.word(at) == host)
            host = next(pointers, host)
        module, name = self._registered(host, Status.INVALID_SYMBOL, Registered.VARIABLE, Registered.MANAGED)
        try:
            return module.program.variable(name)
        except BadInput:
            raise Failure(Status.INVALID_SYMBOL) from None

    def managed_variables(self) -> list[tuple[int, int, int]]:
        """Where the host keeps each one's address; its module's handle; and where its name is."""
        self._catch_up()
        entries = ((host, *entry) for host, entries in self._hosts.items() for entry in entries)
        return [(host, module, name) for host, kind, module, name in entries if kind is Registered.MANAGED]

    def registered_module(self, handle: int) -> Module:
        if handle not in self._modules:
            wrapper = self.process.word(handle)
            self._modules[handle] = self.loader.load(code_at(self.process, wrapper), self.process.file_at(wrapper))
        return self._modules[handle]

    def _registered(self, host: int, failure: Status, *kinds: Registered) -> tuple[Module, str]:
        self._catch_up()
        for kind, module, name in self._hosts.get(host, ()):
            if kind in kinds and module not in self._gone:
                return self.registered_module(module), self.process.text(name)
        raise Failure(failure)

    def _catch_up(self) -> None:
        if self._read < self.request.registrations:
            for kind, module, host, name in self.process.registrations(self._read, self.request.registrations):
                if kind == Registered.GONE:
                    self._gone.add(module)
                else:
                    self._hosts[host].append((Registered(kind), module, name))
            self._read = self.request.registrations
