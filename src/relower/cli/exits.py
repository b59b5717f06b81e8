"""How every command ends: one line on standard error and an exit code, never a traceback."""

from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from typing import NoReturn, ParamSpec

import typer

from relower.cli.terminal import keep_stdout_for, warn
from relower.errors import BadInput, RelowerError, Unavailable
from relower.interrupts import raise_if_interrupted

Arguments = ParamSpec("Arguments")


class ExitCode(IntEnum):
    DONE = 0
    REFUSED = 1  # or a check that failed
    BAD_INPUT = 2
    SYSTEM = 3
    INTERRUPTED = 130


def exit_code(error: Exception) -> ExitCode:
    if isinstance(error, BadInput):
        return ExitCode.BAD_INPUT
    is_refusal = isinstance(error, RelowerError) and not isinstance(error, Unavailable)
    return ExitCode.REFUSED if is_refusal else ExitCode.SYSTEM


def with_exit_codes(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    @wraps(command)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            try:
                command(*args, **kwargs)
            except Exception:
                raise_if_interrupted()
                raise
        except (BrokenPipeError, typer.Exit, typer.Abort, typer.BadParameter):
            raise  # Typer's own; if the reader has gone, it leaves quietly
        except Exception as error:
            from relower.jobs.failures import one_line

            fail(exit_code(error), one_line(error))
        except KeyboardInterrupt:
            fail(ExitCode.INTERRUPTED, "interrupted")
        finally:
            keep_stdout_for()

    return guarded


def fail(code: ExitCode, message: str) -> NoReturn:
    warn(f"relower: {message}", style="red")
    raise typer.Exit(code)
