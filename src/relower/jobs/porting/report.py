"""What a port did. Its JSON form is a stored format."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from relower import __version__
from relower.errors import BadInput, Refused
from relower.jobs.failures import one_line
from relower.jobs.outputs import whole_file

__all__ = ["FileResult", "KernelResult", "Report"]

FORMAT = 1


@dataclass(frozen=True)
class KernelResult:
    """One kernel for one target. Pairs are before and after."""

    input: str
    file: str
    name: str
    demangled: str
    source: str
    target: str
    status: str  # "ported" or "refused"
    reason: str | None
    detail: str | None
    registers: tuple[int, int]
    instructions: tuple[int, int]
    stub: bool  # the source does nothing but exit
    retried: str | None = None  # why it has the safe lowering, if that was not asked for


@dataclass(frozen=True)
class FileResult:
    """One file with GPU code, for one target."""

    input: str
    file: str
    target: str
    status: str
    source: str | None
    reason: str | None
    detail: str
    warnings: list[str]
    without_room: list[str] = field(default_factory=list)  # the kernels of fatbins that can neither move nor grow


@dataclass(frozen=True)
class FileHash:
    path: str
    sha256: str

    @staticmethod
    def of(path: Path) -> "FileHash":
        with path.open("rb") as file:
            return FileHash(str(path), hashlib.file_digest(file, "sha256").hexdigest())


@dataclass
class Report:
    targets: list[str]
    outputs: list[Path] = field(default_factory=list)
    kernels: list[KernelResult] = field(default_factory=list)
    functions: list[KernelResult] = field(default_factory=list)  # refused device functions, which are not kernels
    files: list[FileResult] = field(default_factory=list)
    nvidia_libraries: list[str] = field(default_factory=list)  # that must support the card themselves
    errors: list[tuple[str, Exception]] = field(default_factory=list)  # by input, of which nothing was written
    input_hashes: list[FileHash] = field(default_factory=list)
    output_hashes: list[FileHash] = field(default_factory=list)

    @property
    def totals(self) -> dict[str, int]:
        ported = sum(kernel.status == "ported" for kernel in self.kernels)
        return {"kernels": len(self.kernels), "ported": ported, "refused": len(self.kernels) - ported}

    def to_json(self) -> str:
        errors = [
            {"input": name, "reason": error.reason, "detail": error.detail}
            if isinstance(error, Refused)
            else {
                "input": name,
                "reason": "BadInput" if isinstance(error, BadInput) else "System",
                "detail": one_line(error),
            }
            for name, error in self.errors
        ]
        content = {
            "format": FORMAT,
            "version": __version__,
            "targets": self.targets,
            "outputs": [str(path) for path in self.outputs],
            "input_hashes": [asdict(each) for each in self.input_hashes],
            "output_hashes": [asdict(each) for each in self.output_hashes],
            "totals": self.totals,
            "errors": errors,
            "nvidia_libraries": self.nvidia_libraries,
            "files": [asdict(file) for file in self.files],
            "functions": [vars(function) for function in self.functions],
            "kernels": [vars(kernel) for kernel in self.kernels],
        }
        return json.dumps(content, indent=1) + "\n"


def save_report(report: Report, path: Path | None) -> None:
    """Also after a refusal, but not if no input could be read. A failure here hides nothing that was done."""
    if path and (report.files or not all(isinstance(error, BadInput) for _, error in report.errors)):
        try:
            with whole_file(path) as file:
                file.write(report.to_json().encode())
        except OSError as error:
            report.errors.append((str(path), error))
