"""Live events and alerts as text, a record at a time, and how to carry on after a file's last."""

import json
import logging
import re
import textwrap
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from engine.base.console import printable
from engine.base.events import OURS
from engine.base.live_events import Alert, LiveEvent
from engine.output.formats import FORMATS, Format, Style, render
from engine.output.listings import credited, csv_cell
from engine.output.results import Item, Result

_TIME, _NUMBER, _STRING = r" *[\d:]+\.\d", r"-?\d[\d.e-]*", r'"(?:[^"\\\n]|\\.)*+"'
_WALL = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[-+]\d\d:\d\d"
_CUE = r"[\d:]+[,.]\d{3} --> (?P<end>[\d:]+[,.]\d{3})\n(?:[^\r\n]+\n)++\n"
# One record, as each format writes it. They tell our files from other people's.
_RECORDS = {
    "text": rf"(?:begin |end   )?{_TIME} - {_TIME}  .*  \(\d\.\d\d\)(?:  \[by .*\])?"
    rf"(?:  {_WALL}(?:  .*)?)?\n",
    "jsonl": rf'\{{"video": {_STRING}, "start": {_NUMBER}, "end": {_NUMBER}, '
    rf'"sentence": {_STRING}, "confidence": {_NUMBER}(?:, "\w+": {_STRING})*\}}\n',
    "csv": rf'".*",{_NUMBER},{_NUMBER},".*",{_NUMBER}(?:,"(?:[^"\n]|"")*+")*\n',
    "srt": rf"(?P<number>\d+)\n{_CUE}",
    "vtt": _CUE,
}
# Chapters are not among them, since a later event may change an earlier chapter.
LIVE_FORMATS = (*_RECORDS, "json")
LINE_FORMATS = ("text", "jsonl", "csv")  # which can hold alerts, and mix several sources
_TELLING_LENGTH = 8  # characters, of a file's only record


class Entry(NamedTuple):
    source: str
    event: LiveEvent
    thumbnail: Path | None = None


@dataclass(frozen=True)
class LiveStyle:
    format: Format
    sources: tuple[str, ...]
    alerts: bool = False
    written: bool = False  # by a writer


def _live_fields(entry: Entry) -> dict[str, str]:
    """What a live record has beyond a file's."""
    event = entry.event
    fields = {
        "wall_start": event.wall_start.isoformat(timespec="milliseconds"),
        "wall_end": event.wall_end.isoformat(timespec="milliseconds"),
    }
    if isinstance(event, Alert):
        fields["alert"] = event.state
    return fields | {"thumbnail": str(entry.thumbnail)} if entry.thumbnail else fields


def _render(chosen: Format, source: str, *events: LiveEvent) -> str:
    return render([(Item(Path(), source, source), Result(None, events))], Style(chosen))


def json_record(entry: Entry) -> dict[str, Any]:
    usual: dict[str, Any] = json.loads(_render(FORMATS["jsonl"], entry.source, entry.event))
    return usual | _live_fields(entry)


class Records:
    """A format that is a header and then a record for each event."""

    footer = ""

    def __init__(self, style: LiveStyle) -> None:
        self._style, self._format = style, style.format
        self._count, self._offset = 0, 0.0  # of the cues so far
        self.header = self._plain_header = _render(self._format, style.sources[0])
        self._choose_columns(style.written)

    def _choose_columns(self, written: bool) -> None:
        alerts = ["alert", "thumbnail"] * self._style.alerts
        self._columns = ["wall_start", "wall_end", *alerts, *["writer"] * written]
        if self._format.name == "csv":
            self.header = ",".join([self._plain_header.rstrip(), *self._columns]) + "\n"

    def _plain(self, entry: Entry) -> str:
        return _render(self._format, entry.source, entry.event).removeprefix(self._plain_header)

    def _text(self, entry: Entry) -> str:
        event, state = entry.event, _live_fields(entry).get("alert", "")
        wall = event.wall_end if state == "end" else event.wall_start
        more = [entry.source] * (len(self._style.sources) > 1) + [entry.thumbnail or ""]
        parts = (self._plain(entry).rstrip(), wall.isoformat(" ", "seconds"), *map(str, more))
        return (state and f"{state:6}") + printable("  ".join(filter(None, parts))) + "\n"

    def _line(self, entry: Entry) -> str:
        if self._format.name == "text":
            return self._text(entry)
        if self._format.name == "jsonl":
            return json.dumps(json_record(entry)) + "\n"
        return self._row(entry) if self._format.name == "csv" else self._plain(entry)

    def _row(self, entry: Entry) -> str:
        event = entry.event
        fields = _live_fields(entry) | {"writer": event.writer or OURS}
        cells = (str(csv_cell(fields.get(each, ""))).replace('"', '""') for each in self._columns)
        sentence = event.sentence if "writer" in self._columns else credited(event)
        plain = self._plain(entry._replace(event=replace(event, sentence=sentence, writer=None)))
        return ",".join([plain.rstrip(), *(f'"{each}"' for each in cells)]) + "\n"

    def record(self, entry: Entry) -> str:
        event, self._count = entry.event, self._count + 1
        event = replace(event, start=event.start + self._offset, end=event.end + self._offset)
        text = self._line(entry._replace(event=event))
        return f"{self._count}{text[1:]}" if self._format.name == "srt" else text

    def _samples(self) -> list[str]:
        wall = datetime.fromtimestamp(0, UTC)
        event = LiveEvent(0, 1, "ab", 0.5, wall_start=wall, wall_end=wall)
        alerts = [Alert(**vars(event), state="begin"), Alert(**vars(event), state="end")]
        return [
            self._line(Entry("ab", each)) for each in (alerts if self._style.alerts else [event])
        ]

    def resume(self, text: str) -> str:
        """`text` as it is to be continued, with no torn record. Raises ValueError if not ours."""
        if self.header.startswith(text):
            return self.header
        self._choose_columns(text.partition("\n")[0].endswith(",writer"))  # as it was begun
        if self.header.startswith(text):
            return self.header
        if not text.startswith(self.header):
            if self._style.alerts or not text.startswith(self._plain_header):
                raise ValueError
            self.header, self._columns = self._plain_header, []
            logging.getLogger("eventcap").warning(
                "the --output has no columns for wall-clock times; a new file would have them"
            )
        pattern, at = re.compile(_RECORDS[self._format.name]), len(self.header)
        text += next((end for end in ("\n", "\n\n") if self._ends(pattern, text, end)), "")
        while record := pattern.match(text, at):
            at, fields = record.end(), record.groupdict()
            self._count = int(fields.get("number", 0))
            if "end" in fields:  # a player needs cues in order, so ours start after the last
                parts = reversed(fields["end"].replace(",", ".").split(":"))
                self._offset = sum(float(part) * 60**power for power, part in enumerate(parts))
        # What is left is a torn record if the end of a whole one completes it.
        rest = text[at:]
        for sample in self._samples():
            torn = any(pattern.fullmatch(rest + sample[cut:]) for cut in range(len(sample)))
            if torn and (at or len(rest) >= _TELLING_LENGTH or sample.startswith(rest)):
                return text[:at]
        raise ValueError

    def _ends(self, pattern: re.Pattern[str], text: str, end: str) -> bool:
        """Whether the last record lacks only `end`, as an editor may leave it."""
        last = text.rpartition("\n\n" if self._format.for_player else "\n")[2]
        return bool(pattern.fullmatch(last + end))


class _Document(Records):
    """JSON, which has to be closed after the last event."""

    footer = "\n  ]\n }\n}\n"

    def __init__(self, style: LiveStyle) -> None:
        super().__init__(style)
        (self._source,) = style.sources
        self.header = self.resume("")

    def record(self, entry: Entry) -> str:
        [usual] = json.loads(_render(self._format, "", entry.event))["results"][""]
        text = json.dumps(usual | _live_fields(entry), indent=1)
        comma, self._count = "," * bool(self._count), self._count + 1
        return f"{comma}\n{textwrap.indent(text, '   ')}"

    def resume(self, text: str) -> str:
        match whole := json.loads(text or self._plain_header):
            case {"version": str(), "results": dict(videos)} if isinstance(
                own := videos.pop(self._source, []), list
            ):
                whole["results"] = whole.pop("results") | {self._source: own}  # ours go last
                self._count = len(own)
                return json.dumps(whole, indent=1).removesuffix("]\n }\n}").rstrip()
        raise ValueError


def writer_of(style: LiveStyle) -> Records:
    return (_Document if style.format.name == "json" else Records)(style)
