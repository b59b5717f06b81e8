"""Ctrl-C as a KeyboardInterrupt that cannot get lost.

Python drops an exception that is raised in a finalizer or in a callback from C, and some libraries turn it into
another. This module loads before all the others, so it imports next to nothing.
"""

import _thread
import os
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType

EXIT_CODE = 130
_SECONDS_TO_RETRY = 0.005

_heard: int | None = None
_is_owed = False  # it was heard, and is not yet unwinding the stack


def run_interruptibly(program: Callable[[], None]) -> None:
    """For a process's main function. SIGTERM unwinds too, so that temporary files are removed."""
    is_heeded = signal.getsignal(signal.SIGINT) != signal.SIG_IGN  # as it is for a script's background jobs
    numbers = (signal.SIGTERM, signal.SIGINT) if is_heeded else (signal.SIGTERM,)
    sys.unraisablehook = _on_dropped
    try:
        try:
            for number in numbers:
                signal.signal(number, _on_signal)
            program()
        finally:
            for number in numbers:
                signal.signal(number, lambda *_: os._exit(EXIT_CODE))  # nothing is left to unwind
    finally:
        if _heard:
            sys.exit(EXIT_CODE)


def raise_if_interrupted() -> None:
    """Call it before a step that must not follow Ctrl-C, and where any exception is caught."""
    global _is_owed
    if _heard:
        _is_owed = False
        raise KeyboardInterrupt


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _heard
    _heard = number
    while frame:
        if frame.f_globals.get("__name__", "").startswith("llvmlite.binding") or frame.f_code is _on_dropped.__code__:
            return _try_again(number)  # LLVM would carry on with what its callback left half done
        frame = frame.f_back
    raise_if_interrupted()


def _on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    if _heard and isinstance(dropped.exc_value, KeyboardInterrupt):
        _try_again(_heard)
    elif not _heard:  # else it comes from an object that was left half made
        sys.__unraisablehook__(dropped)


def _try_again(number: int) -> None:
    def later() -> None:
        time.sleep(_SECONDS_TO_RETRY)
        if _is_owed:
            _thread.interrupt_main(signal.Signals(number))

    global _is_owed
    _is_owed = True
    _thread.start_new_thread(later, ())
