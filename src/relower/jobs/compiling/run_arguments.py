"""The ARGs of `relower run`, and the file of its results. Nothing here knows which machine runs the kernel."""

import io
import re
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.connex.objects import is_object
from relower.containers.kinds import Kind, identify
from relower.errors import BadInput
from relower.jobs.outputs import whole_file

Array: TypeAlias = NDArray[Any]
Given: TypeAlias = Array | int | float

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


def is_gpu_code(path: Path) -> bool:
    """Whether FILE is a cubin, or something that may hold one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(64)
    return identify(head) in (Kind.CUBIN, Kind.FATBIN, Kind.ELF) and not is_object(head)


def read_argument(text: str) -> Given:
    """A number, or else the name of a .npy file."""
    if re.fullmatch(r"[-+]?(0[xX][0-9a-fA-F]{1,64}|[0-9]{1,64})", text):
        return int(text, 16 if "x" in text.lower() else 10)
    try:
        return float(text)
    except ValueError:
        return _read_array(Path(text))


def read_globals(texts: Sequence[str]) -> dict[str, Given]:
    """Each is NAME=ARG."""
    if wrong := [text for text in texts if "=" not in text]:
        raise BadInput(f"--global takes NAME=FILE.npy or NAME=NUMBER, not {wrong[0]!r}")
    return {name.removeprefix("@"): read_argument(value) for name, _, value in (text.partition("=") for text in texts)}


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return as_buffer(np.lib.format.read_array(io.BytesIO(file.read()), allow_pickle=False))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise BadInput(f"{path} is neither a number nor a file") from None
    except (ValueError, EOFError) as error:
        raise BadInput(f"{path} is not an array as numpy.save writes it: {error}") from None


def as_buffer(array: Array) -> Array:
    """A copy as a kernel expects it: little-endian, with the last index varying fastest."""
    return np.array(array, array.dtype.newbyteorder("<"), order="C")


def scalar_bytes(name: str, number: Given, size: int, is_float: bool | None = None) -> bytes:
    """`number` as a parameter of `size` bytes. Where the parameter's kind is unknown, the number's own decides."""
    if isinstance(number, np.ndarray):
        raise BadInput(f"{name} must be a number, not an array")
    if isinstance(number, float) if is_float is None else is_float:
        if size not in _FLOAT_FORMATS:
            raise BadInput(f"{name} has {size} bytes, and no float has")
        try:
            return struct.pack(_FLOAT_FORMATS[size], number)
        except (OverflowError, struct.error):
            raise BadInput(f"{name}: {number} does not fit in a float of {8 * size} bits") from None
    if isinstance(number, float):
        raise BadInput(f"{name} must be a whole number, not {number}")
    try:
        return number.to_bytes(size, "little", signed=number < 0)
    except OverflowError:
        raise BadInput(f"{name}: {number} does not fit in {8 * size} bits") from None


def check_count(kernel: str, expected: int, given: int) -> None:
    if given != expected:
        raise BadInput(f"{kernel} takes {expected} arguments, but {given} were given")


def save_results(path: Path, results: Mapping[str, Array]) -> None:
    arrays: dict[str, Any] = dict(results)
    with whole_file(path) as file:
        np.savez(file, **arrays)


def describe_results(results: Mapping[str, Array]) -> list[str]:
    """One short line for each."""
    return [
        f"{name}: {' '.join(np.array2string(array.ravel() if array.ndim else array, threshold=16).split())}"
        for name, array in results.items()
    ]
