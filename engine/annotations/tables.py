"""Entries from CSV or TSV."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.annotations.columns import Columns, ParseError, find_columns, is_known_subset
from engine.annotations.entries import Entry, entry_of
from engine.base.errors import EventcapError

_log = logging.getLogger("eventcap")
_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 20  # rows; a title or export details may stand above it
# What a spreadsheet makes of an id that starts with a dash, or of a long number.
_MANGLED = re.compile(r"#(NAME\?|VALUE!|REF!|N/A)|\d[.,]\d+E\+\d+")
_KEPT_AS_TEXT = re.compile(r"^'(?=[\s']*[-=+@])")  # as our own CSV stops a cell being a formula
_LIST = re.compile(r"""\[['"].*['"]\]""")
_REMARK = ("#", "```")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_NO_OTHER_UNIT = re.compile(r"\W*(s|secs?|seconds|text)?\W*", re.IGNORECASE)


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    columns: Columns
    spaced: bool  # a space follows each separator

    @property
    def width(self) -> int:
        return max(at for at, each in enumerate(self.names) if each) + 1

    @property
    def advice(self) -> str:
        return f"put a sentence that holds {self.separator!r} in quotes"


class _Row(NamedTuple):
    line: int  # its first
    cells: list[str]
    text: str


def _header(path: Path, lines: Sequence[str]) -> _Header:
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                names = [each.strip() for each in cells]
                try:
                    columns = find_columns(tuple(names))
                except ParseError as error:
                    raise EventcapError(f"{path}: line {number}: {error}") from error
                if columns.video is not None and columns.describe:
                    return _Header(number, separator, names, columns, f"{separator} " in line)
    number, line = next(((at, each) for at, each in enumerate(lines, 1) if each.strip()), (1, ""))
    raise EventcapError(
        f"{path}: line {number}: expected a header with a `video` column, and a `sentence` or a "
        f"`duration` in seconds, not {line.strip()[:60]!r}"
    )


def _rows(path: Path, lines: list[str], header: _Header) -> Iterator[_Row]:
    below = lines[header.line :]
    reader = csv.reader(below, delimiter=header.separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            cells = [each.strip() for each in row]
            comment = len(cells) == 1 and cells[0].startswith(_REMARK)
            if any(cells) and not comment and cells != header.names:  # joined files repeat it
                yield _Row(header.line + done + 1, cells, "".join(below[done : reader.line_num]))
            done = reader.line_num
    except csv.Error as error:
        raise EventcapError(
            f"{path}: line {header.line + done + 1}: a quote is not closed, or text follows it; "
            f'inside quotes, write one as "" ({error})'
        ) from error


def _without_units_and_total(rows: list[_Row], columns: Columns) -> list[_Row]:
    def cell(row: _Row, at: int | None) -> str:
        return row.cells[at] if at is not None and at < len(row.cells) else ""

    if (
        rows
        and all(map(_NO_OTHER_UNIT.fullmatch, rows[0].cells))
        and not cell(rows[0], columns.video).isalpha()
    ):
        rows = rows[1:]
    if rows and not any(cell(rows[-1], at) for at in columns.sentences):
        return rows[:-1] if _TOTAL.fullmatch(next(filter(None, rows[-1].cells))) else rows
    return rows


def _check_stray_quote(cells: Sequence[str], header: _Header) -> str | None:
    """A stray quote that a later one closes is valid CSV, but it swallows the rows between."""
    separator, last = header.separator, max(header.columns.video or 0, *header.columns.sentences, 0)
    inner = [line for cell in cells for line in cell.split("\n")[1:] if line.strip()]
    if not any(line.count(separator) >= last for line in inner):
        return None
    cause = "a quote opens here and takes in lines that look like rows of their own"
    tight = re.compile(rf"\S{re.escape(separator)}\S")  # prose has a space after its commas
    if all(line.count(separator) >= last and tight.search(line) for line in inner):
        raise ParseError(f"{cause}; close it, or put the sentence on one line")
    return cause


def _check_unquoted_separator(
    cells: Sequence[str], text: str, header: _Header, ragged: bool
) -> str | None:
    """A sentence with an unquoted comma runs over into the next column, if there is one."""
    separator, doubt = header.separator, None
    for at in header.columns.sentences if separator in ",;" else ():
        sentence, rest = [*cells[at : at + 2], "", ""][:2]
        if not sentence or not re.search(r"[^\W\d]", rest) or is_known_subset(rest):
            continue
        cause = f"{rest[:30]!r} may be the rest of the sentence, and not {header.names[at + 1]!r}"
        spaced = f"{separator} {sentence}" in text if at else header.spaced
        if f"{sentence}{separator} {rest}" in text and not spaced:
            raise ParseError(f"{cause}; {header.advice}, or take out the space")
        if ragged and f"{sentence}{separator}" in text:  # other rows leave their last cells out
            doubt = f"{cause}; {header.advice}"
    return doubt


def _entry(line: int, cells: list[str], header: _Header) -> Entry:
    columns = header.columns
    cells = [_KEPT_AS_TEXT.sub("", each) for each in cells] + [""] * header.width
    video = cells[columns.video or 0]
    if not video:
        raise ParseError("no video is named; every row needs its own")
    if _MANGLED.fullmatch(video):
        raise ParseError(
            f"a spreadsheet has turned the id into {video}; format that column as text"
        )
    for at in columns.sentences:
        if _MANGLED.fullmatch(cells[at]):
            raise ParseError(f"a spreadsheet has turned the sentence into {cells[at]}")
        if _LIST.fullmatch(cells[at]):
            raise ParseError("a list stands in one cell; give each sentence a row or a column")
    if header.separator == ";":  # as spreadsheets save where the comma marks decimals
        for place in (columns.duration, columns.start, columns.end):
            if place is not None and "." not in cells[place]:
                cells[place] = cells[place].replace(",", ".")
    return entry_of(line, video, columns, cells)


def table_entries(path: Path, text: str) -> Iterator[Entry]:
    lines = [each.rstrip(" ") + "\n" for each in text.split("\n")]
    header = _header(path, lines)
    rows = _without_units_and_total(list(_rows(path, lines, header)), header.columns)
    width, doubts = header.width, []
    ragged = any(len(cells) < width for _, cells, _ in rows)
    for line, cells, raw in rows:
        try:
            spills = len(cells) > len(header.names) and width - 1 not in header.columns.sentences
            if any(cells[width:]) or spills:
                raise ParseError(f"more cells than the header's {width}; {header.advice}")
            whole_row = len(cells) >= width
            if doubt := _check_stray_quote(cells, header) or _check_unquoted_separator(
                cells, raw, header, ragged and whole_row
            ):
                doubts.append(f"line {line}: {doubt}")
            yield _entry(line, cells, header)
        except ParseError as error:
            raise EventcapError(f"{path}: line {line}: {error}") from error
    if doubts:
        _log.warning("%s: %s (%d such rows)", path, doubts[0], len(doubts))
