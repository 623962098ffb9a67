"""One HTML page that needs no other file and no network. page.js draws it from the JSON in it."""

import base64
import hashlib
import html
import json
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from engine.base.console import printable, progress_bar
from engine.base.errors import BadInput
from engine.output.listings import json_boxes, json_text, json_times
from engine.output.page_media import PageMedia, hit_pictures, still_picture, take_pictures
from engine.output.results import Item, Result, Results, by_item

_log = logging.getLogger("eventcap")

VIDEO_BYTES = 48 << 20  # for all of a page's videos together
SCRIPTS = ("boxes.js", "player.js", "transcript.js", "page.js")


def _read(*names: str) -> str:
    return "".join(Path(__file__).with_name(each).read_text("utf-8") for each in names)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _link(video: Path, folder: Path | None) -> str:
    if folder is None:
        return video.absolute().as_uri()
    return "./" + quote(os.fsencode(os.path.relpath(video.resolve(), folder.resolve())))


def _pictures(item: Item, result: Result, duration: float, budget: int, hits: bool) -> PageMedia:
    if item.is_video and not item.offline:
        middles = [(event.start + event.end) / 2 for event in result.events]
        try:
            if not duration:
                return still_picture(item.path, budget, len(middles) * hits)
            if hits:
                spans = [(event.start, event.end) for event in result.events]
                return hit_pictures(item.path, spans, duration, budget, bool(result.damage))
            return take_pictures(item.path, middles, duration, budget, bool(result.damage))
        except BadInput as error:  # it is offline, or has changed since it was read
            _log.warning("%s; the page shows no pictures of it", str(error))
    return PageMedia()


def media_fields(pictures: PageMedia) -> dict[str, Any]:
    media = _base64(pictures.media)
    return {"media": media, "type": pictures.media_type, "preview": pictures.is_preview}


def _video(
    item: Item, result: Result, folder: Path | None, budget: int, hits: bool
) -> dict[str, Any]:
    duration = result.duration
    if duration is None:
        duration = max((event.end for event in result.events), default=0)
    pictures = _pictures(item, result, duration, budget, hits)
    events: list[dict[str, Any]] = [
        {
            **json_times(event),
            "sentence": printable(event.sentence),
            "confidence": round(event.confidence, 4),
            **json_boxes(event),
            **json_text(event),
        }
        for event in result.events
    ]
    for event, thumbnail in zip(events, pictures.thumbnails, strict=False):
        event["thumbnail"] = f"data:image/jpeg;base64,{_base64(thumbnail)}"
    for event, why in zip(events, result.explanations or (), strict=False):
        if not why.curve:  # of a heading
            continue
        curve = [round(each, 3) for each in why.curve]
        event["curve"] = {"start": why.start, "end": why.end, "values": curve}
        event["words"] = [(printable(word), round(weight, 3)) for word, weight in why.words]
    # With a preview, the page still plays the video itself if that is where it was.
    linked = not pictures.media or (pictures.is_preview and pictures.browsers_play)
    linked &= item.is_video and not item.offline and item.label is None
    offline = item.offline or (item.is_video and not os.path.exists(item.path))
    found = {"path": printable(item.label or str(item.path)), "offline": offline, "excerpts": True}
    return (found if hits else {}) | {
        "name": printable(item.label or item.key),
        "duration": duration,
        "still": not duration,
        "events": sorted(events, key=lambda event: (event["start"], -event["end"])),
        "link": _link(item.path, folder) if linked else None,
        "warnings": [printable(f"{item.label or item.key}: {result.damage}")]
        if result.damage
        else [],
        **({"transcript": result.transcript} if result.transcript else {}),
        **media_fields(pictures),
    }


def _json_script(value: object, attributes: str = 'type="application/json"') -> str:
    text = json.dumps(value, separators=(",", ":")).replace("<", r"\u003c")
    return f"<script {attributes}>{text}</script>\n"


def as_page(results: Results, folder: Path | None, embed: bool, queries: Sequence[str] = ()) -> str:
    """With `queries`, the events are their hits, and the page lists all videos' together."""
    results = [(item, own) for item, own in by_item(results) if own.events or not queries]
    budget = embed * VIDEO_BYTES // max(sum(item.is_video for item, _ in results), 1)
    template, style, script = _read("page.html"), _read("page.css"), _read(*SCRIPTS)
    shown = progress_bar(results, "page", "video") if len(results) > 1 else results
    data = [_json_script(_video(*each, folder, budget, bool(queries))) for each in shown]
    if queries:
        script += _read("hits.js")
        data.append(_json_script(list(map(printable, queries)), 'type="text/plain" id="queries"'))
        title = printable(", ".join(queries))
    else:
        many = f"{len(results)} {'videos' if results[0][1].duration else 'images'}"
        title = printable(results[0][0].label or results[0][0].key) if len(results) == 1 else many
    return fill_template(template, title, style, script, "".join(data))


def fill_template(template: str, title: str, style: str, script: str, videos: str) -> str:
    parts = {
        "title": html.escape(title),
        "style": style,
        "script": script,
        "hash": _base64(hashlib.sha256(script.encode()).digest()),
        "videos": videos,
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], template)
