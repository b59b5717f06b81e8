"""Run a command, and answer its processes until it ends."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from relower.emulate.sass.architecture import architecture_of
from relower.errors import BadInput, RelowerError
from relower.jobs.outputs import whole_file
from relower.standin.calls import ANSWERS
from relower.standin.context import Context, Options
from relower.standin.dispatch import dispatch
from relower.standin.findings import Findings
from relower.standin.libraries import Libraries
from relower.standin.process import Process
from relower.standin.status import Failure

_PATH_MAX = 4096
_GRACE = 5  # seconds for an interrupted command to end
_SIGNALLED = 128  # plus the signal, as a shell has it


class Session:
    def __init__(self, command: list[str], options: Options, tell: Callable[[str], None]) -> None:
        architecture_of(options.sm)
        self.command, self.options, self.findings = command, options, Findings(tell)
        self.exit_code: int | None = None  # the command's

    def run(self) -> int:
        with tempfile.TemporaryDirectory(prefix="relower-") as name:
            folder = Path(name).absolute()
            nvml_names = [name for name in ANSWERS if name.startswith("nvml")]
            self._libraries = Libraries(folder, nvml_names, self.options.withheld)
            with _serving(folder, "libraries", self._replace_library), _serving(folder, "calls", self._answer):
                code = self._run_command()
        self.exit_code = code if code >= 0 else _SIGNALLED - code
        return self.exit_code

    def write_report(self, path: Path) -> None:
        report = self.findings.report(f"sm_{self.options.sm}", self.command, self.exit_code)
        with whole_file(path) as file:
            file.write(json.dumps(report, indent=1).encode() + b"\n")

    def _run_command(self) -> int:
        auditors = ":".join(filter(None, [str(self._libraries.auditor), os.environ.get("LD_AUDIT")]))
        try:
            child = subprocess.Popen(self.command, env=os.environ | {"LD_AUDIT": auditors}, close_fds=False)
        except OSError as error:
            raise BadInput(f"{self.command[0]}: {error.strerror}") from None
        try:
            return child.wait()
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE)
            child.kill()

    def _replace_library(self, line: socket.socket) -> None:
        question = line.recv(2 * _PATH_MAX, socket.MSG_WAITALL)
        folder, asked = (os.fsdecode(question[at:].partition(b"\0")[0]) for at in (0, _PATH_MAX))
        answer: Path | None
        try:
            answer = self._libraries.replacement(asked, folder)
        except (RelowerError, OSError, ValueError, IndexError) as error:
            self.findings.note(f"{asked} gets no stand-in, and is not loaded: {error}")
            answer = Path(os.devnull, "nothing")
        line.sendall(os.fsencode(answer or "").ljust(_PATH_MAX, b"\0"))

    def _answer(self, line: socket.socket) -> None:
        with closing(Process(line)) as process:
            context = Context(process, self.options, self.findings)
            while True:
                context.request = process.next_request()
                place, call = divmod(context.request.number, 1 << 32)
                context.library = self._libraries.all[place]
                process.send(dispatch(context, context.library.names[call]))


@contextmanager
def _serving(folder: Path, name: str, serve: Callable[[socket.socket], None]) -> Iterator[None]:
    """Each caller gets a thread. None is waited for, as a kernel may outlast its process."""

    def attend(line: socket.socket) -> None:
        with line, suppress(ConnectionError, Failure):  # the process has gone
            serve(line)

    def accept() -> None:
        with suppress(OSError):  # the listener was shut
            while True:
                threading.Thread(target=attend, args=[listener.accept()[0]], daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        opened = os.open(folder, os.O_RDONLY)  # a socket's path may have only 107 bytes
        listener.bind(f"/proc/self/fd/{opened}/{name}")
        os.close(opened)
        listener.listen()
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
