"""Streams and events. All work is done at once, which is one of the orders that streams allow."""

import time
from dataclasses import dataclass

from relower.standin.context import Context
from relower.standin.dispatch import Int, Needs, Unsigned, answers
from relower.standin.process import Action, Order
from relower.standin.status import Failure, Status

_DEFAULT_STREAMS = (0, 1, 2)  # the null, the legacy and the thread's own
_HIGHEST_PRIORITY = -5
_UNTIMED = 2


@dataclass(frozen=True)
class Stream:
    flags: int = 0
    priority: int = 0


@dataclass
class _Event:
    flags: int
    time: float | None = None


def stream_of(c: Context, handle: int) -> Stream:
    return Stream() if handle in _DEFAULT_STREAMS else c.get(handle, Stream)


@answers("cudaStreamCreate")
def create_stream(c: Context, result: int) -> None:
    c.give(result, Stream())


@answers("cudaStreamCreateWithFlags cuStreamCreate")
def create_with_flags(c: Context, result: int, flags: Unsigned) -> None:
    c.give(result, Stream(flags))


@answers("cudaStreamCreateWithPriority cuStreamCreateWithPriority")
def create_with_priority(c: Context, result: int, flags: Unsigned, priority: Int) -> None:
    c.give(result, Stream(flags, min(0, max(_HIGHEST_PRIORITY, priority))))


@answers("cudaStreamDestroy cuStreamDestroy cuStreamDestroy_v2")
def destroy_stream(c: Context, stream: int) -> None:
    c.drop(stream, Stream)


@answers("cudaStreamSynchronize cudaStreamQuery cuStreamSynchronize cuStreamQuery")
def await_stream(c: Context, stream: int) -> None:
    stream_of(c, stream)


@answers("cudaStreamGetFlags cuStreamGetFlags")
def flags_of(c: Context, stream: int, result: int) -> None:
    c.process.put(result, "I", stream_of(c, stream).flags)


@answers("cudaStreamGetPriority cuStreamGetPriority")
def priority_of(c: Context, stream: int, result: int) -> None:
    c.process.put(result, "i", stream_of(c, stream).priority)


@answers("cuStreamGetCtx")
def context_of(c: Context, stream: int, result: int) -> None:
    stream_of(c, stream)
    c.process.put(result, "Q", c.thread.contexts[-1])


@answers("cudaDeviceGetStreamPriorityRange cuCtxGetStreamPriorityRange")
def priorities(c: Context, lowest: int, highest: int) -> None:
    c.process.offer(lowest, "i", 0)
    c.process.offer(highest, "i", _HIGHEST_PRIORITY)


@answers("cudaStreamIsCapturing cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v3")
@answers("cuStreamIsCapturing cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v3")
def is_capturing(c: Context, stream: int, result: int) -> None:
    """Never: starting a capture fails."""
    stream_of(c, stream)
    c.process.put(result, "i", 0)


@answers("cudaThreadExchangeStreamCaptureMode cuThreadExchangeStreamCaptureMode", Needs.NOTHING)
def exchange_capture_mode(c: Context, mode: int) -> None:
    before, (c.thread.capture_mode,) = c.thread.capture_mode, c.process.get(mode, "i")
    c.process.put(mode, "i", before)


@answers("cudaStreamAddCallback cuStreamAddCallback")
def call_back(c: Context, stream: int, function: int, data: int) -> Order:
    stream_of(c, stream)
    c.process.read(function, 1)
    return Order(Action.CALL_BACK, function, stream, Status.SUCCESS, data)


@answers("cudaLaunchHostFunc cuLaunchHostFunc")
def call_host(c: Context, stream: int, function: int, data: int) -> Order:
    return call_back(c, stream, function, data)._replace(b=data)


@answers("cudaEventCreate")
def create_event(c: Context, result: int) -> None:
    c.give(result, _Event(0))


@answers("cudaEventCreateWithFlags cuEventCreate")
def create_event_with_flags(c: Context, result: int, flags: Unsigned) -> None:
    c.give(result, _Event(flags))


@answers("cudaEventDestroy cuEventDestroy cuEventDestroy_v2")
def destroy_event(c: Context, event: int) -> None:
    c.drop(event, _Event)


@answers("cudaEventRecord cudaEventRecordWithFlags cuEventRecord cuEventRecordWithFlags")
def record(c: Context, event: int, stream: int) -> None:
    stream_of(c, stream)
    c.get(event, _Event).time = time.perf_counter()


@answers("cudaEventSynchronize cudaEventQuery cuEventSynchronize cuEventQuery")
def await_event(c: Context, event: int) -> None:
    c.get(event, _Event)


@answers("cudaStreamWaitEvent cuStreamWaitEvent")
def order_after(c: Context, stream: int, event: int) -> None:
    stream_of(c, stream)
    c.get(event, _Event)


@answers("cudaEventElapsedTime cudaEventElapsedTime_v2 cuEventElapsedTime cuEventElapsedTime_v2")
def elapsed(c: Context, result: int, first: int, second: int) -> None:
    """The emulator's time, which says nothing of a card's."""
    start, end = c.get(first, _Event), c.get(second, _Event)
    if start.time is None or end.time is None or (start.flags | end.flags) & _UNTIMED:
        raise Failure(Status.INVALID_HANDLE)
    c.process.put(result, "f", 1000 * (end.time - start.time))
