"""RECORD: a wheel's or an installed package's list of files, with their hashes and sizes."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Iterator

from relower.errors import BadInput


class Fingerprint:
    """The hash and size of all that passes through."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self.size = 0

    @staticmethod
    def of(content: Iterable[bytes]) -> "Fingerprint":
        fingerprint = Fingerprint()
        for _ in fingerprint.passing(content):
            pass
        return fingerprint

    def passing(self, content: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in content:
            self._digest.update(chunk)
            self.size += len(chunk)
            yield chunk

    @property
    def hash(self) -> str:
        return "sha256=" + base64.urlsafe_b64encode(self._digest.digest()).decode().rstrip("=")

    def row(self, name: str) -> list[str]:
        return [name, self.hash, str(self.size)]


def read_record(content: bytes) -> list[list[str]]:
    try:
        return [row for row in csv.reader(io.StringIO(content.decode("utf-8", "surrogateescape"), newline="")) if row]
    except csv.Error as error:
        raise BadInput(f"damaged RECORD: {error}") from error


def write_record(rows: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("utf-8", "surrogateescape")
