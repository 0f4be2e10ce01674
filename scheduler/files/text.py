"""A file or standard input, as text."""

import codecs
import sys
from pathlib import Path
from typing import NamedTuple

from scheduler.model import limits
from scheduler.model.errors import InvalidError

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or an archive; save it as CSV",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed; unpack it first",
}


class TextFile(NamedTuple):
    name: str
    text: str
    """Every line ends in a bare line feed."""

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def at(self, line: int | None) -> str:
        return f"{self.name}, line {line}" if line else self.name

    def error(self, problem: str, line: int | None = None) -> InvalidError:
        return InvalidError({self.at(line): problem})


def read_text(path: str) -> TextFile:
    """`-` is standard input."""
    file = TextFile("standard input" if path == "-" else path, "")
    try:
        raw = _read_bytes(path)
    except OSError as error:
        raise file.error((error.strerror or "cannot be read").lower()) from None
    if len(raw) > limits.INVENTORY_BYTES:
        raise file.error(f"is larger than {limits.INVENTORY_BYTES // 2**20} MiB")
    for starts, problem in _NOT_TEXT.items():
        if raw.startswith(starts):
            raise file.error(problem)

    text = _decode(file, raw).lstrip("\ufeff").rstrip("\x1a")
    # CR CR LF is what Windows makes of a CR LF that is written in text mode.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise file.error("holds a NUL byte, so it is not text", text.count("\n", 0, text.index("\0")) + 1)
    if text.lstrip().startswith("```"):
        raise file.error("starts with a Markdown fence; remove the ``` lines")
    if not text.strip():
        raise file.error("is empty")
    return file._replace(text=text)


def _read_bytes(path: str) -> bytes:
    if path == "-":
        return sys.stdin.buffer.read(limits.INVENTORY_BYTES + 1) if sys.stdin else b""
    with Path(path).open("rb") as stream:
        return stream.read(limits.INVENTORY_BYTES + 1)


def _decode(file: TextFile, raw: bytes) -> str:
    encoding = _encoding_of(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        # One legacy code page cannot be told from another, and a wrong guess would change ids.
        line = raw[: error.start].decode(encoding, "replace").count("\n") + 1
        raise file.error(f"is not valid {encoding.upper()}; save the file as UTF-8", line) from None


def _encoding_of(raw: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return encoding
    # UTF-16 without a mark shows in the zero half of its first character.
    if len(raw) > 1 and bool(raw[0]) != bool(raw[1]):
        return "utf-16-le" if raw[0] else "utf-16-be"
    return "utf-8"
