"""python -m tools.op_db VERSION SM: compare each kernel that the samples reach with its source, once.

The run goes on where the last one ended; delete its folder to start again.
"""

import argparse
import gc
import json
import os
import re
import resource
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

from relower.standin.context import Options
from relower.standin.session import Session
from tools.ported_environment import ported_torch
from tools.toolchain import CACHE

_PATIENCE = 400_000  # steps of one launch
_CLOSED = re.compile("cublas|cudnn|cufft|cusolver|cusparse", re.IGNORECASE)
_SAVE_EVERY = 60  # seconds


def _cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _reports(folder: Path) -> list[dict]:
    return [json.loads(path.read_text()) for path in sorted(folder.glob("report-*.json"))]


def compared(folder: Path) -> set[str]:
    return {kernel["name"] for report in _reports(folder) for kernel in report["kernels"] if kernel["compared"]}


def run_once(python: Path, sm: int, folder: Path, only: list[str]) -> int:
    """Until the samples end, or a fault spoils their process."""
    command = [str(python), str(Path(__file__).with_name("samples.py")), str(folder / "cases.jsonl"), *only]
    # Kernels that torch has NVRTC compile are no ports, and take seconds each.
    options = Options(sm, compare=True, settled=compared(folder), patience=_PATIENCE, withheld=("nvrtc",))
    session, ended = Session(command, options, lambda text: print(text, flush=True)), threading.Event()
    report, started = folder / f"report-{len(_reports(folder)):04}.json", _cpu_seconds()

    def keep_saving() -> None:
        while not ended.wait(_SAVE_EVERY):
            session.write_report(report)

    threading.Thread(target=keep_saving, daemon=True).start()
    try:
        return session.run()
    except KeyboardInterrupt:  # the case at work has not crashed
        lines = (log := folder / "cases.jsonl").read_text().splitlines(keepends=True)
        log.write_text("".join(lines[:-1] if lines and "samples" not in json.loads(lines[-1]) else lines))
        raise
    finally:
        ended.set()
        session.write_report(report)
        with (folder / "seconds").open("a") as file:
            print(_cpu_seconds() - started, file=file)


def _verdict(sample: dict) -> str:
    if sample["verdict"] != "failed":
        return sample["verdict"]
    if "nvrtc" in sample["error"].lower():
        return "needs NVRTC"
    return "needs a closed library" if _CLOSED.search(sample["error"]) else "torch raised"


def summarise(folder: Path) -> None:
    reports = _reports(folder)
    cases = {row["case"]: row for row in map(json.loads, (folder / "cases.jsonl").read_text().splitlines())}
    samples = [(case, sample) for case, row in cases.items() for sample in row.get("samples", [{"verdict": "crashed"}])]
    print(f"{len(cases):,} operators and dtypes, {len(samples):,} samples")
    print(f"{sum(sample.get('backward', 0) for _, sample in samples):,} of them also ran backward")
    print(f"beside the CPU: {dict(Counter(_verdict(sample) for _, sample in samples))}")
    print("differing from it:", ", ".join(sorted({case for case, each in samples if each["verdict"] == "differs"})))
    print(f"{sum(kernel['count'] for report in reports for kernel in report['kernels']):,} launches")
    print(f"{len(compared(folder)):,} distinct kernels were compared with their source")
    for kind in ("differences", "faults"):
        print(f"{kind}: {sum(len(report[kind]) for report in reports)}")
    print(f"{sum(map(float, (folder / 'seconds').read_text().split())):,.0f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("sm", type=int)
    parser.add_argument("--python", type=Path, help="of an environment that has this torch, ported")
    parser.add_argument("--folder", type=Path, help="for the results")
    parser.add_argument("--only", nargs="+", default=[], metavar="OPERATOR")
    parser.add_argument("--summary", action="store_true", help="run nothing")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["OMP_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # as the command does
    folder = given.folder or CACHE / "op-db" / f"{given.version}-sm_{given.sm}"
    if not given.summary:
        python, log = given.python or ported_torch(given.version), folder / "cases.jsonl"
        folder.mkdir(parents=True, exist_ok=True)
        log.touch()
        size = -1
        while size < (size := log.stat().st_size):
            if not run_once(python, given.sm, folder, given.only):
                break
        else:
            sys.exit("the samples do not start")
    summarise(folder)
    sys.exit(any(report["differences"] for report in _reports(folder)))


if __name__ == "__main__":
    main()
