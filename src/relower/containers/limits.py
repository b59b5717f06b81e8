"""How large an input may claim to be. Each limit is checked against headers, before anything is unpacked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from relower.errors import BadInput

GIB = 1 << 30


class PastLimit(BadInput):
    pass


def _limit(default: int, counts: str) -> Any:
    return field(default=default, metadata={"counts": counts})


@dataclass(frozen=True)
class Limits:
    wheel: int = _limit(16 * GIB, "bytes in a wheel")
    unpacked: int = _limit(64 * GIB, "bytes in a wheel's members")
    members: int = _limit(500_000, "members in a wheel")
    library: int = _limit(8 * GIB, "bytes in a library")
    fatbins: int = _limit(100_000, "fatbins in a library")
    entries: int = _limit(4096, "entries in a fatbin")
    image: int = _limit(GIB, "bytes in an unpacked image")
    images: int = _limit(64 * GIB, "bytes in a library's unpacked images")

    def check(self, name: str, value: int) -> None:
        if value > getattr(self, name):
            counts = next(limit.metadata["counts"] for limit in fields(self) if limit.name == name)
            raise PastLimit(
                f"{value:,} {counts} is past the limit of {getattr(self, name):,}; "
                f"if the file is sound, raise it with --limit {name}=N"
            )

    def changed(self, values: Mapping[str, int]) -> "Limits":
        names = [limit.name for limit in fields(self)]
        if unknown := sorted(values.keys() - names):
            raise BadInput(f"unknown limit {unknown[0]!r}: choose from {', '.join(names)}")
        return replace(self, **values)
