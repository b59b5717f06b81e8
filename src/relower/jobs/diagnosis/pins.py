"""Requirements that an upgrade would break, and their relaxed forms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name

from relower.jobs.environment.finders import Package

_HEADER = re.compile(rb"(?im)^(Requires-Dist:[ \t]*)([^\r\n]+)")
_LINE = re.compile(rb"(?m)^()([^\r\n\[][^\r\n]*)")
_BODY = re.compile(rb"\r?\n\r?\n|\Z")


@dataclass(frozen=True)
class Relaxation:
    package: Package
    name: str  # of its file of metadata
    content: bytes
    wheels: tuple[str, ...]  # that it pinned


def relaxations(package: Package, versions: Mapping[str, str]) -> Iterator[Relaxation]:
    """`versions` has the release that each upgraded wheel has, or will have."""
    for name, pattern in (("METADATA", _HEADER), ("PKG-INFO", _HEADER), ("requires.txt", _LINE)):
        if (package.info / name).is_file():
            content, wheels = _relax((package.info / name).read_bytes(), pattern, versions)
            if wheels:
                yield Relaxation(package, f"{package.info.name}/{name}", content, wheels)


def _relax(content: bytes, pattern: re.Pattern[bytes], versions: Mapping[str, str]) -> tuple[bytes, tuple[str, ...]]:
    wheels = []

    def relaxed(line: re.Match[bytes]) -> bytes:
        try:
            requirement = Requirement(line[2].decode())
        except (InvalidRequirement, UnicodeDecodeError):
            return line[0]
        version = versions.get(key := canonicalize_name(requirement.name))
        if version is None or version in requirement.specifier:
            return line[0]
        requirement.specifier = SpecifierSet(",".join(_opened(each, version) for each in requirement.specifier))
        if version not in requirement.specifier:  # it asks for a later one still
            return line[0]
        wheels.append(key)
        return line[1] + str(requirement).encode()

    end = next(_BODY.finditer(content)).start() if pattern is _HEADER else len(content)
    return pattern.sub(relaxed, content[:end]) + content[end:], tuple(dict.fromkeys(wheels))


def _opened(bound: Specifier, version: str) -> str:
    if version in bound or bound.operator in (">", ">="):
        return str(bound)
    return f">={bound.version.removesuffix('.*').partition('+')[0]}" if bound.operator in ("==", "===", "~=") else ""
