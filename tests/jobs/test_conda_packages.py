import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from relower import doctor
from tests.containers import judges
from tests.containers.samples import fatbin, library
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401

NAME = "demo-1.0-cuda118_0.conda"
LIBRARY, LINK, LONG = "lib/libdemo.so.1", "lib/libdemo.so", "share/" + "größe" * 30


def tarred(files, links=()):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
        for name in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, Path(LIBRARY).name
            archive.addfile(member)
    return zstandard.compress(content.getvalue())


def described(files):
    return [
        {"_path": name, "sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
        for name, data in (files | {LINK: files[LIBRARY]}).items()
    ]


def package(**parts):
    files = {LONG: b"text", LIBRARY: library()}
    info = {
        "info/index.json": json.dumps({"name": "demo", "version": "1.0", "build": "cuda118_0"}).encode(),
        "info/paths.json": json.dumps({"paths": described(files), "paths_version": 1}).encode(),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for part, packed in ({"pkg": tarred(files, [LINK]), "info": tarred(info)} | parts).items():
            archive.writestr(f"{part}-{NAME.removesuffix('.conda')}.tar.zst", packed)
    return content.getvalue()


def unpacked(content, folder):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_STORED}
        for name in archive.namelist()[1:]:
            stream = zstandard.ZstdDecompressor().stream_reader(archive.read(name))
            with tarfile.open(fileobj=stream, mode="r|") as files:
                files.extractall(folder, filter="data")
    return Path(folder)


def test_its_library_ports_like_any_other_and_its_list_stays_true():
    output, report, printed = port(package(), name=NAME)
    assert Path(report["outputs"][0]).name == NAME
    assert "conda install" in printed
    old, new = unpacked(package(), "old"), unpacked(output, "new")
    files = {name: (new / name).read_bytes() for name in (LONG, LIBRARY)}
    assert files == {LONG: b"text", LIBRARY: port(library())[0]}
    judges.assert_grown([fatbin()], judges.registered(files[LIBRARY]), [120])
    assert (new / LINK).is_symlink()
    assert (new / LIBRARY).stat().st_mode == (old / LIBRARY).stat().st_mode
    assert json.loads((new / "info/paths.json").read_text())["paths"] == described(files)
    assert (new / "info/index.json").read_text() == (old / "info/index.json").read_text()


def test_the_other_commands_take_it():
    old, new = save("old.conda", package()), save("new.conda", port(package(), name=NAME)[0])
    verdicts = [(each.version, each.verdict) for each in doctor([old, new], to="sm_120").packages]
    assert verdicts == [("1.0", "portable"), ("1.0", "native")]
    run("check", old, new)
    assert "FADD" in run("explain", old, "add", "--to", "sm_120").stdout


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: package()[:-30], "truncated or damaged"),
        (lambda: package(pkg=tarred({LIBRARY: library()})[:-400]), "truncated or damaged"),
        (lambda: package(pkg=b"not zstd"), "truncated or damaged"),
        (lambda: package(info=tarred({"info/index.json": b"[]", "info/paths.json": b"{"})), "paths.json"),
        (lambda: package(pkg2=b""), "2 pkg-*.tar.zst"),
        (lambda: b"BZh91AY&SY", "cph transmute"),
    ],
)
def test_damage_is_named(damage, cause):
    assert cause in writes_nothing(save(NAME, damage()), 2)
