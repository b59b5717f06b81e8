"""How every command ends: one line on standard error and an exit code, never a traceback."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from enum import IntEnum
from functools import wraps
from typing import NoReturn, ParamSpec

import typer

from relower.cli.terminal import warn
from relower.errors import BadInput, RelowerError, Unavailable

Arguments = ParamSpec("Arguments")


class ExitCode(IntEnum):
    DONE = 0
    REFUSED = 1  # or a check that failed
    BAD_INPUT = 2
    SYSTEM = 3
    INTERRUPTED = 130


def with_exit_codes(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    @wraps(command)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except BadInput as error:
            fail(ExitCode.BAD_INPUT, str(error))
        except Unavailable as error:
            fail(ExitCode.SYSTEM, str(error))
        except RelowerError as error:
            fail(ExitCode.REFUSED, str(error))
        except BrokenPipeError:
            raise  # the reader has gone, and Typer leaves quietly
        except OSError as error:
            fail(ExitCode.SYSTEM, f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except MemoryError:
            fail(ExitCode.SYSTEM, "out of memory")
        except BrokenExecutor:
            fail(ExitCode.SYSTEM, "a worker process was killed, perhaps for lack of memory: try --jobs 1")
        except KeyboardInterrupt:
            fail(ExitCode.INTERRUPTED, "interrupted")

    return guarded


def fail(code: ExitCode, message: str) -> NoReturn:
    warn(f"relower: {message}", style="red")
    raise typer.Exit(code)
