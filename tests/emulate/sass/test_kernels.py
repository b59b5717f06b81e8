"""For every kernel of tests/kernels: the original, its ports and ptxas's own builds all give NumPy's result."""

from functools import cache

import pytest

from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench
from tests.emulate.sass.cases import CASES
from tests.targets import IS_WHOLE, SAMPLED, in_turn, sampled, targets_with
from tools.toolchain import KERNELS, cubin, kernel_source

NEEDS_HOST_HEADERS = {"coop", "cubsort", "gemm", "intmath", "local", "syscalls"}  # which NVRTC 11.8 lacks

WITH_64_WARPS = (80, 90, 100, 103)

# Where the port may refuse. Everything else must port.
MAY_BE_REFUSED = {
    "sr_total_smem_size": (90, 100, 103, 110, 120, 121),
    "mma_e4m3": (90, 100, 103, 110),
}
DIFFER_BY_TARGET = {"mma", "warp"}
WITHOUT_A_CASE = {
    "mbarrier": "refused, and not emulated",
    "generic_to_shared": "reads shared memory that nothing has written",
    "sr_clock": "a time",
    "sr_clock64": "a time",
    "sr_globaltimer": "a time",
    "sr_nwarpid": "a constant of the card that the source was built for",
    "sr_reserved_smem_offset_begin": "differs by architecture",
    "sr_reserved_smem_offset_end": "differs by architecture",
    "sr_reserved_smem_offset_cap": "differs by architecture",
}


def originals(case):
    source = kernel_source(case.file)
    if case.least_sm > 86:
        return [cubin(source, 89)]
    oldest = [] if case.file in NEEDS_HOST_HEADERS else [cubin(source, 86, toolkit="11.8")]
    return [cubin(source, 86), cubin(source, 80, toolkit="12.9"), *oldest]


def results(case, image, seed=0):
    bench = Bench(Emulator(seed, patience=200_000), image, case.kernel)
    case.check(bench)
    return bench.record


port = cache(retarget)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_native_builds_agree(case):
    source, virtual = kernel_source(case.file), max(86, case.least_sm)
    expected = results(case, cubin(source, virtual))
    for sm in (90, 120):
        assert results(case, cubin(source, sm, virtual=virtual), seed=sm) == expected, f"sm_{sm}"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_ports_agree(case):
    for original in originals(case):
        expected = results(case, original)
        for target in targets_with():
            for safe in (False, True):
                assert_port_agrees(case, original, target, safe, expected)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_sm_87_and_the_sampled_targets_agree(case):
    source, virtual = kernel_source(case.file), max(86, case.least_sm)
    builds = [cubin(source, sm, virtual=virtual) for sm in ((87, 86) if virtual == 86 else (89,))]
    expected = results(case, builds[0])
    for target in SAMPLED if case.file in DIFFER_BY_TARGET else sampled(in_turn(case.file)):
        assert results(case, cubin(source, target.sm, virtual=virtual), target.sm) == expected, target.name
        for original in builds if IS_WHOLE else builds[:1]:
            assert_port_agrees(case, original, target, False, expected)
    for target in targets_with() if IS_WHOLE else ():
        assert_port_agrees(case, builds[0], target, True, expected)
        assert_port_agrees(case, builds[0], target, False, expected)


def assert_port_agrees(case, original, target, safe, expected):
    ported = port(original, target, safe=safe)
    (refusal,) = [each.refusal for each in ported.outcomes if each.name == case.kernel]
    if case.kernel == "sr_warpid" and (read_cubin(original).sm in WITH_64_WARPS) != (target.sm in WITH_64_WARPS):
        assert refusal.reason == "FactOfSourceCard"
    elif refusal:
        assert target.sm in MAY_BE_REFUSED.get(case.kernel, ()), (target.name, refusal)
    else:
        assert results(case, ported.cubin, target.sm + safe) == expected, (target.name, safe)


def test_every_kernel_has_a_case_or_a_reason():
    files = [path.stem for path in KERNELS.glob("*.cu") if path.stem != "texture"]
    builds = [cubin(kernel_source(file), 89 if file in ("mma", "halfmath") else 86) for file in files]
    kernels = {each.name for build in builds for each in read_cubin(build).functions if each.is_kernel}
    assert kernels - CASES.keys() == WITHOUT_A_CASE.keys()
