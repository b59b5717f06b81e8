"""From a call's name to the function that answers it, and from that function's errors to the library's codes."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Annotated, NamedTuple, TypeAlias, TypeVar

from relower.errors import BadInput, Refused
from relower.standin.context import PRIMARY, Context
from relower.standin.findings import Fault
from relower.standin.libraries import BLAS, BLAS_LT, DRIVER, NOT_SUPPORTED, NVML, RUNTIME, UNTOUCHED
from relower.standin.process import Action, Order
from relower.standin.status import IN_THE_DRIVER, Failure, Lacking, Status, require

# A parameter of type `int` is a pointer or a size. The upper half of a narrower one holds anything.
Int: TypeAlias = Annotated[int, "i4x"]
Unsigned: TypeAlias = Annotated[int, "I4x"]

Answer = TypeVar("Answer", bound=Callable[..., int | Order | None])

# These only describe the library, so the real one answers.
_HARMLESS = re.compile(r".*(Get(Cudart)?Version|Get(Error|Status)(String|Name)|GetProperty|GetLastError)(_v2)?")
_NOT_SUPPORTED_SINCE_CUDNN_9 = 3000
_IN_BLAS = {Status.INVALID_VALUE: 7, Status.INVALID_HANDLE: 1, Status.OUT_OF_MEMORY: 3, Status.NO_DEVICE: 1}
_BLAS_EXECUTION_FAILED, _NVML_INVALID_ARGUMENT = 13, 2


class Needs(Enum):
    NOTHING = auto()
    DEVICE = auto()  # an initialised driver
    CONTEXT = auto()  # a current one, that no fault has spoilt


class _Entry(NamedTuple):
    answer: Callable[..., int | Order | None]
    layout: str
    needs: Needs


ANSWERS: dict[str, _Entry] = {}


def answers(names: str, needs: Needs = Needs.CONTEXT) -> Callable[[Answer], Answer]:
    """The function takes the context and the call's first arguments. Unless it returns something, the call succeeds."""

    def register(answer: Answer) -> Answer:
        kinds = [kind for name, kind in answer.__annotations__.items() if name != "return"][1:]
        layout = "".join(getattr(kind, "__metadata__", "Q")[0] for kind in kinds)
        ANSWERS.update(dict.fromkeys(names.split(), _Entry(answer, layout, needs)))
        return answer

    return register


@cache
def _plain(name: str) -> str:
    """Work is done at once, so a default stream for each thread changes nothing."""
    return name.removesuffix("_ptsz").removesuffix("_ptds")


def dispatch(c: Context, name: str) -> Order:
    c.call = name = _plain(name)
    entry = ANSWERS.get(name)
    if not entry and c.library.real and _HARMLESS.fullmatch(name):
        return _forward(c, name)
    try:
        if not entry:
            raise Lacking("is not emulated")
        _prepare(c, entry.needs)
        result = entry.answer(c, *c.process.get(c.request.arguments, entry.layout))
        return result if isinstance(result, Order) else _returning(c, result or 0)
    except Failure as failure:
        status = failure.status
    except Lacking as lacking:
        c.findings.lack(name, str(lacking))
        status = Status.NOT_SUPPORTED
    except (BadInput, Refused) as error:  # from the readers of fatbins and cubins
        c.findings.note(f"{name} fails: {error}")
        status = Status.INVALID_IMAGE
    except MemoryError:
        status = Status.OUT_OF_MEMORY
    except ConnectionError:
        raise
    except Exception as error:  # the program must not hang, nor the run pass
        status = Status.UNKNOWN
        c.findings.fault(Fault(None, status.runtime_name, f"relower failed in {name}: {error!r}"))
    return _returning(c, _code(c, status))


def _returning(c: Context, result: int) -> Order:
    """With what lets the client answer the commonest calls itself."""
    is_settled = c.is_active and c.thread.contexts[-1:] == [PRIMARY] and not c.thread.last_error
    return Order(Action.RETURN, result, is_settled, c.fault)


def _forward(c: Context, name: str) -> Order:
    unknown = c.process.lasting("not emulated") if name.endswith(("String", "Name", "Error")) else 1
    path = UNTOUCHED + str(c.library.real).lstrip("/")
    return Order(Action.FORWARD, c.process.lasting(path), c.process.lasting(name), unknown)


def _prepare(c: Context, needs: Needs) -> None:
    if needs is Needs.NOTHING:
        return
    if c.library.kind == DRIVER:
        require(c.is_initialised, Status.NOT_INITIALIZED)
    c.initialise()
    if needs is Needs.CONTEXT:
        if not c.thread.contexts:
            require(c.library.kind != DRIVER, Status.INVALID_CONTEXT)
            c.thread.contexts.append(PRIMARY)
        c.is_active |= c.thread.contexts[-1] == PRIMARY
        require(not c.fault, c.fault)


def _code(c: Context, status: Status) -> int:
    kind = c.library.kind
    if kind == RUNTIME:
        c.thread.last_error = status
        return status
    if kind == DRIVER:
        return IN_THE_DRIVER.get(status, status)
    if status is not Status.NOT_SUPPORTED and kind in (BLAS, BLAS_LT, NVML):
        return _NVML_INVALID_ARGUMENT if kind == NVML else _IN_BLAS.get(status, _BLAS_EXECUTION_FAILED)
    return _NOT_SUPPORTED_SINCE_CUDNN_9 if kind == "cudnn" and c.library.major >= 9 else NOT_SUPPORTED.get(kind, 1)
