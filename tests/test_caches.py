"""The loops' cache when it is damaged, full or cannot be written."""

import importlib.util
import os
import resource
import tempfile
from pathlib import Path

import pytest

from relower import caches, compiled
from relower.compiled import cache


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(caches, "_private_folder", caches._private_folder.__wrapped__)
    monkeypatch.setattr(cache, "_cache_directory", cache._cache_directory.__wrapped__)
    (tmp_path / "loop.py").write_text("def mark(x):\n    return x ^ 0x1122334455667788\n")
    return tmp_path


def is_loaded(home):
    """As a new process would run it."""
    specification = importlib.util.spec_from_file_location("loop", home / "loop.py")
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    module.mark.__module__ = module.__dict__["__name__"] = __name__
    loop = compiled.compiled(module.mark)
    assert loop(1) == 0x1122334455667789
    return bool(loop.dispatcher.stats.cache_hits)


def test_what_is_damaged_is_compiled_again(home):
    assert not is_loaded(home)
    damages = [
        ("*.nbc", lambda content: b""),
        ("*.nbi", lambda content: content[:40]),
        ("*.nbi", lambda content: bytes(len(content))),
        ("*.nbc", lambda content: content.replace(bytes.fromhex("8877665544332211"), bytes(8))),
    ]
    for pattern, damage in damages:
        assert is_loaded(home)
        (file,) = home.rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert not is_loaded(home)


def test_a_full_disk(home):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        was_loaded = is_loaded(home)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not was_loaded
    assert not list(home.rglob("*.nb*"))


def test_without_a_home_the_cache_lasts_in_a_private_folder(home):
    (home / "cache").touch()
    assert [is_loaded(home), is_loaded(home)] == [False, True]
    assert list((home / f"relower-cache-{os.geteuid()}").rglob("*.nbc"))


@pytest.mark.parametrize("plant", [lambda path: path.mkdir(0o755), lambda path: path.symlink_to("."), Path.touch])
def test_a_folder_that_is_not_private_is_not_used(home, plant):
    (home / "cache").touch()
    plant(planted := home / f"relower-cache-{os.geteuid()}")
    folder = caches.cache_folder("loops").parent
    assert (folder != planted, folder.parent, folder.stat().st_mode & 0o777) == (True, home, 0o700)


def test_with_no_folder_at_all_the_error_says_what_to_do(home, monkeypatch):
    (home / "cache").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(home / "cache"))
    with pytest.raises(OSError, match="XDG_CACHE_HOME"):
        caches.cache_folder("loops")
