"""Which images a port takes, and which fatbins it leaves as they are."""

import json
from pathlib import Path

import pytest

import relower
from tests.containers import judges, samples
from tests.containers.judges import architectures
from tests.containers.samples import library
from tests.jobs.builds import ADA_ONLY, ARCH_GATED, OTHER, PLAIN, PROBE, built, gated, listing
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401


def grown(blob, *options, to="sm_120"):
    """Which fatbins of a library get an image."""
    output = port(blob, *options, to=to)[0]
    return [old != new for old, new in zip(judges.registered(blob), judges.registered(output), strict=True)]


@pytest.mark.parametrize("images", [("sm_80", "sm_89"), ("sm_80", "sm_89", "compute_80")])
def test_the_card_is_the_one_that_finds_bodies(images):
    output, report, _ = port(built(ADA_ONLY, *images))
    assert "STG" in listing(output)
    assert [(kernel["source"], kernel["stub"]) for kernel in report["kernels"]] == [("sm_89", False)]


def test_a_refusal_does_not_fall_back_on_an_empty_body():
    blob = built(ADA_ONLY.replace("ada_only", "add"), "sm_80", "broken_89")
    assert "UnknownInstruction" in writes_nothing(blob, 1)


def test_working_ptx_beside_a_fatbin_that_needs_a_port():
    blob = library(built(ADA_ONLY, "sm_80", "sm_89", "compute_89"), built(PLAIN, "sm_80"))
    assert grown(blob) == [False, True]
    assert "STG" in listing(judges.registered(port(blob, "--force")[0])[0])


def test_not_even_force_puts_an_empty_body_before_ptx():
    assert grown(library(built(ADA_ONLY, "sm_80", "compute_89"), built(PLAIN, "sm_80")), "--force") == [False, True]


@pytest.mark.parametrize("stub", ["", "__trap();", 'printf("built for %d\\n", __CUDA_ARCH__);', "assert(0);"])
def test_hollow_ptx_is_ported_over(stub):
    assert "STG" in listing(port(built(gated("< 900", stub), "sm_80", "compute_90"))[0])


def test_a_kernel_that_only_prints_is_no_sign_of_hollow_ptx():
    source = gated("< 0", 'printf("%f\\n", threadIdx.x * 1.5f);')
    assert "the driver compiles" in writes_nothing(built(source, "sm_80", "compute_90"), 0)


def test_each_has_a_body_that_the_other_lacks():
    blob = library(built(gated("< 900") + ADA_ONLY, "sm_80", "compute_90"), built(PLAIN, "sm_80"))
    assert "HidesCode: " in writes_nothing(blob, 1)
    assert grown(blob, "--partial") == [False, True]


def test_fatbins_that_share_a_probe_move_together():
    needy, tied, free = (PLAIN + PROBE, "sm_80"), (OTHER + PROBE, "sm_80", "compute_90"), (OTHER, "sm_80", "compute_90")
    assert grown(library(built(*needy), built(*tied), built(*free))) == [True, True, False]


@pytest.mark.parametrize("images", [("broken_80", "compute_90"), ("compute_90",), ("sm_80", "sm_120")])
def test_if_one_cannot_move_and_reports_another_architecture_none_does(images):
    blob = library(built(OTHER + PROBE, "sm_80"), built(PLAIN + PROBE, *images), built(OTHER, "sm_80"))
    line = writes_nothing(blob, 1)
    assert "SharedProbe" in line
    assert "any_name<void>" in line
    assert grown(blob, "--partial") == [False, False, True]


@pytest.mark.parametrize("images", [("broken_80", "compute_80"), ("compute_80",)])
def test_one_that_stays_and_reports_the_same_architecture_holds_nothing_back(images):
    assert grown(library(built(OTHER + PROBE, "sm_80"), built(PLAIN + PROBE, *images))) == [True, False]


def test_no_trap_hides_older_ptx():
    blob = library(built(PLAIN + OTHER, "broken_86", "compute_75"), built(OTHER, "sm_86"))
    assert grown(blob, "--partial") == [False, True]
    report = json.loads(Path("report.json").read_text())
    assert sorted(str(kernel["reason"]) for kernel in report["kernels"]) == ["HidesCode", "None", "UnknownInstruction"]


def test_a_trap_may_stand_before_hollow_ptx():
    source = gated(">= 800").replace("gated", "add") + OTHER
    assert "BPT.TRAP" in listing(port(built(source, "broken_86", "compute_75"), "--partial")[0])


def test_no_trap_hides_nvidias_code_for_a_sister_card():
    blob = library(built(PLAIN + OTHER, "broken_86", "sm_120"), built(OTHER, "sm_86"))
    assert grown(blob, "--partial", "--force", to="sm_121") == [False, True]


@pytest.mark.parametrize(
    "arguments", [(PLAIN, "broken_86"), (PLAIN + PROBE, "broken_86"), (PLAIN + OTHER, "broken_86", "compute_75")]
)
def test_a_file_in_which_nothing_was_ported_stays_as_it_is(arguments):
    blob = built(*arguments)
    printed = writes_nothing(blob, 0, "--partial")
    assert "ported 0 of" in printed
    assert "nothing in it was ported for sm_120, so it stays as it is" in printed
    assert relower.port_bytes(blob, "sm_120", partial=True) == blob
    assert "--partial" not in writes_nothing(blob, 1)


def test_kernels_that_are_empty_in_every_source_are_named():
    printed = port(library(built(ARCH_GATED + PROBE, "sm_80", "sm_86"), built(PROBE, "sm_86")), to="sm_90")[2]
    assert "1 kernel empty in every source, which host code may pick on a newer card: hopper_only\n" in printed


def kernel(declaration):
    return f"__global__ void {declaration} {{ *p = 1; }}"


@pytest.mark.parametrize(
    ("source", "product"),
    [
        ('extern "C" ' + kernel("ncclDevKernel_standin(int* p)"), "NCCL"),
        (kernel("ncclKernel_AllReduce_RING_LL_Sum_float(int* p)"), "NCCL"),
        (f"namespace cudnn::ops {{ {kernel('scale(int* p)')} }}", "cuDNN"),
        ('extern "C" ' + kernel("ampere_sgemm_128x64_nn(int* p)"), "cuBLAS"),
        ("template <class T> struct kernel_arguments_t; " + kernel("fft(int* p, kernel_arguments_t<int>*)"), "cuFFT"),
    ],
)
def test_nvidias_libraries_are_left_alone_when_linked_statically(source, product):
    theirs = built(source, "sm_80")
    assert f"NVIDIA's {product}, linked statically" in writes_nothing(library(theirs), 0, "--force")
    (finding,) = relower.doctor(save("framework.so", library(theirs)), "sm_120").packages
    assert (finding.verdict, finding.command) == ("cannot-help", None)
    output, report, printed = port(library(theirs, built(PLAIN, "sm_80")))
    assert list(map(architectures, judges.registered(output))) == [[80], [80, 120]]
    assert report["nvidia_libraries"] == [product]
    assert f"1 fatbin of NVIDIA's {product} left alone" in printed


def test_a_plain_name_between_two_fatbins_of_one_such_library_is_left_alone_too():
    names = ("mine", "ampere_sgemm_32x32_nn", "scal_kernel", "ampere_gcgemm_64x32_upper_nt", "mine_too")
    output, _, printed = port(library(*(built('extern "C" ' + kernel(f"{name}(int* p)"), "sm_80") for name in names)))
    assert list(map(architectures, judges.registered(output))) == [[80, 120], [80], [80], [80], [80, 120]]
    assert "3 fatbins of NVIDIA's cuBLAS left alone" in printed


def test_kernels_with_similar_names_are_ported():
    names = (
        "my_ncclDevKernel_sum",
        "nccl_allreduce",
        "ncclKernel_mine",
        "cublas_like_gemm",
        "ampere_sgemm_mine",
    )
    source = "struct curandStateXORWOW; struct cudnnTensorStruct;\n"
    source += "\n".join(kernel(f"{name}(int* p, curandStateXORWOW*, cudnnTensorStruct*)") for name in names)
    for space in ("cub", "thrust", "cutlass", "mine::cudnn", "cudnn_frontend"):
        source += f"namespace {space} {{ {kernel('memset32(int* p)')} }}"
    assert port(built(source, "sm_80"))[1]["totals"] == {"kernels": 10, "ported": 10, "refused": 0}


def test_a_wheel_in_which_nothing_was_ported_is_not_written():
    wheel = samples.wheel(Path("in"), {"k.so": library(built(PLAIN, "broken_87", "compute_80"))})
    assert "stays as it is" in writes_nothing(wheel, 0, "--partial")
