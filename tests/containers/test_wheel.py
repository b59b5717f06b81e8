import random
import tempfile
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from relower.containers.limits import Limits
from relower.containers.span import Spool
from relower.containers.wheel import Wheel
from tests.containers import judges, samples


def rewritten(path, replaced=None, architectures=frozenset({120})):
    wheel = Wheel(path, Limits())
    name = wheel.name.ported(set(architectures))
    output = path.parent / "out" / name.file_name
    output.parent.mkdir(exist_ok=True)
    with closing(Spool()) as spool, output.open("wb") as file:
        list(wheel.binaries(spool))
        wheel.write(file, name, {member: [content] for member, content in (replaced or {}).items()})
    return output


def test_the_version_changes_everywhere_at_once(tmp_path):
    files = {"demo/": b"", "demo-1.0.data/scripts/go": b"go", "demo/_vendor/x-1.0.dist-info/METADATA": b"Version: 1.0"}
    output = rewritten(samples.wheel(tmp_path, {**files, "demo-1.0.dist-info/RECORD.jws": b"signed"}))
    assert output.name == "demo-1.0+relower.sm120-py3-none-any.whl"
    assert parse_wheel_filename(output.name)[1] in SpecifierSet("==1.0")
    members, stem = judges.wheel_members(output), "demo-1.0+relower.sm120"
    assert members.keys() == {
        *("demo/", "demo/_vendor/x-1.0.dist-info/METADATA", f"{stem}.data/scripts/go"),
        *(f"{stem}.dist-info/{name}" for name in ("METADATA", "WHEEL", "RECORD")),
    }
    assert members[f"{stem}.dist-info/METADATA"].endswith(b"Version: 1.0+relower.sm120\n\nVersion: text\n")


def test_a_wheel_with_a_local_version_gets_a_build_tag(tmp_path):
    once = rewritten(samples.wheel(tmp_path, version="1.0+cu118"))
    twice = rewritten(once, architectures={90})
    assert once.name == "demo-1.0+cu118-1relower_sm120-py3-none-any.whl"
    assert parse_wheel_filename(twice.name)[2] == (2, "relower_sm90_sm120")
    wheel = judges.wheel_members(twice)["demo-1.0+cu118.dist-info/WHEEL"]
    assert wheel.endswith(b"Tag: py3-none-any\nBuild: 2relower_sm90_sm120\n")


def test_our_own_local_version_gains_the_new_target(tmp_path):
    twice = rewritten(rewritten(samples.wheel(tmp_path)), architectures={90})
    assert twice.name == "demo-1.0+relower.sm90.sm120-py3-none-any.whl"


def test_a_false_record_becomes_true(tmp_path):
    files = {**samples.package_files({"a.py": b"old"}), "a.py": b"new", "unlisted.py": b""}
    assert (
        judges.wheel_members(rewritten(samples.write_zip(tmp_path / "demo-1.0-py3-none-any.whl", files)))["a.py"]
        == b"new"
    )


@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 100])
def test_untouched_members_keep_their_packed_form_and_modes(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    original = samples.wheel(tmp_path, {"a.so": b"abc" * 1000, "b.so": b"old", "c": b"raw"})
    output = rewritten(original, {"b.so": b"new" * 1000})
    assert judges.wheel_members(output)["b.so"] == b"new" * 1000
    with zipfile.ZipFile(original) as before, zipfile.ZipFile(output) as after:
        for field in ("external_attr", "date_time", "compress_type", "compress_size"):
            for name in ("a.so", "c", *["b.so"] * ("compress" not in field)):
                assert getattr(after.getinfo(name), field) == getattr(before.getinfo(name), field)


def test_a_large_member_is_streamed(tmp_path):
    content = random.Random(1).randbytes(1 << 20) * 3 + bytes(40 << 20)
    wheel = Wheel(samples.wheel(tmp_path, {"k.so": b"\x7fELF" + content}), Limits())
    with closing(Spool()) as spool, (tmp_path / "out.whl").open("wb") as file:
        tracemalloc.start()
        ((name, span),) = wheel.binaries(spool)
        wheel.write(file, wheel.name, {name: [span, b"end"]})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 12 << 20
    assert judges.wheel_members(tmp_path / "out.whl")["k.so"] == b"\x7fELF" + content + b"end"


NAMES = st.text("ab ,é.'\u4e2d", min_size=1, max_size=6).map(lambda name: f"demo/x{name}")


@settings(max_examples=40)
@given(st.dictionaries(NAMES, st.tuples(st.binary(max_size=2000), st.none() | st.binary(max_size=2000)), max_size=6))
def test_any_members_survive_under_a_true_record(contents):
    with tempfile.TemporaryDirectory() as folder:
        original = samples.wheel(Path(folder), {name: old for name, (old, _) in contents.items()})
        new = {name: new for name, (_, new) in contents.items() if new is not None}
        members = judges.wheel_members(rewritten(original, new))
    assert {name: members[name] for name in contents} == {
        name: new.get(name, old) for name, (old, _) in contents.items()
    }
