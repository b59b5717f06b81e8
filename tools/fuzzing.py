"""Run numbered inputs under caps on time and memory, and count their fates."""

import multiprocessing
import resource
import signal
import tempfile
import traceback
from pathlib import Path

SECONDS, MEMORY = 10, 2 << 30
FATES = ("accepted", "rejected", "FAILED")


def fuzz(attempts, count=100_000, first=0):
    """Each attempt takes a number and a scratch folder, and tells whether that input was accepted."""
    failures = 0
    for kind, attempt in attempts.items():
        number, tally = multiprocessing.RawValue("q", first), multiprocessing.RawArray("q", len(FATES))
        while number.value < first + count:
            worker = multiprocessing.Process(target=_work, args=(kind, attempt, number, first + count, tally))
            worker.start()
            worker.join()
            if worker.exitcode:
                print(f"input {number.value} ({kind}) ended its process with {worker.exitcode}", flush=True)
                tally[2] += 1
                number.value += 1
        print(f"{kind}: {', '.join(f'{times:,} {fate}' for times, fate in zip(tally, FATES, strict=True))}", flush=True)
        failures += tally[2]
    return bool(failures)


def _work(kind, attempt, number, end, tally):
    """A hang or a crash ends this process, and `number` tells where."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    with tempfile.TemporaryDirectory() as folder:
        while number.value < end:
            signal.alarm(SECONDS)
            try:
                tally[not attempt(number.value, Path(folder))] += 1
            except Exception:
                tally[2] += 1
                print(f"input {number.value} ({kind}):\n{traceback.format_exc(limit=-2)}", flush=True)
            number.value += 1
