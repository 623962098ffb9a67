"""Events as text, JSON or JSON Lines."""

import json
from collections.abc import Iterable, Iterator

from engine.clip import Event
from engine.command import printable
from engine.library.records import Results


def milliseconds(seconds: float) -> int:
    """Rounded down, so that no end is past the video's. 2.3 * 1000 is still 2300."""
    return int(round(seconds * 1000, 4))


def json_times(event: Event) -> dict[str, float]:
    return {"start": milliseconds(event.start) / 1000, "end": milliseconds(event.end) / 1000}


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def text_lines(key: str, events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        times = f"{_clock(event.start):>7} - {_clock(event.end):>7}"
        yield f"{times}  {printable(event.sentence)}  ({event.confidence:.2f})\n"


def json_lines(key: str, events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        line = {
            "video": key,
            **json_times(event),
            "sentence": event.sentence,
            "confidence": round(event.confidence, 4),
        }
        yield json.dumps(line) + "\n"


def as_json(results: Results) -> str:
    """ActivityNet's submission format, with `confidence` added."""
    videos = {
        item.key: [
            {
                "sentence": event.sentence,
                "timestamp": list(json_times(event).values()),
                "confidence": round(event.confidence, 4),
            }
            for event in result.events
        ]
        for item, result in results
    }
    external = {"used": True, "details": "features from a pretrained backbone"}
    whole = {"version": "VERSION 1.0", "external_data": external, "results": videos}
    return json.dumps(whole, indent=1) + "\n"
