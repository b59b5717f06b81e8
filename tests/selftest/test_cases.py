import zipfile
from functools import cache

import numpy as np
import pytest

from relower.arch import SM90, SM120, SM121
from relower.containers.cubin import read_cubin
from relower.containers.fatbin import read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.emulate.sass import Emulator
from relower.sass.codec import decode
from relower.sass.text import show
from relower.selftest import child
from relower.selftest.cases import BUILDS, CASES
from relower.selftest.images import ARCHIVE, PTX, Porter, shipped
from tests.containers.samples import nvidia_fatbin
from tools.build_selftest import FOLDER, build
from tools.toolchain import assemble

BY_NAME = {case.name: case for case in CASES}
porter = cache(lambda target: Porter(target, emulated=True))


def test_the_archive_is_built_from_the_source():
    with zipfile.ZipFile(FOLDER / ARCHIVE) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == build(), "run `make selftest-kernels`"
    assert [shipped("plain", f"{name}.cubin")[8] for name in BUILDS] == [7, 7, 8, 8]


# The test of an installation runs every case for sm_120, whose code sm_121 shares.
@pytest.mark.parametrize(
    ("target", "case"),
    [(SM90, case) for case in CASES if 90 in case.targets] + [(SM121, case) for case in CASES if not case.tests_code],
    ids=lambda each: each.name,
)
def test_the_cases_pass_in_the_emulator(target, case):
    task = porter(target).task(case)
    assert [(run.status, run.detail) for run in child.runs(task)] == [("passed", "")] * (1 + len(task.variants))


@pytest.mark.parametrize("kernel", sorted({case.kernel for case in CASES if case.builds}))
def test_a_build_of_the_shipped_ptx_gives_the_same_varied_results(kernel):
    """On a card that build is the reference, so it must not differ from the originals for reasons of its own."""
    results, module = [], next(case.module for case in CASES if case.kernel == kernel)
    ptx = shipped(module, PTX)
    for seed, image in enumerate((shipped(module, "sm_86-abi7.cubin"), assemble(ptx, 90), assemble(ptx, 120))):
        emulator = Emulator(seed, patience=10**5)
        results.append(child._call(kernel, 2, 256, 3).run(emulator, emulator.load(image)).buffers)
    assert all(np.array_equal(each[at], results[0][at]) for each in results for at in each)
    assert len(np.unique(results[0][1])) >= 256


def ported_text(name, *, safe):
    case = BY_NAME[name]
    for variant in porter(SM120).task(case).variants:
        if variant.safe == safe:
            (kernel,) = [each for each in read_cubin(variant.image).functions if each.name == case.kernel]
            yield kernel, "\n".join(map(show, decode(kernel.code, SM120.isa)))


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("scaled-shared-addresses", [".X4", ".X8", ".X16"]),
        ("divergent-warpsync", ["WARPSYNC R", "SHFL", "VOTE"]),
        ("plain-bssy", ["BSSY B", "BSYNC B", "BREAK B", "REDUX"]),
        ("jump-table", ["BRX"]),
        ("calls", ["CALL.REL.NOINC R", "BMOV"]),
        ("generic-pointers", ["SR_SWINHI", "QSPC", "LD.E"]),
        ("tensor-cores", ["LDGSTS", "LDSM", "HMMA", "IMMA"]),
        ("half-precision", ["MUFU.EX2.F16", "BF16"]),
    ],
)
def test_a_case_holds_the_code_that_it_asks_about(name, marks):
    for _, text in ported_text(name, safe=False):
        assert [mark for mark in marks if mark not in text] == []


def test_safe_ports_are_the_control():
    assert not any(".X4" in text for _, text in ported_text("scaled-shared-addresses", safe=True))
    for (_, safe), (_, tuned) in zip(
        *(ported_text("preloaded-uniforms", safe=each) for each in (True, False)), strict=True
    ):
        assert tuned.partition("BRA")[0].count("LDCU") > safe.count("LDCU") + 3


def test_the_address_cases_differ_in_their_relocations():
    assert all(kernel.relocations for kernel, _ in ported_text("code-relocations", safe=False))
    assert all(
        "c[0x4]" in text and not kernel.relocations for kernel, text in ported_text("bank-4-addresses", safe=False)
    )


@pytest.mark.parametrize(
    ("name", "flag", "has_copy"),
    [
        ("fatbin-lazy", 2, True),
        ("fatbin-no-compat", 2, False),
        ("flag-04-fatbin", 4, True),
        ("flag-04-no-compat", 4, False),
    ],
)
def test_fatbins_are_packed_as_their_cases_say(name, flag, has_copy):
    image = porter(SM120).task(BY_NAME[name]).variants[0].image
    old, new = read_fatbin(Span.of(image), 0, Limits()).images
    assert (old.sm, new.sm, new.packed().unpack()[48], bool(new.flags >> 24 & 1)) == (86, 120, flag, has_copy)


def test_fatbins_are_marked_for_the_host_as_nvidia_marks_them():
    ours = porter(SM90).task(BY_NAME["fatbin-lazy"]).variants[0].image
    theirs = nvidia_fatbin([(86, shipped("plain", "sm_86-abi7.cubin"), b"k")], "-64", "-host=linux")
    marks = [image.flags & 0xFF for each in (ours, theirs) for image in read_fatbin(Span.of(each), 0, Limits()).images]
    assert marks == [0x11] * 3


@pytest.mark.parametrize("build", BUILDS)
def test_only_the_cases_about_relocations_load_a_module_that_has_any(build):
    cubin = read_cubin(shipped("plain", f"{build}.cubin"))
    assert not any(each.relocations for each in (*cubin.functions, *cubin.data.values()))
