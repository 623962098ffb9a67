"""Inputs that a file names: `--list`, `--annotations` and `--durations`."""

import glob
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.base.errors import BadInput, EventcapError
from engine.base.text_files import as_text, read_bytes
from engine.output.results import Item

_log = logging.getLogger("eventcap")

_MOST_NAMED = 10


def read_list(name: str) -> list[str]:
    """An input on each line. A relative one is beside the list, or else in the current folder."""
    data = sys.stdin.buffer.read() if name == "-" else read_bytes(Path(name))
    # A file's name need not be text, and `find` prints its bytes as they are.
    inputs, exact = [], dict(enumerate(map(os.fsdecode, data.splitlines()), 1))
    for number, line in enumerate(as_text(data, name, "surrogateescape").split("\n"), 1):
        if "\0" in line:
            raise EventcapError(f"{name}: a list must be text, with an input on each line")
        trimmed = line.strip().removeprefix('"').removesuffix('"')
        for spelling in filter(str.strip, (exact.get(number, ""), line, trimmed)):
            places = [os.path.join(os.path.dirname(name), spelling), spelling]
            if there := [each for each in places if os.path.exists(each)]:
                if not os.path.samefile(there[0], there[-1]):
                    raise EventcapError(
                        f"{name}, line {number}: {spelling!r} is both beside the list and in the "
                        "current folder; give its full path"
                    )
                inputs.append(there[0])
                break
        else:
            if trimmed and not trimmed.startswith("#"):
                beside = os.path.join(glob.escape(os.path.dirname(name)), trimmed)
                inputs.append(beside if glob.glob(beside, recursive=True) else trimmed)
    if not inputs:
        raise EventcapError(f"{name}: the list is empty")
    return inputs


def annotated(
    items: Sequence[Item], file: Path, subset: str | None, only: bool, problems: list[BadInput]
) -> list[Item]:
    """Gives features the file's durations. With `only`, keeps just its videos, under its ids."""
    from engine.annotations.reading import read_source
    from engine.annotations.timestamps import durations_of
    from engine.extraction.datasets import matching_id

    source, by_key = read_source(file, subset), {item.key: item for item in items}
    durations = {} if all(item.is_video for item in items) else durations_of(source)
    kept, missing = {} if only else dict(by_key), []
    for video in dict.fromkeys(each.video for each in source.entries):
        if (key := matching_id(video, by_key)) is not None:
            item = by_key[key]
            duration = None if item.is_video else durations.get(video)
            kept[key] = replace(item, key=video if only else key, duration=duration)
        else:
            missing.append(repr(video))
    if all(item is by_key[key] for key, item in kept.items()):
        raise BadInput(f"{file}: it names none of the inputs, whose ids look like {items[0].key!r}")
    if only and missing:
        named = ", ".join(missing[:_MOST_NAMED]) + ", ..." * (len(missing) > _MOST_NAMED)
        problems.append(BadInput(f"{file}: the inputs lack {len(missing)} of its videos: {named}"))
    if untimed := [each for each in kept.values() if not (only or each.is_video or each.duration)]:
        _log.warning(
            "%s: it gives no duration for %r (%d such)", file, untimed[0].key, len(untimed)
        )
    if len(kept) < len(items):
        _log.info("leaving out %d videos that %s does not name", len(items) - len(kept), file)
    return list(kept.values())
