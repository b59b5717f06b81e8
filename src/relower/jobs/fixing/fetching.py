"""Have the environment's own installer, with its settings, fetch wheels and unpack them aside."""

import os
import shutil
import subprocess

from relower.errors import Unavailable
from relower.jobs.diagnosis.prescription import Swap
from relower.jobs.environment.finders import Package, packages_in
from relower.jobs.environment.packages import Environment
from relower.jobs.environment.workplace import Workplace
from relower.jobs.progress import Progress


def installer_of(environment: Environment, swaps: list[Swap]) -> tuple[str, list[str]]:
    """Its name and command: that which installed the wheels, if it is at hand, or else the other."""
    found = {}
    if any(package.key == "pip" for package in environment.distributions()):
        found["pip"] = [environment.python, "-B", "-m", "pip", "install", "--no-user", "--no-compile"]
        found["pip"] += ["--no-input", "--progress-bar", "off", "--disable-pip-version-check"]
    beside = shutil.which("uv", path=environment.prefix / ("Scripts" if os.name == "nt" else "bin"))
    if uv := beside or shutil.which(os.environ.get("UV", "uv")):  # uvx sets that variable
        # Copies, since a file that is linked to uv's cache would change owner with it.
        found["uv"] = [uv, "pip", "install", "--python", environment.python, "--link-mode", "copy"]
    if not found:
        raise Unavailable(f"{environment.python} has no pip, and uv is not on PATH; install either, and try again")
    marks = [swap.old.info / "INSTALLER" for swap in swaps if swap.old]
    used = [mark.read_text("utf-8", "replace").strip() for mark in marks if mark.is_file()]
    name = next(name for name in (*used, *found) if name in found)
    return name, found[name]


def fetch(environment: Environment, swaps: list[Swap], workplace: Workplace, progress: Progress) -> dict[str, Package]:
    name, command = installer_of(environment, swaps)
    target, scratch = workplace.folder / "fetched", workplace.folder / "scratch"
    scratch.mkdir()  # /tmp may be small, and on another disk
    command += ["--no-deps", "--only-binary", ":all:", "--target", str(target)]
    command += [f"{swap.wheel}=={swap.version}" for swap in swaps]
    variables = os.environ | {"TMPDIR": str(scratch.absolute()), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with workplace.held() as held, subprocess.Popen(command, env=variables, pass_fds=held, **pipes) as child:  # type: ignore[call-overload]
        try:
            for line in child.stdout:
                progress.say(f"  {name}: {line.decode(errors='replace').rstrip()}")
        except BaseException:
            child.kill()
            raise
    fetched = {package.key: package for package in packages_in(target)}
    if child.returncode or any(swap.wheel not in fetched for swap in swaps):
        way_out = f"mend what it says above, or give it a folder of those wheels with {name.upper()}_FIND_LINKS"
        raise Unavailable(f"{name} could not fetch NVIDIA's wheels, so nothing was changed; {way_out}")
    return fetched
