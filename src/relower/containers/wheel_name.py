"""A wheel's identity, and how a port changes it so that installers can tell the two apart."""

import re
from dataclasses import dataclass, replace
from email.parser import BytesHeaderParser
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

from relower.errors import BadInput

_FILE_NAME = re.compile(
    r"[^-]+-(?P<version>[^-]+)(?:-(?P<build>\d[\w.]*))?-(?P<tags>[\w.]+-[\w.]+-[\w.]+)\.whl", re.ASCII
)


@dataclass(frozen=True)
class WheelName:
    name: str
    version: Version
    build: str
    tags: str
    label: str = ""  # a local version that only the file's name has, as flash-attn's do

    @staticmethod
    def read(file_name: str, metadata: bytes, wheel: bytes) -> "WheelName":
        """From METADATA and WHEEL, since browsers rename downloads. Installers go by a sound file name's tags."""
        about, built = (BytesHeaderParser().parsebytes(content) for content in (metadata, wheel))
        try:
            version = Version(str(about["Version"]))
        except InvalidVersion as error:
            raise BadInput(f"its METADATA has no valid version: {about['Version']!r}") from error
        name = re.sub(r"[-_.]+", "_", str(about.get("Name", "")).strip()).lower()
        tags = [str(tag).strip().split("-") for tag in built.get_all("Tag", [])]
        joined = "-".join(".".join(sorted(set(part))) for part in zip(*tags, strict=False))
        rebuilt = "-".join(filter(None, ["x-0", str(built.get("Build", "")).strip(), joined])) + ".whl"
        match = _FILE_NAME.fullmatch(file_name) or _FILE_NAME.fullmatch(rebuilt)
        if not match or not re.fullmatch(r"\w+", name, re.ASCII):
            raise BadInput("its METADATA and WHEEL do not give a valid name and tags")
        public, _, label = unquote(match["version"]).partition("+")
        is_label = not version.local and public == str(version) and re.fullmatch(r"[^\W_]+([._][^\W_]+)*", label, re.A)
        return WheelName(name, version, match["build"] or "", match["tags"], label if is_label else "")

    def ported(self, architectures: set[int], *, alone: bool = False, keep_version: bool = False) -> "WheelName":
        """A pin such as `==1.0+cu118` matches no other local version, so such a wheel gets a build tag instead."""
        local = self.version.local or ""
        if keep_version or self.label or "relower" in self.build or (local and not local.startswith("relower.")):
            number = int(re.split(r"\D", self.build)[0] or 0) + 1
            return replace(
                self, build=f"{number}{_label('' if alone else self.build, architectures)}".replace(".", "_")
            )
        return replace(self, version=Version(f"{self.version.public}+{_label('' if alone else local, architectures)}"))

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}"

    @property
    def file_name(self) -> str:
        return "-".join(filter(None, [self.stem + f"+{self.label}" * bool(self.label), self.build, self.tags])) + ".whl"


def _label(earlier: str, architectures: set[int]) -> str:
    every = architectures | {int(sm) for sm in re.findall(r"sm(\d+)", earlier.partition("relower")[2])}
    return ".".join(["relower", *(f"sm{sm}" for sm in sorted(every))])


def with_header(content: bytes, field: str, value: str) -> bytes:
    """METADATA or WHEEL with one header set, and every other byte as it was."""
    line = f"{field}: {value}".encode()
    changed, count = re.subn(rb"(?im)^%b:[^\r\n]*" % field.encode(), lambda _: line, content, count=1)
    return changed if count else content.rstrip() + b"\n" + line + b"\n"
