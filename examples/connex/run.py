"""Take one example from C to a result, showing each command: python examples/connex/run.py dot I16"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
TYPES = {"I16": np.int16, "I32": np.int32, "HALF": np.float16}
NAMES = ("dot", "ssd", "sad", "popcount", "matmul", "covariance", "spmv")


def clang_command(name, element, lanes, out, clang="clang"):
    """The target only shapes the IR: this one has half arithmetic and gathers."""
    return [
        *(clang, "--target=aarch64-linux-gnu", "-march=armv8.2-a+fp16+sve", "-msve-vector-bits=2048"),
        *("-O2", "-ffp-contract=off", "-fno-unroll-loops", "-fno-slp-vectorize"),
        *("-mllvm", "-scalable-vectorization=off", "-mllvm", f"-force-vector-width={lanes}"),
        *(f"-D{element}", "-S", "-emit-llvm", str(HERE / f"{name}.c"), "-o", str(out)),
    ]


def arguments(name, element, length):
    """Seeded inputs whose vectors have `length` elements."""
    random, dtype = np.random.default_rng(1), TYPES[element]

    def data(*shape):
        if dtype is np.float16:
            return random.normal(size=shape).astype(dtype)
        return random.integers(-100, 100, shape, dtype) * dtype(1 if dtype is np.int16 else 101)

    if name == "popcount":
        return [data(length), length]
    if name == "matmul":
        return [np.zeros((3, 5), dtype), data(3, length), data(5, length), 3, 5, length]
    if name == "covariance":
        return [np.zeros((4, 4), dtype), data(4, length), 4, length]
    if name == "spmv":
        columns = random.integers(0, 300, (3, length), np.int16)
        return [np.zeros(length, dtype), data(3, length), columns, data(300), length, 3]
    return [np.zeros(1, dtype), data(length), data(length), length]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("element", choices=TYPES)
    parser.add_argument("--lanes", type=int, default=128)
    parser.add_argument("--folder", type=Path, default=Path("build/connex"))
    options = parser.parse_args()
    if (options.name, options.element) == ("popcount", "HALF"):
        parser.error("popcount takes integers")
    options.folder.mkdir(parents=True, exist_ok=True)
    stem, given = options.folder / options.name, []
    for position, value in enumerate(arguments(options.name, options.element, 4 * options.lanes)):
        given.append(f"{stem}{position}.npy" if isinstance(value, np.ndarray) else str(value))
        if isinstance(value, np.ndarray):
            np.save(given[-1], value)
    target = [f"{stem}.ll", "--to", "connex", "--lanes", str(options.lanes)]
    for command in (
        clang_command(options.name, options.element, options.lanes, f"{stem}.ll"),
        ["relower", "compile", *target, "-o", f"{stem}.cpp"],
        ["relower", "run", *target, "-o", f"{stem}.npz", *given],
    ):
        print("$", shlex.join(command), flush=True)
        subprocess.run([sys.executable, "-m", *command] if command[0] == "relower" else command, check=True)


if __name__ == "__main__":
    main()
