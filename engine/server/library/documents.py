"""Events and hits of library videos in each output format, with ids and names in place of paths."""

import io
import logging
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from engine.base.errors import BadInput, EventcapError
from engine.extraction.clip import warn_of_damage
from engine.media.files.probe import probe
from engine.output import timelines
from engine.output.formats import Format, Style, render
from engine.output.results import Item, Result, Results, by_item
from engine.server.library.catalog import LibraryVideo
from engine.server.settings import HttpError

Found = Sequence[tuple[LibraryVideo, Result]]


def file_name(video: LibraryVideo) -> str:
    """An upload's name is whatever its client sent."""
    return PureWindowsPath(video.name).name.strip(".") or video.id


def _item(video: LibraryVideo, chosen: Format) -> Item:
    """Only a page opens the video. A timeline refers to /ID/NAME, which an editor relinks."""
    path = video.path if chosen.explained and video.path else Path("/", video.id, file_name(video))
    media = video.media
    if chosen.timeline and media is None and video.path:
        with suppress(BadInput):
            media = probe(video.path)
    offline = video.path is None
    return Item(path, video.id, video.id, offline=offline, media=media, label=video.name)


def _for_timeline(results: Results, chosen: Format) -> Results:
    for item, _ in results:
        if item.media is None:
            why = "the timeline leaves out %s: the cache lacks its frame rate and timecode"
            logging.getLogger("eventcap").warning(why, item.label)
    results = [each for each in results if each[0].media]
    try:
        timelines.require_sources([])
    except EventcapError as error:
        raise HttpError(400, f"on this server, {error}") from error
    rates = {timelines.timecode_rate(item.media.rate) for item, _ in results if item.media}
    if chosen.name == "edl" and len(rates) > 1:
        raise HttpError(400, "an EDL has one frame rate, and these videos have several; take otio")
    return results


def _results(found: Found, chosen: Format) -> Results:
    for video, _ in found:
        warn_of_damage(video.name, video.damage)
    return [(_item(video, chosen), replace(own, damage=video.damage)) for video, own in found]


def document(found: Found, chosen: Format, queries: Sequence[str] = ()) -> str:
    results = _results(found, chosen)
    if chosen.timeline:
        results = _for_timeline(results, chosen)
    elif chosen.name == "csv" and not results:  # for its header
        results = [(Item(Path(), "", "", label=" "), Result(None, ()))]
    return render(results, Style(chosen, headings=bool(queries), queries=tuple(queries)))


def zipped(found: Found, chosen: Format, queries: Sequence[str]) -> bytes:
    """A file for each video, as subtitles and chapters can hold only one."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for item, result in by_item(_results(found, chosen)):
            text = render([(item, result)], Style(chosen, queries=tuple(queries)))
            name = f"{item.key}/{item.path.stem}{chosen.suffix}"
            archive.writestr(name, text.encode("utf-8", "backslashreplace"))
    return data.getvalue()
