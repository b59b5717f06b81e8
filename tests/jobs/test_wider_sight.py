"""What no RECORD lists, NVIDIA's libraries, and the compilers that run later."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

import relower
from relower.jobs.diagnosis.compilers import compilers_among
from relower.jobs.diagnosis.pins import relaxations
from relower.jobs.environment.finders import packages_in
from tests.containers import judges
from tests.containers.samples import fatbin, library, ptx_entry
from tests.jobs import stacks
from tests.jobs.commands import environment, in_empty_folder, install, run, save  # noqa: F401
from tests.jobs.test_installed import exit_code, forked
from tools import toolchain

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

FIX, UNDO = ["fix", "--to", "120", "--yes"], ["undo", "--all", "--yes"]


@pytest.fixture
def site(monkeypatch):
    for name, value in {"VIRTUAL_ENV": "env", **stacks.settings("index")}.items():
        monkeypatch.setenv(name, value)
    return environment("env")[1]


def diagnosis(*words, to="120", code=0):
    result = json.loads(run("doctor", "--to", to, "--json", *words, code=code).stdout)
    return result | {"packages": {each["name"]: each for each in result["packages"]}}


def in_conda(name, version, files):
    for path, content in files.items():
        save(Path("env", path), content)
    record = {"name": name, "version": version, "files": list(files)}
    return save(f"env/conda-meta/{name}-{version}-0.json", json.dumps(record).encode())


def is_ported(path):
    return relower.doctor(path, "sm_120").packages[0].verdict == "native"


@pytest.mark.parametrize("hook", ["demo.pth", "__editable___demo_finder.py"])
def test_an_editable_install_keeps_its_library_and_the_original_through_an_uninstall(site, hook):
    built = save("project/demo/k.so", library()).absolute()
    save("project/build/demo/k.so", library())
    pointer = str(built.parents[1]) if hook.endswith(".pth") else f"MAPPING = {{'demo': {str(built.parent)!r}}}"
    url = json.dumps({"url": built.parents[1].as_uri(), "dir_info": {"editable": True}})
    install(site, {hook: pointer.encode(), "demo-1.0.dist-info/direct_url.json": url.encode()})
    before = judges.tree(Path("project")), judges.tree(site)
    assert diagnosis()["packages"]["demo"]["files"] == [str(built)]
    run(*FIX)
    assert is_ported(built)
    run(*UNDO)
    assert (judges.tree(Path("project")), judges.tree(site)) == before
    run(*shlex.split(diagnosis()["packages"]["demo"]["command"])[1:])
    subprocess.run([sys.executable, "-m", "uv", "pip", "uninstall", "--python", "env", "demo"], check=True)
    assert is_ported(built)
    run("undo", "--in-place", "project")
    assert judges.tree(Path("project")) == before[0]


def test_torchs_extension_cache(site):
    install(site, {"torch/version.py": b"cuda = '12.1'\n"}, "torch", "2.4.1")
    save("extensions/fused/build.ninja", b"")
    built, before = save("extensions/fused/fused.so", library()), judges.tree(Path("extensions"))
    (found,) = diagnosis("--check", code=1)["packages"].values()
    run(*shlex.split(found["command"])[1:])
    assert is_ported(built)
    diagnosis("--check")
    run(*UNDO)
    assert judges.tree(Path("extensions")) == before


def test_files_in_place(site):
    files = [save(name, library()) for name in ("libs/a.so", "libs/deep/b.so")]
    Path("libs/a.so.1").symlink_to("a.so")
    before = judges.tree(Path("libs"))
    assert "Undo with: relower undo --in-place libs" in run("port", "--in-place", "libs", "--to", "120").stdout
    assert {each.verdict for each in relower.doctor("libs", "sm_120").packages} == {"native"}  # backups are not read
    run("port", "--in-place", "libs/a.so.1", "--to", "90")
    run("undo", "--in-place", files[0])
    assert list(map(is_ported, files)) == [False, True]
    run("undo", "--in-place", "libs")
    assert judges.tree(Path("libs")) == before
    assert "gone: no such file" in run("port", "--in-place", "gone", "--to", "120", code=2).stderr
    install(site, {"demo/k.so": library()})
    assert "port --installed demo" in run("port", "--in-place", site / "demo", "--to", "120", code=2).stderr


@pytest.mark.parametrize("command", [["port", "--in-place"], ["port"], ["doctor"]])
@pytest.mark.parametrize("name", [".relower-199401285d3485f7.tmp", ".relower-199401285d3485f7.part.tmp"])
def test_what_a_killed_run_left_is_no_input(command, name):
    save("libs/a.so", library())
    save(f"libs/{name}", library()[:-100])
    assert ".relower-" not in run(*command, "libs", "--to", "120").output


def test_conda_packages_go_by_their_own_names(site):
    inside = site.relative_to(Path("env").absolute())
    files = {f"{inside}/torch/k.so": library(), f"{inside}/torch-2.4.1.dist-info/METADATA": b"Name: torch\n"}
    in_conda("pytorch", "2.4.1", files)
    in_conda("magma", "2.8.0", {"lib/libmagma.so": library()})
    in_conda("nsight-compute", "2023.1", {"lib/libinjection.so": library()})
    before = judges.tree(Path("env"))
    assert list(diagnosis()["packages"]) == ["magma", "pytorch"]
    run(*FIX)
    assert [is_ported(f"env/lib/lib{name}.so") for name in ("magma", "injection")] == [True, False]
    diagnosis("--check")
    run(*UNDO)
    assert judges.tree(Path("env")) == before


def test_backups_that_conda_leaves_behind_are_set_aside(site):
    record = in_conda("magma", "2.8.0", {"lib/libmagma.so": library()})
    run(*FIX)
    record.unlink(), Path("env/lib/libmagma.so").unlink()
    in_conda("magma", "2.9.0", {"lib/libmagma.so": library(fatbin(120))})
    assert "magma-2.8.0-0.relower.old1" in run(*UNDO).stderr
    assert Path("env/lib/libmagma.so").read_bytes() == library(fatbin(120))


def test_nvidias_libraries_from_conda_get_condas_command(site):
    in_conda("cuda-version", "12.1", {})
    in_conda("libcublas", "12.1.0.26", {"lib/libcublas.so.12": library(fatbin(86))})
    save("env/conda-meta/history", b"# cmd: /usr/bin/micromamba create -p env\n")
    words = shlex.split(json.loads(run(*FIX, "--json").stdout)["next"])
    assert (words[:2], words[-2:]) == (["micromamba", "install"], ["cuda-version=12.8", "libcublas>=12.8,<13"])
    assert shlex.split(diagnosis("--check", code=1)["packages"]["libcublas"]["command"]) == words


def test_a_damaged_conda_record_hides_nothing_else(site):
    in_conda("magma", "2.8.0", {"lib/libmagma.so": library()})
    save("env/conda-meta/cut-1-0.json", b'{"name": ')
    found = diagnosis(code=2)
    assert (list(found["packages"]), "damaged" in found["errors"][0]) == (["magma"], True)


@pytest.mark.parametrize(
    ("fatbins", "verdict", "detail", "is_cured"),
    [
        ([(86, ptx_entry(86)), (86,), (80,)], "cannot-help", "2 of the 3 fatbins of libcublasLt.so.12 have no", True),
        ([(86, ptx_entry(86))], "ptx", "only PTX", True),
        ([(100, ptx_entry(86)), (86,)], "ptx", "of a release for this card", False),
        ([(120,), (86,)], "native", "has code", False),
    ],
)
def test_the_verdict_on_nvidias_libraries(site, fatbins, verdict, detail, is_cured):
    content = library(*(fatbin(*entries) for entries in fatbins))
    install(site, {"nvidia/cublas/lib/libcublasLt.so.12": content}, "nvidia_cublas_cu12", "12.1.3.1")
    (found,) = diagnosis("--check", code=int(is_cured))["packages"].values()
    assert (found["verdict"], found["command"]) == (verdict, "relower fix --to sm_120" if is_cured else None)
    assert detail in found["detail"]


@pytest.mark.parametrize(
    ("name", "version", "file", "way_round"),
    [
        ("nvidia_cudnn_cu12", "8.9.2.26", "libcudnn_ops_infer.so.8", "torch.backends.cudnn.enabled = False"),
        ("nvidia_cublas_cu11", "11.10.3.66", "libcublas.so.11", "no release for CUDA 11 has the card"),
        ("bundler", "1.0", "libcublas-a1b2.so.12", "upgrade bundler"),
    ],
)
def test_libraries_without_a_cure_are_named_and_fail_the_check(site, name, version, file, way_round):
    install(site, {f"lib/{file}": library(fatbin(86))}, name, version)
    printed = run(*FIX).stdout
    assert "nothing to fix" in printed
    assert way_round in printed
    assert way_round in run("doctor", "--to", "120").stdout
    assert way_round in diagnosis("--check", code=1)["problems"][0]


def test_a_bundled_library_for_one_feature_is_named_and_passes_the_check(site):
    install(site, {"k.so": library(fatbin(120)), "libcusparseLt-f80c68d1.so.0": library(fatbin(86))}, "bundler")
    assert "2:4 sparsity can fail" in run(*FIX).stdout
    assert "2:4 sparsity can fail" in diagnosis("--check")["notes"][0]


def test_cuda_11_has_a_release_for_the_h100(site):
    install(site, {"lib/libcublas.so.11": library(fatbin(86))}, "nvidia_cublas_cu11", "11.10.3.66")
    assert "nvidia-cublas-cu11 11.10.3.66 to 11.11.3.6" in run("fix", "--to", "h100", "--dry-run").stdout


def test_compilers_without_a_cure_are_only_notes(site):
    install(site, {"triton/bin/ptxas": stacks.banner("12.4").encode()}, "triton", "3.0.0")
    install(site, {}, "numba")
    install(site, {}, "jax_cuda12_pjrt")
    subjects = [note.partition(":")[0] for note in diagnosis("--check")["notes"]]
    assert subjects == ["triton", "jax_cuda12_pjrt", "numba"]
    assert "triton" not in "".join(diagnosis(to="h100")["notes"])
    install(site, {"nvcc/bin/ptxas": stacks.banner("12.1").encode()}, "nvidia_cuda_nvcc_cu12", "12.1.105")
    assert diagnosis("--check", code=1)["problems"] == ["upgrade nvidia-cuda-nvcc-cu12 12.1.105 to 12.8.93"]


def test_the_release_of_the_real_compilers():
    ptxas, nvrtc = toolchain.NVIDIA / "cuda_nvcc/bin/ptxas", "cuda_nvrtc/lib/libnvrtc.so.11.2"
    found = compilers_among(toolchain.NVIDIA, [str(ptxas), nvrtc])
    assert f"release {found['ptxas']}," in subprocess.check_output([ptxas, "--version"], text=True)
    assert str(found["NVRTC"]) == "11.8"


@pytest.mark.parametrize(
    ("text", "build"),
    [("cuda: Optional[str] = None\nhip = None\n", "a CPU-only build"), ("cuda = None\nhip = '6.1'\n", "AMD's GPUs")],
)
def test_a_torch_without_cuda_is_named(site, text, build):
    install(site, {"torch/version.py": text.encode()}, "torch", "2.4.1+cpu")
    assert build in diagnosis("--check")["packages"]["torch"]["detail"]
    assert build in run(*FIX).stdout


def test_several_cards_and_the_check_of_files():
    save("k.fatbin", fatbin(86, 90))
    found = diagnosis("k.fatbin", "--to", "5090", "--check", to="h100", code=1)
    assert (found["target"], found["packages"]["k.fatbin"]["verdict"]) == ("sm_90", "native")
    assert [(card["target"], card["packages"][0]["verdict"]) for card in found["other_cards"]] == [
        ("sm_120", "portable")
    ]
    diagnosis("k.fatbin", "--check", to="h100")


versions = st.tuples(st.integers(11, 13), st.integers(0, 9)).map(lambda pair: f"{pair[0]}.{pair[1]}")
bounds = st.tuples(st.sampled_from(["=={}", "=={}.*", "~={}.0", "<{}", "<={}", "!={}", ">={}"]), versions)


def test_a_relaxed_pin_takes_the_new_release_and_still_takes_the_old():
    install(Path(), {})
    (package,) = packages_in(Path())

    @given(st.lists(bounds, min_size=1, max_size=3), versions)
    def check(bounds, old):
        before = Requirement("x[e]" + ",".join(form.format(version) for form, version in bounds) + '; os_name == "a"')
        (package.info / "METADATA").write_text(f"Name: demo\nRequires-Dist: {before}\n")
        changes = list(relaxations(package, {"x": "12.8"}))
        after = Requirement(changes[0].content.decode().partition("Dist: ")[2].strip()) if changes else before
        assert (after.extras, after.marker) == (before.extras, before.marker)
        assert not changes or "12.8" not in before.specifier
        if old in before.specifier and old < "12.8":
            assert old in after.specifier
            assert "12.8" in after.specifier

    check()


def test_the_lock_is_shared_with_a_port(site):
    install(site, {"demo/k.so": library()})
    before = judges.tree(site)
    commands = [FIX, ["port", "--installed", "demo", "--to", "120"], FIX]
    assert [exit_code(pid) for pid in list(map(forked, commands))] == [0, 0, 0]
    run(*UNDO)
    assert judges.tree(site) == before


def test_installed_as_a_tool_it_reads_the_python_on_the_path(site, monkeypatch):
    install(site, {"demo/k.so": library()})
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("PATH", str(Path("env/bin").absolute()))
    monkeypatch.setattr(sys, "prefix", str(save("tool/uv-receipt.toml", b"").parent))
    assert list(diagnosis()["packages"]) == ["demo"]
