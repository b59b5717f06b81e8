"""What would cure a package, as data. The doctor prints these, and a program can apply them."""

from dataclasses import dataclass
from typing import TypeAlias

from relower.jobs.names import as_argument, command_for, command_line


@dataclass(frozen=True, kw_only=True)
class _Port:
    targets: tuple[str, ...]
    partial: bool
    force: bool
    remove_signature: bool

    def _command(self, *subject: str) -> str:
        flags = {"--partial": self.partial, "--force": self.force, "--remove-signature": self.remove_signature}
        targets = [word for target in self.targets for word in ("--to", target)]
        return command_line("relower", "port", *subject, *targets, *filter(flags.get, flags))


@dataclass(frozen=True)
class PortInPlace(_Port):
    package: str
    python: str | None  # None for the active environment's

    def __str__(self) -> str:
        return self._command("--installed", self.package, *(["--python", self.python] if self.python else []))


@dataclass(frozen=True)
class PortFile(_Port):
    path: str

    def __str__(self) -> str:
        return self._command(as_argument(self.path))


@dataclass(frozen=True)
class Upgrade:
    package: str
    at_least: str
    cuda: str  # the oldest toolkit that its build may have used
    needs_python: tuple[int, int] | None  # if the environment's is too old

    def __str__(self) -> str:
        cure = f"install {self.package} {self.at_least} or later, built for CUDA {self.cuda} or later"
        if python := self.needs_python:
            return f"upgrading is the better cure, but needs Python {python[0]}.{python[1]} or later; {cure}"
        return f"upgrading is the better cure, unless a pin holds you back; {cure}"


@dataclass(frozen=True)
class UpgradeLibrary:
    """One of NVIDIA's, which relower does not change."""

    products: tuple[str, ...]
    cuda: str

    def __str__(self) -> str:
        return f"a release for CUDA {self.cuda} or later"


@dataclass(frozen=True)
class UpgradeDriver:
    installed: str

    def __str__(self) -> str:
        return f"a driver newer than {self.installed} would compile its PTX, which is the better cure; upgrade it"


@dataclass(frozen=True)
class Fix:
    """Of a whole environment."""

    targets: tuple[str, ...]
    python: str | None

    def __str__(self) -> str:
        return command_for(self.python, "fix", *(word for target in self.targets for word in ("--to", target)))


Remedy: TypeAlias = PortInPlace | PortFile | Upgrade | UpgradeLibrary | UpgradeDriver
