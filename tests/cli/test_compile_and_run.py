import re
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import relower
from relower.cli import app
from relower.connex.objects import read_object
from tests.backends.connex.programs import ADD, ir, load, store
from tests.containers.samples import require

A = np.arange(64, dtype=np.int16)
FIXED = ir("ptr %a, ptr %b", f"{load('x', 'a', index='0')} %y = mul V16 %x, %x | {store('y', 'b', index='0')}")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("add.ll").write_text(ADD)
    Path("fixed.ll").write_text(FIXED)
    Path("two.ll").write_text(ADD + FIXED.replace("@k", "@square"))
    Path("scalar.ll").write_text(
        ir("half %h, i8 %n", "%f = sitofp i8 %n to half | %r = fmul half %f, %h | ret half %r", "half")
    )
    Path("empty.s").write_text("; nothing\n")
    np.save("a.npy", A)
    np.save("wide.npy", np.arange(64))
    np.savez("archive.npz", a=A)


def relower_(line):
    return CliRunner().invoke(app, line.split())


def test_run_saves_every_buffer_and_ends_with_the_cycles():
    np.save("odd.npy", np.asfortranarray(A.astype(">i2").reshape(8, 8)))
    result = relower_("run add.ll --to connex -o out.npz a.npy odd.npy odd.npy 64")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1].startswith("cycles: ")
    saved = np.load("out.npz")
    assert list(saved) == ["arg0", "arg1", "arg2"]
    assert saved["arg2"].tolist() == (2 * A).reshape(8, 8).tolist()
    assert (np.load("odd.npy").ravel() == A).all()


def test_scalars_take_their_parameters_type():
    assert relower_("run scalar.ll --to connex -o out.npz -- 2.5 -3").stdout == "return: -7.5\ncycles: 0\n"
    assert np.load("out.npz")["return"].dtype == np.float16


def test_compile_writes_every_kernel_with_its_signature():
    assert relower_("compile two.ll --to connex -o k.cpp --lanes 64").exit_code == 0
    text = Path("k.cpp").read_text()
    assert 'extern "C" void k(const int16_t *arg0, const int16_t *arg1, int16_t *arg2, int64_t arg3)' in text
    assert 'extern "C" void square(const int16_t *arg0, int16_t *arg1)' in text
    assert relower.compile("two.ll", to="connex", lanes=64).decode() == text


def test_a_kernel_without_vectors_is_pointed_out():
    assert "no vector code" in relower_("compile scalar.ll --to connex -o k.cpp").stderr


def test_words_assemble_disassemble_and_run():
    layout = relower_("compile fixed.ll --to connex -o k.s").stdout.splitlines()
    assert layout[:2] == [
        "row 0 from arg0 + 0: 32 times 2 bytes, 2 apart",
        "row 1 to arg1 + 0: 32 times 2 bytes, 2 apart",
    ]
    for line in (
        "compile k.s --to connex -o k.bin",
        "compile k.bin --to connex -o back.s",
        "run fixed.ll --words sent.bin a.npy a.npy",
    ):
        assert relower_(line).exit_code == 0
    assert Path("k.bin").read_bytes()[:4] == bytes.fromhex("0000808F")
    assert Path("k.bin").read_bytes() == Path("sent.bin").read_bytes()
    assert Path("k.s").read_text().endswith(Path("back.s").read_text())
    assert relower_("run k.bin --lanes 32 -o out.npz a.npy").exit_code == 0
    assert np.load("out.npz")["arg0"].tolist() == [*range(32), *(i * i for i in range(32))]


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("compile add.ll --to sm_120 -o out.cubin", 2, "is not IR for nvptx64"),
        ("compile add.ll --to connex -o out.bin", 1, "depend on its arguments"),
        ("compile add.ll --to arm -o out.cpp", 2, "unknown target 'arm'"),
        ("compile add.ll --to connex -o out.txt", 2, "name the output .cpp"),
        ("compile add.ll --to connex -o out.cpp --lanes 100", 2, "cannot have 100 lanes"),
        ("compile missing.ll --to connex -o out.cpp", 2, "missing.ll: No such file"),
        ("compile a.npy --to connex -o out.cpp", 2, "a.npy is neither"),
        ("compile empty.s --to connex -o out.bin", 2, "empty.s: it holds no instruction"),
        ("run two.ll -o out.npz", 2, "--kernel from k, square"),
        ("run add.ll -o out.npz a.npy", 2, "takes 4 arguments, but 1"),
        ("run add.ll -o out.npz a.npy a.npy 7 64", 2, "arg2 must be an array"),
        ("run add.ll -o out.npz a.npy a.npy a.npy a.npy", 2, "arg3 must be a number"),
        ("run add.ll -o out.npz a.npy a.npy a.npy 6.5", 2, "arg3 must be a whole number"),
        ("run add.ll -o out.npz a.npy wide.npy a.npy 64", 2, "arg1 holds int64, but the kernel uses it as int16"),
        ("run add.ll -o out.npz a.npy a.npy a.npy 96", 2, "of arg0, which has 128"),
        ("run add.ll -o out.npz b.npy a.npy a.npy 64", 2, "b.npy is neither a number nor a file"),
        ("run add.ll -o out.npz archive.npz a.npy a.npy 64", 2, "archive.npz is not an array"),
        ("run add.ll -o a.npy a.npy a.npy a.npy 64", 2, "would be overwritten"),
        ("run add.ll -o out.npz --grid 4 a.npy a.npy a.npy 64", 2, "GPU launch"),
        ("run scalar.ll -o out.npz 1.0 300", 2, "300 does not fit in 8 bits"),
        ("run scalar.ll -o out.npz 1e9 3", 2, "does not fit in a float of 16 bits"),
    ],
)
def test_errors(line, code, cause):
    result = relower_(line)
    assert (result.exit_code, cause in result.stderr) == (code, True), result.stderr
    assert not list(Path().glob("out.*"))


def test_a_hazard_fails_the_run():
    Path("bad.s").write_text("endwhere\nldix r1\niwrite r1, 0\n")
    result = relower_("run bad.s")
    assert result.exit_code == 1
    assert "bad.s: word 2 (iwrite r1, 0): hazard" in result.stderr


SAVED = {
    "windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "accents": lambda text: ("; Zoë, Ångström, Ștefan\x85 and\u2028 more\n" + text.replace("\n", " ; é\n")).encode(),
    "windows-1252": lambda text: ("; Zoë, déjà… vu\r\n" + text.replace("\n", "\r\n")).encode("cp1252"),
    "no last line end": lambda text: text.rstrip().encode(),
}
CUDA = Path(__file__).parent.parent / "backends" / "nvidia" / "cases" / "reconvergence.ll"
ASSEMBLY = "endwhere\nldix r1\nnop\niwrite r1, 0\n"


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("text", "suffix", "to", "out"),
    [
        (ADD, ".ll", "connex", "k.cpp"),
        (CUDA.read_text(), ".ll", "sm_120", "k.cubin"),
        (ASSEMBLY, ".s", "connex", "k.bin"),
    ],
    ids=["connex", "nvidia", "assembly"],
)
def test_text_as_people_save_it(saved, text, suffix, to, out):
    plain, odd = Path("plain" + suffix), Path("my kernels", "déjà vu (2)" + suffix.upper())
    odd.parent.mkdir()
    plain.write_text(text)
    odd.write_bytes(SAVED[saved](text))
    assert CliRunner().invoke(app, ["compile", str(odd), "--to", to, "-o", out]).exit_code == 0
    assert Path(out).read_bytes() == relower.compile(plain, to=to, out="plain " + out)


SCALE = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @_Z5scaleIiEvPffi(ptr %x, float %a, i32 %n) {
  %v = load float, ptr %x
  %m = fmul float %v, %a
  store float %m, ptr %x
  ret void
}"""


@pytest.mark.parametrize("source", ["plain.ll --to sm_120", "mangled.cubin"])
def test_a_number_for_a_gpu_takes_its_parameters_type(source):
    Path("mangled.ll").write_text(SCALE)
    Path("plain.ll").write_text(SCALE.replace("_Z5scaleIiEvPffi", "scale"))
    relower.compile("mangled.ll", to="sm_120", out="mangled.cubin")
    np.save("x.npy", np.float32([3]))
    assert relower_(f"run {source} x.npy 2 1").stdout.startswith("arg0: [6.]")
    assert "arg2 must be a whole number" in relower_(f"run {source} x.npy 2 1.5").stderr


def test_an_object_has_a_symbol_for_each_kernel_and_runs():
    require("readelf")
    Path("both.ll").write_text(FIXED + FIXED.replace("@k", "@double").replace("mul", "add"))
    assert "double: row 1 to arg1 + 0" in relower_("compile both.ll --to connex -o both.o").stdout
    words = [relower.compile("both.ll", to="connex", kernel=name, out="k.bin") for name in ("k", "double")]
    shown = subprocess.run(["readelf", "-aW", "-x.text", "both.o"], capture_output=True, text=True, check=True)
    symbols = re.findall(r"(\w+) +(\d+) FUNC +GLOBAL +DEFAULT +1 (\w+)", shown.stdout)
    assert [(int(start, 16), int(size), name) for start, size, name in symbols] == [
        (0, len(words[0]), "k"),
        (len(words[0]), len(words[1]), "double"),
    ]
    dump = "".join(re.findall(r"(?m)^  0x\w{8} (.{35})", shown.stdout))
    assert (bytes.fromhex(dump), shown.stderr) == (b"".join(words), "")
    assert relower_("run both.o --kernel double --lanes 32 -o out.npz a.npy").exit_code == 0
    assert np.load("out.npz")["arg0"][32:].tolist() == list(range(0, 64, 2))
    assert "choose with --kernel from k, double" in relower_("run both.o").stderr


def test_a_damaged_object_is_rejected():
    whole, read = relower.compile("fixed.ll", to="connex", out="k.o"), 0
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + b"\xff" + whole[at + 1 :]):
            with suppress(relower.RelowerError):
                read += bool(read_object(damaged))
    assert 0 < read < len(whole)


def test_compile_says_where_each_loop_runs():
    assert relower_("compile add.ll --to connex -o k.cpp").stderr == (
        "k: loop %loop at add.ll:5 runs on the lanes, as a REPEAT\n"
    )


def test_globals_are_given_and_saved_by_name():
    Path("g.ll").write_text(
        "@a = external global [0 x i16]\n@b = global [32 x i16] zeroinitializer\n@n = global i32 7\n"
        + ir("", "%x = load V16, ptr @a | store V16 %x, ptr @b | %r = load i32, ptr @n | ret i32 %r", "i32")
    )
    assert relower_("run g.ll -o out.npz --global a=a.npy --global n=-2").exit_code == 0
    saved = np.load("out.npz")
    assert (saved["@b"].tolist(), saved["return"]) == (list(range(32)), -2)
    for options, cause in [
        ("", "give it with --global a=FILE.npy"),
        ("--global c=1", "uses no global c, only a, b, n"),
        ("--global a=a.npy --global b=a.npy", "@b has 64 bytes, not 128"),
        ("--global a", "takes NAME=FILE.npy"),
        ("--global a=a.npy -o a.npy", "a.npy"),
        ("--machine 2017", "choose later or 2018"),
    ]:
        result = relower_(f"run g.ll {options}")
        assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["square.bin", "square.s"])
def test_programs_of_the_first_release_still_run(name):
    stored = Path(__file__).parent.parent / "released" / "connex-1" / name
    assert CliRunner().invoke(app, ["run", str(stored), "--lanes", "32", "-o", "out.npz", "a.npy"]).exit_code == 0
    assert np.load("out.npz")["arg0"].tolist() == [*range(32), *(i * i for i in range(32))]
