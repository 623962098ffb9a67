"""Text and JSON files, however an editor or a spreadsheet saved them."""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.base.errors import EventcapError, first_line

_log = logging.getLogger("eventcap")
# Among more code pages, one accent in a short file would be taken for another letter.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")  # as `grep` and `ls` leave with --color=always
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def as_text(data: bytes, name: object, errors: str = "strict") -> str:
    """With every line end as a newline. `name` says in messages where the bytes came from."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)[
        "encoding"
    ]
    try:
        text = data.decode(str(encoding), errors)
    except (LookupError, UnicodeError) as error:
        raise EventcapError(
            f"{name}: not plain text in a known encoding; save it as UTF-8, or "
            "if it is a workbook, save it as CSV"
        ) from error
    if encoding == "Windows-1252" and not text.isascii():
        _log.info("%s: not UTF-8, so reading it as Windows-1252", name)
    text = _COLOUR_CODE.sub("", text)
    # Files that were joined have a byte order mark at each join.
    return re.sub("\r\n?", "\n", text).replace("\n\ufeff", "\n")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise EventcapError(f"{path}: {first_line(error)}") from error


def read_text(path: Path) -> str:
    return as_text(read_bytes(path), path)


class _DuplicateKey(ValueError):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if key in seen:  # json would silently keep the last
            raise _DuplicateKey(key)
        seen[key] = value
    return seen


def line_of_key(text: str, key: str, occurrences: int = 1) -> str:
    """ "line 7: " for the key's last place, if it stands in the text just that many times."""
    spellings = (re.escape(json.dumps(key, ensure_ascii=each)) for each in (True, False))
    found = [each.start() for each in re.finditer(rf"(?:{'|'.join(spellings)})\s*:", text)]
    line = text.count("\n", 0, found[-1]) + 1 if len(found) == occurrences else 0
    return f"line {line}: " if line else ""


def json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line that it starts on: one for JSON, and many for JSON Lines."""
    decoder, at, counted, line = json.JSONDecoder(object_pairs_hook=_unique_keys), 0, 0, 1
    while start := _NOT_SPACE.search(text, at):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, at = decoder.raw_decode(text, counted)
        except _DuplicateKey as error:
            where = f"line {line}: " if line > 1 else line_of_key(text, error.args[0], 2)
            raise EventcapError(f"{path}: {where}{error.args[0]!r} is there twice") from error
        except (ValueError, RecursionError) as error:
            cause = first_line(error)
            if isinstance(error, json.JSONDecodeError):  # shows a comment, or a comma too many
                cause += f", near {text[max(error.pos - 12, 0) : error.pos + 12]!r}"
            raise EventcapError(f"{path}: cannot read it as JSON: {cause}") from error
        yield line, value


def read_json(path: Path) -> Any:
    values = list(json_values(path, read_text(path)))
    if len(values) != 1:
        cause = f"line {values[1][0]} starts a second value" if values else "it is empty"
        raise EventcapError(f"{path}: cannot read it as JSON: {cause}")
    return values[0][1]
