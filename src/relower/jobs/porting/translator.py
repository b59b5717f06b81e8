"""Spread cubins over worker processes. Equal cubins are done once, and results wait on disk."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from numba.core import event

from relower.containers.fatbin import Image
from relower.containers.span import Spool, chunks
from relower.errors import BadInput
from relower.jobs.names import counted
from relower.jobs.porting.options import Options
from relower.jobs.porting.worker import Translation, translate
from relower.jobs.progress import Progress
from relower.sass.targets import Machine

_WORTH_A_POOL = 2 << 20  # bytes of cubins; fewer are done before the workers would have started
_MOST_DEFAULT_JOBS = 16  # each needs some hundred MiB
_IN_FLIGHT = 64 << 20  # bytes of packed cubins that wait in an executor's queue
_MOST_IN_FLIGHT = 256


class Task(NamedTuple):
    image: Image
    target: Machine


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
        self._executor = options.executor
        self._digests: dict[Image, bytes] = {}
        self._results: dict[tuple[bytes, Machine], Translation | BadInput] = {}
        self.enter_context(event.install_listener("numba:compile", _CompileNotice(progress)))

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Do those that are not done yet."""
        new = {key: task for task in tasks if (key := self._key(task)) not in self._results}
        pending = sorted(new.values(), key=lambda task: task.image.size)
        if not pending:
            return
        size = sum(task.image.size for task in pending)
        self._progress.begin(f"Porting {counted(len(pending), 'cubin')}", size)
        if self._executor is None:
            self._warm_up(pending)
            if self._jobs > 1 and len(pending) > 1 and size >= _WORTH_A_POOL:
                self._start_pool()
        if self._executor is None:
            for task in pending:
                self._keep(task, self._call(task))
        else:
            self._spread(pending, self._executor)

    def result(self, task: Task) -> Translation:
        self.prepare([task])
        result = self._results[self._key(task)]
        if isinstance(result, BadInput):
            raise result
        return result

    def _key(self, task: Task) -> tuple[bytes, Machine]:
        image = task.image
        if image not in self._digests:
            digest = hashlib.sha256(repr((image.sm, image.flags, image.stored_size, image.part)).encode())
            for chunk in chunks([image.stored]):
                digest.update(chunk)
            self._digests[image] = digest.digest()
        return self._digests[image], task.target

    def _call(self, task: Task) -> partial[Translation]:
        return partial(translate, task.image.packed(), task.image.sm, task.target, self._safe)

    def _warm_up(self, pending: list[Task]) -> None:
        """Port one cubin of middling size here, so that the workers do not each compile the loops."""
        from relower.jobs.porting.first_run import (
            compile_loops,  # loads the port, which an executor's caller never needs
        )

        task = pending.pop(len(pending) // 2)
        if self._jobs > 1:
            compile_loops(task.image.packed(), task.target)
        self._keep(task, self._call(task))

    def _start_pool(self) -> None:
        self._executor = ProcessPoolExecutor(self._jobs, initializer=_start_worker)
        self.callback(self._executor.shutdown, cancel_futures=True)
        with _signals_held():
            self._executor.submit(int)  # starts the workers

    def _spread(self, pending: list[Task], executor: Executor) -> None:
        """Largest first, so that no worker is left alone with a long one."""
        running: dict[Future[Translation], Task] = {}
        try:
            while pending or running:
                while pending and _has_room(list(running.values())):
                    task = pending.pop()
                    call = self._call(task)
                    running[executor.submit(call.func, *call.args)] = task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self._keep(running.pop(future), future.result)
        finally:
            for future in running:
                future.cancel()

    def _keep(self, task: Task, obtain: Callable[[], Translation]) -> None:
        try:
            result = obtain()
        except BadInput as error:
            self._results[self._key(task)] = error  # raised when the file that it is in asks for it
        else:
            if result.image:
                stored = self._spool.add(chunks([result.image.content]))
                result = replace(result, image=replace(result.image, content=stored))
            self._results[self._key(task)] = result
        self._progress.advance(task.image.size)


def _has_room(running: list[Task]) -> bool:
    return len(running) < _MOST_IN_FLIGHT and sum(len(task.image.stored) for task in running) < _IN_FLIGHT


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
