"""Run the hazard check on native code, and every check on the ports of whole wheels.

usage: python -m benchmarks.checks native | ports WHEEL... | unmined SM MILLIONS FILE.whl...
"""

import math
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from relower.arch import SM90, SM120
from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.errors import Refused
from relower.retarget import retarget
from tools import corpus, native_code, toolchain


def native() -> int:
    """ptxas is taken to be right, so any finding is a false alarm."""
    alarms = 0
    for sm in native_code.SHIPPED:
        for half, cubins in zip(("mined", "held out"), native_code.halves(sm), strict=True):
            alarms += _alarms(f"sm_{sm}, {half}", cubins)
    return alarms


def unmined(sm: int, millions: float, wheel: Path) -> int:
    """Up to so many instructions of a wheel's own code for `sm`, or else of its PTX, built now."""
    cubins: Iterable[bytes] = native_code.images(wheel, sm)
    if not cubins:
        modules = native_code.images(wheel, None)
        newest = max(map(_virtual_sm, modules))
        cubins = (toolchain.assemble(each, sm) for each in sorted(modules, key=len) if _virtual_sm(each) == newest)
    return _alarms(f"sm_{sm}, {wheel.name}", cubins, millions * 1e6)


def _virtual_sm(ptx: bytes) -> int:
    return int(re.findall(rb"\.target\s+sm_(\d+)", ptx)[0])


def _alarms(title: str, cubins: Iterable[bytes], most: float = math.inf) -> int:
    totals: Counter[str] = Counter()
    for cubin in cubins:
        for verdict in check_cubin(read_cubin(cubin), known_forms=False):
            totals["instructions" if verdict.is_checkable else "not checkable"] += verdict.instructions
            for finding in verdict.findings if verdict.is_checkable else ():
                totals["findings"] += 1
                print(f"    {verdict.name[:60]}: {finding}")
        if totals["instructions"] >= most:
            break
    figures = (f"{totals[name]:,} {name}" for name in ("instructions", "not checkable", "findings"))
    print(f"{title}: {', '.join(figures)}", flush=True)
    return totals["findings"]


def ports(wheel: str) -> int:
    """The time of the checks stands beside that of the port that they judge."""
    cubins, failures = native_code.images(wheel, int(corpus.WHEELS[wheel]["source_arch"][3:])), 0
    check_cubin(read_cubin(retarget(cubins[0], SM120).cubin), read_cubin(cubins[0]), known_forms=True)
    for target, safe in ((SM120, False), (SM90, False), (SM120, True), (SM90, True)):
        totals: Counter[str] = Counter()
        for cubin in cubins:
            start = time.process_time()
            try:
                ported = retarget(cubin, target, safe=safe)
            except Refused:
                continue
            middle = time.process_time()
            verdicts = check_cubin(read_cubin(ported.cubin), read_cubin(cubin), known_forms=True)
            totals.update(port=middle - start, check=time.process_time() - middle, functions=len(verdicts))
            totals.update(instructions=sum(each.instructions for each in verdicts))
            for verdict in verdicts:
                totals.update(ported=not verdict.traps, failed=bool(verdict.findings))
                if verdict.findings:
                    print(f"    {verdict.name[:60]}: {verdict.findings[0]}")
        speeds = (
            f"{name} {totals['instructions'] / totals[name] / 1e6:.1f} M instructions/s" for name in ("port", "check")
        )
        counts = (
            f"{totals['ported']:,} of {totals['functions']:,} functions ported, {totals['failed']:,} failed a check"
        )
        print(f"{wheel}, {target.name}{' --safe' * safe}: {counts}; {', '.join(speeds)}", flush=True)
        failures += totals["failed"]
    return failures


if __name__ == "__main__":
    if sys.argv[1] == "unmined":
        sys.exit(bool(sum(unmined(int(sys.argv[2]), float(sys.argv[3]), Path(each)) for each in sys.argv[4:])))
    sys.exit(bool(native() if sys.argv[1] == "native" else sum(map(ports, sys.argv[2:]))))
