"""Spread cubins over worker processes. Equal cubins are done once, and results wait on disk."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from numba.core import event

from relower.arch import Target
from relower.containers.fatbin import Image
from relower.containers.span import Spool, chunks
from relower.errors import BadInput
from relower.jobs.names import counted
from relower.jobs.porting.cache import PortCache
from relower.jobs.porting.options import Options
from relower.jobs.porting.worker import Load, Translation, run_task
from relower.jobs.progress import Progress

_WORTH_A_POOL = 2 << 20  # bytes of cubins; fewer are done before the workers would have started
_MOST_DEFAULT_JOBS = 16  # each needs some hundred MiB
_IN_FLIGHT = 96 << 20  # bytes of packed cubins that wait in an executor's queue
_MOST_IN_FLIGHT = 256
_TASKS_FOR_A_WORKER = 8  # small cubins share a task only as far as that leaves enough to spread
LARGEST_SHARED_TASK = 4 << 20


class Order(NamedTuple):
    image: Image
    target: Target


_Task: TypeAlias = dict[Image, list[Target]]  # what one call of a worker does


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Numba calls this when it compiles a loop, and not when it finds one in its cache."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._teller: int | None = os.getpid()  # forked workers inherit this listener

    def on_start(self, _: object) -> None:
        if self._teller == os.getpid():
            self._progress.say("First run: compiling relower's inner loops. Later runs will start at once.")
        self._teller = None

    def on_end(self, _: object) -> None:
        pass


class Translator(ExitStack):
    def __init__(self, spool: Spool, progress: Progress, options: Options) -> None:
        super().__init__()
        self._spool, self._progress, self._safe = spool, progress, options.safe
        self._jobs = options.jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS)
        self._executor = self._given = options.executor
        self._digests: dict[Image, bytes] = {}
        self._results: dict[tuple[bytes, Target], Translation | BadInput] = {}
        self._due: dict[tuple[bytes, Target], int] = {}  # with their sizes
        self._wanted: dict[bytes, tuple[Image, list[Target]]] = {}  # those that are in no task yet
        self._waiting: list[_Task] = []  # the largest goes first, so that no worker is left alone with a long one
        self._running: dict[Future[list[list[Translation] | BadInput]], _Task] = {}
        self._cache = PortCache(safe=options.safe, wanted=options.cache)
        self.callback(self._cache.trim)
        self.enter_context(event.install_listener("numba:compile", _CompileNotice(progress)))

    def start(self, orders: Iterable[Order]) -> None:
        """If there is enough for workers, hand them as much as they have room for, and do not wait."""
        self._note(orders)
        if self._executor or self._is_worth_a_pool:
            with self._forgetting_on_failure():
                self._launch()

    def prepare(self, orders: Iterable[Order]) -> None:
        """Do those, and all that were started."""
        self._note(orders)
        if not self._due:
            return
        self._progress.begin(f"Porting {counted(len(self._due), 'cubin')}", sum(self._due.values()))
        with self._forgetting_on_failure():
            self._launch()
            while self._waiting and self._executor is None:
                self._run(self._waiting.pop())
            while self._waiting or self._running:
                self._submit()
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._keep(self._running.pop(future), future.result())

    def forget(self) -> None:
        """What was started and is not done."""
        for future in self._running:
            future.cancel()
        self._due, self._wanted, self._waiting, self._running = {}, {}, [], {}

    def result(self, order: Order) -> Translation:
        self.prepare([order])
        result = self._results[self._key(*order)]
        if isinstance(result, BadInput):
            raise result
        return result

    def _note(self, orders: Iterable[Order]) -> None:
        for image, target in orders:
            if (key := self._key(image, target)) in self._results or key in self._due:
                continue
            if found := self._cache.get(*key):
                self._results[key] = self._spooled(found)
            else:
                self._due[key] = image.size
                self._wanted.setdefault(key[0], (image, []))[1].append(target)

    @property
    def _is_worth_a_pool(self) -> bool:
        return self._jobs > 1 and len(self._wanted) > 2 and sum(self._due.values()) >= _WORTH_A_POOL

    def _launch(self) -> None:
        needs_pool = self._executor is None and self._is_worth_a_pool
        wanted, self._wanted = dict(sorted(self._wanted.values(), key=lambda each: each[0].size)), {}
        if wanted and self._executor is None and self._jobs > 1:
            self._warm_up(wanted)
        self._waiting += _tasks(wanted, self._jobs * _TASKS_FOR_A_WORKER if self._executor or needs_pool else 1)
        self._waiting.sort(key=lambda task: max(image.size for image in task))
        if needs_pool:
            self._start_pool()
        self._submit()

    def _key(self, image: Image, target: Target) -> tuple[bytes, Target]:
        if image not in self._digests:
            digest = hashlib.sha256(repr((image.sm, image.flags, image.stored_size, image.part)).encode())
            for chunk in chunks([image.stored]):
                digest.update(chunk)
            self._digests[image] = digest.digest()
        return self._digests[image], target

    def _run(self, task: _Task) -> None:
        self._keep(task, run_task(_loads(task), self._safe))

    def _warm_up(self, wanted: _Task) -> None:
        """Port one small cubin here, so that the workers do not each compile or load the loops."""
        # This loads the port, which an executor's caller never needs.
        from relower.jobs.porting.first_run import compile_loops

        image = list(wanted)[len(wanted) // 4]
        compile_loops(image.packed(), wanted[image][0])
        self._run({image: wanted.pop(image)})

    def _start_pool(self) -> None:
        self._executor = ProcessPoolExecutor(self._jobs, initializer=_start_worker)
        self.callback(self._executor.shutdown, cancel_futures=True)
        with _signals_held():
            self._executor.submit(int)  # starts the workers

    def _submit(self) -> None:
        while self._executor and self._waiting and _has_room(list(self._running.values())):
            task = self._waiting.pop()
            self._running[self._executor.submit(run_task, _loads(task), self._safe)] = task

    @contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.forget()
            if isinstance(error, BrokenExecutor):
                self._executor = self._given  # the next input gets a new pool
            raise

    def _keep(self, task: _Task, results: list[list[Translation] | BadInput]) -> None:
        """An error is raised when the file that it is in asks for it."""
        for (image, targets), result in zip(task.items(), results, strict=True):
            for place, target in enumerate(targets):
                if not isinstance(result, BadInput):
                    self._cache.put(*self._key(image, target), result[place])
                kept = result if isinstance(result, BadInput) else self._spooled(result[place])
                self._results[self._key(image, target)] = kept
                self._progress.advance(self._due.pop(self._key(image, target)))

    def _spooled(self, translation: Translation) -> Translation:
        if translation.image is None:
            return translation
        stored = self._spool.add(chunks([translation.image.content]))
        return replace(translation, image=replace(translation.image, content=stored))


def _tasks(wanted: _Task, fewest: int) -> list[_Task]:
    """In the order of `wanted`."""
    most = min(sum(image.size for image in wanted) // fewest, LARGEST_SHARED_TASK)
    tasks: list[_Task] = []
    room = 0
    for image, targets in wanted.items():
        if image.size >= room:
            tasks.append({})
            room = most
        tasks[-1][image] = targets
        room -= image.size
    return tasks


def _loads(task: _Task) -> list[Load]:
    return [Load(image.packed(), image.sm, tuple(targets)) for image, targets in task.items()]


def _has_room(running: list[_Task]) -> bool:
    return len(running) < _MOST_IN_FLIGHT and sum(len(image.stored) for task in running for image in task) < _IN_FLIGHT


@contextmanager
def _signals_held() -> Iterator[None]:
    """Python drops an exception that is raised while it forks, and a new worker would print it."""
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and stops the pool
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    """A worker whose parent was killed would wait for ever, holding the parent's locks."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
