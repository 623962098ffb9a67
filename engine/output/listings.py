"""Events as text, JSON, JSON Lines or CSV."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.base.console import printable
from engine.base.events import OURS, Box, Event, RegionEvent
from engine.output.results import Item, Results
from engine.timed_text.lines import SEEN

# A spreadsheet would run such a cell. Apostrophes count, so that a reader can take ours off again.
_FORMULA = re.compile(r"^(?=[\s']*[-=+@])")
_SIDES = ("left", "top", "right", "bottom")


def milliseconds(seconds: float) -> int:
    """Rounded down, so that no end is past the video's. 2.3 * 1000 is still 2300."""
    return int(round(seconds * 1000, 4))


def whole_milliseconds(event: Event) -> tuple[int, int]:
    """Rounded inwards: just before a cut, a player still shows the shot before it."""
    end = milliseconds(event.end)
    return min(math.ceil(round(event.start * 1000, 4)), end), end


def json_times(event: Event) -> dict[str, float]:
    start, end = whole_milliseconds(event)
    return {"start": start / 1000, "end": end / 1000}


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _json_box(box: Box) -> dict[str, Any]:
    found: dict[str, Any] = {
        "box": [round(each, 4) for each in (box.left, box.top, box.right, box.bottom)]
    }
    if box.time is not None:
        found["time"] = milliseconds(box.time) / 1000
    return found if box.phrase is None else found | {"phrase": box.phrase}


def json_boxes(event: Event) -> dict[str, Any]:
    return {"boxes": list(map(_json_box, event.boxes))} if isinstance(event, RegionEvent) else {}


def json_text(event: Event) -> dict[str, Any]:
    """Where the sentence comes from. Nothing for a video without text, and with no writer."""
    by = {"writer": event.writer, "writer_error": event.writer_error}
    found = {name: value for name, value in by.items() if value}
    if event.speech is None:
        return found
    return {
        "evidence": event.evidence,
        "speech": event.speech,
        "screen_text": event.screen_text,
    } | found


def credited(event: Event) -> str:
    """The sentence, for a format with no field in which to say that the writer's is missing."""
    return event.sentence + f" [{OURS}]" * (event.writer == OURS)


def _one_row(screen_text: str) -> str:
    return screen_text.replace("\n", " | ")


def _text_below(event: Event, indent: int) -> str:
    below = (("said", event.speech), ("written", _one_row(event.screen_text or "")))
    return "".join(f"{' ' * indent}{how}: {printable(text)}\n" for how, text in below if text)


def _is_still(event: Event) -> bool:
    return isinstance(event, RegionEvent) and event.boxes[0].time is None


def _place(box: Box) -> str:
    """The ninth of the picture that its centre is in."""
    row = ("top", "", "bottom")[min(int(1.5 * (box.top + box.bottom)), 2)]
    column = ("left", "", "right")[min(int(1.5 * (box.left + box.right)), 2)]
    return f"{row} {column}".strip() or "centre"


def heading(item: Item, path: bool) -> str:
    place = f"{item.label}  {item.key}" if item.label else f"{item.path}  {item.member or ''}"
    name = place.rstrip() if path else item.key
    return f"{printable(name)}{'  (offline)' * item.offline}\n"


def text_lines(key: str, events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        boxes, sure = (
            event.boxes if isinstance(event, RegionEvent) else (),
            f"({event.confidence:.2f})",
        )
        if _is_still(event):
            for box in boxes:
                sides = f"{box.left:.2f} {box.top:.2f} {box.right:.2f} {box.bottom:.2f}"
                yield f"  [{sides}]  {printable(box.phrase or event.sentence)}  {sure}\n"
            continue
        times = f"{_clock(event.start):>7} - {_clock(event.end):>7}"
        path = (
            f"  [{' to '.join(dict.fromkeys(map(_place, (boxes[0], boxes[-1]))))}]" if boxes else ""
        )
        how, below = (
            f"  [{event.evidence}]" * (event.speech is not None),
            _text_below(event, len(times) + 4),
        )
        by = f"  [by {printable(event.writer)}]" if event.writer else ""
        yield f"{times}  {printable(event.sentence)}  {sure}{how}{by}{path}\n{below}"


def _json_place(item: Item | None) -> dict[str, Any]:
    """Where a hit's video is."""
    if item is None:
        return {}
    found: dict[str, Any] = (
        {"name": item.label} if item.label else {"path": os.path.abspath(item.path)}
    )
    return found | {"offline": True} if item.offline else found


def _record(key: str, event: Event, place: Item | None) -> dict[str, Any]:
    source = {"image": key} if _is_still(event) else {"video": key, **json_times(event)}
    line = source | {"sentence": event.sentence, "confidence": round(event.confidence, 4)}
    return line | _json_place(place) | json_boxes(event) | json_text(event)


def json_lines(key: str, events: Iterable[Event], place: Item | None = None) -> Iterator[str]:
    return (json.dumps(_record(key, event, place)) + "\n" for event in events)


def _csv_rows(key: str, event: Event, place: Item | None) -> Iterator[dict[str, Any]]:
    """A row for an event in a video, and for each box on a still image."""
    record = _record(key, event, place)
    if not _is_still(event):
        yield record
        return
    for box in record.pop("boxes"):
        yield (
            record | dict(zip(_SIDES, box["box"], strict=True)) | {"phrase": box.get("phrase", "")}
        )


def csv_cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value)
    return _FORMULA.sub("'", printable(value)) if isinstance(value, str) else value


def as_csv(results: Results, paths: bool = False) -> str:
    any_offline = any(item.offline for item, _ in results)
    any_text = any(event.speech is not None for _, own in results for event in own.events)

    def last_columns(item: Item, event: Event) -> dict[str, Any]:
        offline = {"offline": int(item.offline)} if any_offline else {}
        how, said, written = event.evidence or SEEN, event.speech or "", event.screen_text or ""
        text = {"evidence": how, "speech": said, "screen_text": _one_row(written)}
        by = {"writer": event.writer} if event.writer else {}
        return offline | (text if any_text else {}) | by

    def place(item: Item) -> Item | None:
        return replace(item, offline=False) if paths else None

    rows = [
        row | last_columns(item, event)
        for item, own in results
        for event in own.events
        for row in _csv_rows(
            item.key, replace(event, speech=None, writer=None, writer_error=None), place(item)
        )
    ]
    text = io.StringIO()
    usual = _record(
        "", Event(0, 0, "", 0), place(results[0][0] if results else Item(Path(), "", ""))
    )
    print(*rows[0] if rows else usual, sep=",", file=text)
    # All text is quoted, since some spreadsheets also split at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(csv_cell, row.values()) for row in rows)
    return text.getvalue()


def as_json(results: Results, paths: bool = False) -> str:
    """ActivityNet's submission format, with `confidence` added, and `boxes` if there are any."""
    videos: dict[str, list[dict[str, Any]]] = {}
    for item, result in results:
        videos.setdefault(item.key, []).extend(
            {
                "sentence": event.sentence,
                **({} if _is_still(event) else {"timestamp": list(json_times(event).values())}),
                "confidence": round(event.confidence, 4),
                **_json_place(item if paths else None),
                **json_boxes(event),
                **json_text(event),
            }
            for event in result.events
        )
    external = {"used": True, "details": "features from a pretrained backbone"}
    whole = {"version": "VERSION 1.0", "external_data": external, "results": videos}
    return json.dumps(whole, indent=1) + "\n"
