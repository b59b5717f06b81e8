"""Test the sets of NVIDIA's wheels that `relower fix` upgrades to. Each is a download of up to 3 GB.

python -m tools.release_sets [CUDA...] [--processor aarch64]
"""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from relower.containers.limits import Limits
from relower.jobs.diagnosis.compilers import compilers_among
from relower.jobs.diagnosis.libraries import judge_libraries
from relower.jobs.diagnosis.releases import PART_OF, SETS, part_of_wheel
from relower.jobs.environment.finders import packages_in
from relower.jobs.environment.packages import in_package
from relower.jobs.fixing.symbols import prove


def faults(releases, processor, folder):
    wanted = [f"{releases.wheel(part)}=={version}" for part, version in releases.versions.items()]
    systems = ("1", "2010", "2014", *(f"_2_{glibc}" for glibc in range(17, 29)))
    tags = [f"--platform=manylinux{name}_{processor}" for name in systems]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir", "--no-compile"]
    subprocess.run([*pip, *tags, "--target", folder, *wanted], check=True)
    packages = list(packages_in(folder))
    for package in packages:
        part, _ = part_of_wheel(package.name)
        files = [(file.product, file) for file in in_package(package, package.files(), Limits()) if file.product]
        for sm in sorted(releases.cards):
            yield from (f"{each.product} lacks sm_{sm}" for each in judge_libraries(files, sm) if not each.is_current)
        for kind, release in compilers_among(folder, package.files()).items():
            if release != releases.cuda:
                yield f"{kind} is of CUDA {release}"
        for line in re.findall(r"(?m)^Requires-Dist: (.*)", (package.info / "METADATA").read_text()):
            need = Requirement(line)
            other = part_of_wheel(need.name)
            if not other or other[0].name not in PART_OF[part.name].needs:
                yield f"{package.name} needs {need}, which its part does not say"
            elif releases.versions[other[0].name] not in need.specifier:
                yield f"{package.name} needs {need}"
    print(f"  {prove([], [], packages).imports:,} imports among them are there")
    if processor == platform.machine():
        yield from unloadable(packages, folder)


def unloadable(packages, folder):
    """By the system's loader, with every symbol bound. Only the driver may be missing."""
    for path in (folder / name for each in packages for name in each.files() if re.search(r"\.so\.\d+$", name)):
        done = subprocess.run(["ldd", "-r", path], capture_output=True, text=True)
        lines = (done.stdout + done.stderr).splitlines()
        if lost := [line for line in lines if re.search("not found|undefined", line) and "libcuda." not in line]:
            yield f"{path.name}: {lost[0].strip()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cuda", nargs="*")
    parser.add_argument("--processor", default=platform.machine())
    arguments = parser.parse_args()
    failed = False
    for releases in (each for each in SETS if str(each.cuda) in arguments.cuda or not arguments.cuda):
        print(f"CUDA {releases.cuda} on {arguments.processor}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for fault in faults(releases, arguments.processor, Path(folder)):
                print(f"  {fault}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
