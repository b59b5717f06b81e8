"""Plant faults in ports, and count those that the checks catch, beside basalt-sass on the timing faults.

usage: python -m benchmarks.mutations [--to ARCH] [--quick] [--basalt PROGRAM]

basalt-sass reads only sm_120. --quick plants faults only in the test kernels and two small wheels.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from relower.arch import SM120, Target, parse_target
from relower.check import check_cubin
from relower.containers.cubin import Cubin
from relower.errors import Refused
from tools import mutants, native_code, toolchain
from tools.mutants import Mutant, Subject

PER_KIND = 40
LARGEST_CUBIN = 400_000  # bytes
SMALL_CUBIN = 100_000


def subjects(target: Target, quick: bool) -> list[Subject]:
    cubins = [*native_code.kernels(86), *native_code.kernels(80)]
    for wheel, sm, step in (
        ("cpm-kernels", 86, 1),
        ("torchvision", 86, 1),
        ("autoawq-kernels", 86, 1),
        ("spconv-cu118", 86, 40),
        ("faiss-gpu-cu11", 80, 4),
    )[: 2 if quick else None]:
        cubins += [each for each in native_code.images(wheel, sm)[::step] if len(each) < LARGEST_CUBIN]
    found = []
    for cubin in cubins:
        for safe in (False, True):
            try:
                found += mutants.subjects(cubin, target, safe=safe)
            except Refused:
                continue
    return found


def failed_checks(subject: Subject, cubin: Cubin) -> set[str]:
    def alone(whole: Cubin) -> Cubin:
        return replace(whole, functions=(whole.functions[subject.number],), parts=[whole.parts[subject.number]])

    (verdict,) = check_cubin(alone(cubin), alone(subject.source), known_forms=True)
    return {finding.check for finding in verdict.findings}


@cache
def basalt_findings(program: str, blob: bytes) -> dict[str, Counter[str]]:
    """Its errors and warnings, by kernel; the name is blank if the cubin has only one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cubin").write_bytes(blob)
        command = [Path(program).absolute(), "--cuda-bin", toolchain.BIN, "verify", "--limit", "1000000", "k.cubin"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    findings: dict[str, Counter[str]] = defaultdict(Counter)
    if not output:  # nvdisasm rejected the cubin
        return defaultdict(lambda: Counter(["rejected"]))
    for paragraph in output.split("\n\n")[1:]:
        lines = [line.strip() for line in paragraph.splitlines() if not line.startswith("      ")]
        findings[lines[0] if " " not in lines[0] else ""].update(lines)
    return findings


def basalt_catches(program: str, planted: list[Mutant]) -> int:
    """A catch is anything that it says about a mutant and not about the port. Mutants share runs where they can."""
    runs: dict[tuple[bytes, int], list[Mutant]] = defaultdict(list)
    turns: Counter[tuple[bytes, int]] = Counter()
    for each in planted:
        turns[each.subject.blob, each.subject.number] += 1
        runs[each.subject.blob, turns[each.subject.blob, each.subject.number]].append(each)
    caught = 0
    for (blob, _), run in runs.items():
        changed = bytearray(blob)
        for each in run:
            start = each.subject.ported.layout.sections[each.subject.ported.parts[each.subject.number].text].content
            place = blob.index(start)
            changed[place : place + len(start)] = each.cubin().functions[each.subject.number].code
        before, after = basalt_findings(program, blob), basalt_findings(program, bytes(changed))
        caught += sum(any(after[name] - before[name] for name in (each.subject.function.name, "")) for each in run)
    return caught


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--basalt", metavar="PROGRAM")
    parser.add_argument("--to", type=parse_target, default=SM120)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    basalt, everything = options.basalt, subjects(options.to, options.quick)
    # basalt-sass reads a whole cubin for each run, and a mutant is written into the one place that holds its code.
    small = [each for each in everything if len(each.blob) < SMALL_CUBIN and each.blob.count(each.function.code) == 1]
    assert not any(failed_checks(each, each.ported) for each in everything), "a port fails before any fault is planted"
    totals: Counter[str] = Counter()
    print(f"{'':46}{'planted':>8}{'caught':>8}{'hazards':>8}{'forms':>8}{'equiv.':>8}{'basalt':>8}")
    for kind in mutants.KINDS:
        is_timing = kind in mutants.TIMING_KINDS
        planted = mutants.sample(kind, small if is_timing else everything, PER_KIND)
        verdicts = [failed_checks(each.subject, each.cubin()) for each in planted]
        counts = Counter(planted=len(planted), caught=sum(map(bool, verdicts)))
        counts.update(check for each in verdicts for check in each)
        theirs = basalt_catches(basalt, planted) if basalt and is_timing else None
        figures = (counts[name] for name in ("planted", "caught", "hazards", "known forms", "equivalence"))
        print(f"{kind:46}{''.join(f'{each:8}' for each in figures)}{'' if theirs is None else theirs:>8}", flush=True)
        for survivor in (each for each, verdict in zip(planted, verdicts, strict=True) if not verdict):
            print(f"    survived: {survivor}")
        totals.update(counts, kinds=bool(planted))
        if is_timing:
            totals.update(timing=len(planted), timing_caught=counts["caught"], basalt=theirs or 0)
    share = totals["caught"] / totals["planted"]
    print(f"caught {totals['caught']:,} of {totals['planted']:,} faults of {totals['kinds']} kinds: {share:.2%}")
    print(
        f"timing faults: {totals['timing_caught']} of {totals['timing']}"
        + f", basalt-sass {totals['basalt']}" * bool(basalt)
    )
    sys.exit(share < 0.99)


if __name__ == "__main__":
    main()
