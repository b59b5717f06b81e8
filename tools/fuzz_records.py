"""Feed mutated undo records, PTX and conda records to the code that acts on them.

usage: python -m tools.fuzz_records [COUNT [FIRST]]

Each input follows from its number alone. It must be used or rejected within 10 s and 2 GiB, with no exception but
relower's own and the system's. Whatever an undo record says, the original file must survive.
"""

import json
import os
import random
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from relower.containers.fatbin import PTX, Image
from relower.containers.ptx import read_ptx
from relower.containers.record import Fingerprint
from relower.containers.span import Span
from relower.errors import RelowerError
from relower.jobs.environment.conda import conda_packages, cuda_in_conda
from relower.jobs.environment.transaction import Transaction
from tools.fuzzing import fuzz

_PATHS = ("", ".", "..", "/", "a", "a/", "a/k.so", "a/../a/k.so", "a/k.so/x", "a/link", "loop", "loop/x", "state")
_TEXTS = (*_PATHS, "state/undo.json", "missing", "\0", "\ud800", "\udcff", "\n", "x" * 300, "٣", "²", "9" * 5000 + ".1")
_HASHES = tuple(Fingerprint.of([content]).hash for content in (b"original", b"ported"))
_VALUES = (*_TEXTS, *_HASHES, None, True, 0, 1, -1, 1 << 70, 1.0, float("nan"), [], {}, [[]], [None], {"": {}})
_BYTES = (b"", b"\0", b"\xff", b"\xef\xbb\xbf", b'"', b"\\", b",", b"[" * 5000, b"9" * 5000, b"1e999", b"}")

_CONDA = {
    "name": "cuda-version",
    "version": "12.1",
    "files": ["a/k.so", "a/link", "lib/python3.9/site-packages/a-1.dist-info/METADATA"],
}
_PTX = b"""// made by hand
.version 8.0 /* a comment */
.target sm_90a, debug
.address_size 64
.extern .func (.param .b32 result) vprintf (.param .b64 text);
.extern .global .u32 other;
.visible .entry empty() { .loc 1 2 3
$L0: ret; }
.entry stub(.param .u64 p) .maxntid 32 { { call.uni (r), vprintf, (p); } trap; }
.entry works(.param .u64 p) { ld.param.u64 %d, [p]; st.global.u32 [%d], 1; ret; }
"""
_PTX_TOKENS = re.findall(rb"\s+|/[/*]|\*/|\.?[a-z_$%]+|\d+|.", _PTX, re.IGNORECASE)


def mutated_json(seed, dice):
    """Most changes keep the grammar, or little would get past the JSON parser."""
    holder = [json.loads(seed)]
    for _ in range(dice.choice((1, 1, 1, 2, 4))):
        parent, key = dice.choice(list(_places(holder)))
        way = dice.random()
        if way < 0.7 or parent is holder:
            value = dice.choice(_TEXTS + _HASHES if isinstance(parent[key], str) and way < 0.45 else _VALUES)
            parent[key] = json.loads(json.dumps(value))
        elif way < 0.9 and isinstance(parent, dict):
            parent[dice.choice(_TEXTS)] = parent.pop(key)
        else:
            del parent[key]
    text = json.dumps(holder[0]).encode()
    at = dice.randrange(len(text))
    return text if dice.random() < 0.85 else text[:at] + dice.choice(_BYTES) + text[at + dice.choice((0, 1, 999)) :]


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])


def _files(root):
    (root / "a").mkdir(parents=True)
    (root / "a/k.so").write_bytes(b"original")
    (root / "a/link").symlink_to("k.so")
    (root / "loop").symlink_to("loop")
    return root


def _tree(root):
    paths = (os.path.join(folder, name) for folder, folders, files in os.walk(root) for name in files + folders)
    return {
        path: os.readlink(path) if os.path.islink(path) else os.path.isdir(path) or Path(path).read_bytes()
        for path in paths
        if not path.endswith("undo.json")
    }


@cache
def _changed(folder):
    """The root of a tree with a change of each kind, its files, and its undo record."""
    root = _files(folder / "above" / "root")
    (root / "gone").mkdir()
    (root / "gone/file").touch()
    transaction = Transaction(root, root / "state")
    transaction.replace("a/k.so", [b"ported"])
    transaction.add("new/file", [b"added"])
    transaction.remove("a/link")
    transaction.remove("gone/file")
    transaction.commit()
    return root, _tree(root.parent), (root / "state/undo.json").read_bytes()


def undo_record(number, folder):
    root, tree, seed = _changed(folder)
    (root / "state/undo.json").write_bytes(record := mutated_json(seed, dice := random.Random(number)))
    try:
        transaction = Transaction(root, root / "state")
        if b'"/' not in record:  # which would lead out of the scratch folder
            dice.choice((Transaction.undo, Transaction.settle, Transaction.set_aside_if_outdated))(transaction)
    except (RelowerError, OSError):
        return False
    finally:
        if (now := _tree(root.parent)) != tree:
            shutil.rmtree(root.parent)
            _changed.cache_clear()
        assert b"original" in now.values(), "the original is lost"
    return True


def conda_record(number, folder):
    if not (records := folder / "conda-meta").exists():
        _files(folder)
        records.mkdir()
    (records / "a-1-0.json").write_bytes(mutated_json(json.dumps(_CONDA), random.Random(number)))
    try:
        (package,) = conda_packages(folder)
        cuda_in_conda([package])
        assert all(isinstance(text, str) for text in (package.key, package.version, *package.files()))
        for name in package.files():
            (package.root / name).is_file()
    except (RelowerError, OSError):
        return False
    return True


def ptx(number, _):
    """It is never rejected: what the text does not say comes from the entry's header."""
    dice, tokens = random.Random(number), list(_PTX_TOKENS)
    for _ in range(dice.choice((1, 1, 2, 4, 16))):
        at, end = (at := dice.randrange(len(tokens))), at + dice.choice((1, 1, 2, 6))
        new = dice.choice((dice.choice(_BYTES), dice.choice(tokens)[:50], b"".join(tokens[at:end])[:50] * 2))
        tokens[at:end] = [new[:50] * 2000 if dice.random() < 0.005 else new]
    text = b"".join(tokens)
    read = read_ptx(Image(PTX, 86, 0, b"", Span.of(text), len(text), (0, len(text))))
    return read.name.startswith("compute_")


ATTEMPTS = {"undo record": undo_record, "conda record": conda_record, "PTX": ptx}

if __name__ == "__main__":
    sys.exit(fuzz(ATTEMPTS, *map(int, sys.argv[1:])))
