"""Entries from Charades-STA's lines: `ID START END##sentence`."""

import re
from collections.abc import Iterator
from pathlib import Path

from engine.annotations.entries import Entry, RawCaption
from engine.base.errors import EventcapError

_LINE = re.compile(
    r"^[^\S\n]*([^#\s]\S*)[^\S\n]+([-\d.,:]+)[^\S\n]+([-\d.,:]+) *##(.*)", re.MULTILINE
)


def is_charades(text: str) -> bool:
    return bool(_LINE.search(text[:2000]))


def charades_entries(path: Path, text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := _LINE.match(line):
            yield Entry(number, found[1], [RawCaption(found[4].strip(), (found[2], found[3]))])
        elif line.strip() and not line.lstrip().startswith(("#", "```")):
            raise EventcapError(f"{path}: line {number}: expected `ID START END##sentence`")
