"""Writes edits through OpenTimelineIO, and adds what its adapters leave out."""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate, count, product
from typing import Any
from xml.etree import ElementTree

import opentimelineio as otio
from opentimelineio.opentime import RationalTime, TimeRange

from engine.base.console import printable
from engine.media.info import MediaInfo
from engine.output.listings import credited
from engine.output.results import Results
from engine.output.timelines import Edit, Source, edits_of, fastest, timecode_rate

_log = logging.getLogger("eventcap")

_EMPTY = MediaInfo((25, 1), (1920, 1080), 0)  # the format of a sequence with no clips
_EDL_EVENTS, _EDL_REEL, _EDL_TITLE = 999, 8, 70  # CMX 3600's limits
_SPECIAL_REELS = ("", "AX", "BL", "BLACK", "BARS")


def _range(first: float, length: int, rate: float | Fraction) -> TimeRange:
    return TimeRange(RationalTime(first, float(rate)), RationalTime(length, float(rate)))


def _clip(edit: Edit, url: str, rate: Fraction, file_rate: Fraction) -> otio.schema.Clip:
    """Its frames are counted at `rate` and its file's at `file_rate`, both from 00:00:00:00."""
    source, frames = edit.source, edit.frames(rate)
    zero = source.timecode(file_rate).frame
    file = otio.schema.ExternalReference(url, _range(zero, source.length(file_rate), file_rate))
    file.name = printable(source.path.name)
    used = _range(float(zero * rate / file_rate + frames.start), len(frames), rate)
    return otio.schema.Clip(printable(credited(edit.event)), file, used)


def _marker(clip: otio.schema.Clip, frame: float) -> otio.schema.Marker:
    """Some programs show a clip by its file's name, whatever it is called."""
    at = _range(frame, 0, clip.source_range.start_time.rate)
    return otio.schema.Marker(clip.name, at, otio.schema.MarkerColor.GREEN)


def _timeline(
    title: str, rate: Fraction, clips: list[otio.schema.Clip], channels: Sequence[int] = ()
) -> otio.schema.Timeline:
    """Each clip has its sound on as many tracks as `channels` says."""
    tracks = [otio.schema.Track("V1", clips)]
    for channel in range(max(channels, default=0)):
        tracks.append(track := otio.schema.Track(f"A{channel + 1}", kind="Audio"))
        for clip, own in zip(clips, channels, strict=True):
            sound = clip.clone() if channel < own else otio.schema.Gap(duration=clip.duration())
            sound.markers.clear()
            track.append(sound)
    return otio.schema.Timeline(title, tracks, RationalTime(0, float(rate)))


def _otio(edits: list[Edit], title: str, sequence: MediaInfo) -> str:
    clips = []
    for number, edit in enumerate(edits, 1):
        path, rate = edit.source.path, edit.source.media.rate
        # Resolve and players take a plain path. It must not be one that reads otherwise as a URL.
        is_plain = str(path).isprintable() and not re.search(r"[%#?;\\]", str(path))
        clips.append(clip := _clip(edit, str(path) if is_plain else path.as_uri(), rate, rate))
        clip.markers.append(_marker(clip, clip.source_range.start_time.value))
        clip.metadata["eventcap"] = {"confidence": round(edit.event.confidence, 4)}
        clip.metadata["Resolve_OTIO"] = {"Link Group ID": number}  # the picture with its sound
    channels = [min(edit.source.media.channels, 1) for edit in edits]
    timeline = _timeline(title, timecode_rate(sequence.rate), clips, channels)
    return f"{otio.adapters.write_to_string(timeline)}\n"


def _xml_format(media: MediaInfo) -> dict[str, Any]:
    rate, (width, height) = timecode_rate(media.rate), media.size
    timebase = {"timebase": round(rate), "ntsc": str(rate.denominator > 1).upper()}
    shape = {"width": width, "height": height, "pixelaspectratio": "square"}
    return {"samplecharacteristics": {"rate": timebase, **shape}}


def _xml_timecode(source: Source) -> dict[str, Any]:
    drops = source.timecode(timecode_rate(source.media.rate)).drop_frame
    return {"displayformat": "DF" if drops else "NDF"}


def _complete_items(root: ElementTree.Element, edits: list[Edit], rate: Fraction) -> None:
    """Links each picture with its sound, and lets both be lengthened to the file's ends."""
    tracks = [enumerate(each.findall("clipitem"), 1) for each in root.iter("track")]
    for edit in edits:
        own = edit.source.media.channels
        group = [next(track) for track in tracks[: 1 + own]]
        for _, item in group:
            item.findall("duration")[0].text = str(edit.source.length(rate))
            for repeated in item.findall("rate")[1:]:
                item.remove(repeated)
        for (_, item), (channel, (index, other)) in product(group, enumerate(group)):
            link = ElementTree.SubElement(item, "link")
            fields = {
                "linkclipref": other.get("id"),
                "mediatype": "audio" if channel else "video",
                "trackindex": channel or 1,
                "clipindex": index,
            } | ({"groupindex": 1} if channel and own == 2 else {})  # a stereo pair
            for name, value in fields.items():
                ElementTree.SubElement(link, name).text = str(value)


def _xml(edits: list[Edit], title: str, sequence: MediaInfo) -> str:
    """Premiere and Resolve read a clip's in and out at the sequence's rate, whatever its own."""
    rate, clips = timecode_rate(sequence.rate), []
    for number, edit in enumerate(edits, 1):
        source, media = edit.source, edit.source.media
        clips.append(clip := _clip(edit, source.path.as_uri(), rate, timecode_rate(media.rate)))
        clip.markers.append(_marker(clip, edit.frames(rate).start))
        clip.metadata["eventcap"] = {"number": number}  # or the adapter takes equal clips for one
        clip.metadata["fcp_xml"] = {"enabled": "TRUE"}
        sound = {"audio": {"channelcount": media.channels}} if media.channels else {}
        reel = {"reel": {"name": printable(media.reel)}} if media.reel else {}
        clip.media_reference.metadata["fcp_xml"] = {
            "media": {"video": _xml_format(media), **sound},
            "timecode": _xml_timecode(source) | reel,
        }
    timeline = _timeline(title, rate, clips, [edit.source.media.channels for edit in edits])
    for channel, track in enumerate(timeline.audio_tracks(), 1):
        for clip in track.find_clips():
            clip.metadata["fcp_xml"]["sourcetrack"] = {"mediatype": "audio", "trackindex": channel}
    timeline.metadata["fcp_xml"] = {"media": {"video": {"format": _xml_format(sequence)}}}
    if edits:
        timeline.metadata["fcp_xml"]["timecode"] = _xml_timecode(edits[0].source)
    root = ElementTree.fromstring(otio.adapters.write_to_string(timeline, "fcp_xml"))
    _complete_items(root, edits, rate)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE xmeml>\n{text}\n'


def _reels(edits: list[Edit]) -> list[str]:
    """The camera's reel, or the file's name, in the few characters allowed. No two are alike."""
    reels: dict[object, str] = {}
    taken = set(_SPECIAL_REELS)
    for source in (edit.source for edit in edits):
        if (key := source.media.reel or source.path) not in reels:
            letters = unicodedata.normalize("NFKD", source.media.reel or source.path.stem)
            name = reel = re.sub(r"\W", "", letters, flags=re.ASCII).upper()[:_EDL_REEL]
            numbers = map(str, count(2))
            while reel in taken:
                reel = name[: _EDL_REEL - len(number := next(numbers))] + number
            reels[key] = reel
            taken.add(reel)
    return [reels[edit.source.media.reel or edit.source.path] for edit in edits]


def _edl(edits: list[Edit], title: str, sequence: MediaInfo) -> str:
    if not edits:
        return f"TITLE: {title[:_EDL_TITLE]}\nFCM: NON-DROP FRAME\n"
    if len(edits) > _EDL_EVENTS:
        _log.warning("some programs read only an EDL's first %d of %d", _EDL_EVENTS, len(edits))
    rate, clips = timecode_rate(sequence.rate), []
    for edit in edits:
        clips.append(clip := _clip(edit, printable(str(edit.source.path)), rate, rate))
        # The adapter would write a marker in capitals, and reads none in drop-frame timecode.
        at = edit.source.timecode(rate)._replace(drop_frame=False).later(edit.frames(rate).start)
        clip.metadata["cmx_3600"] = {"comments": [f"LOC: {at.label(False)} GREEN   {clip.name}"]}
    timeline = _timeline("", rate, clips)
    text = otio.adapters.write_to_string(timeline, "cmx_3600", style="premiere", reelname_len=None)
    # Its event lines have no sound or reel, and drop frames at 29.97 whatever the source does.
    comments = re.split(r"(?m)^\d.*\n", text)[1:]
    record = edits[0].source.timecode(rate)._replace(frame=0)
    starts = accumulate((len(edit.frames(rate)) for edit in edits), initial=0)
    lines, mode = [f"TITLE: {title[:_EDL_TITLE]}\n"], None
    for number, edit, reel, start, own in zip(count(1), edits, _reels(edits), starts, comments):
        zero, frames = edit.source.timecode(rate), edit.frames(rate)
        if mode != (mode := zero.drop_frame):
            lines.append(f"FCM: {'DROP' if mode else 'NON-DROP'} FRAME\n")
        times = [zero.later(frames.start), zero.later(frames.stop)]
        times += [record.later(start), record.later(start + len(frames))]
        labels = " ".join(each.label(wrap=False) for each in times)
        tracks = ("V", "B", "AA/V")[min(edit.source.media.channels, 2)]
        lines.append(f"\n{number:03}  {reel:8} {tracks:5} C        {labels}\n{own}")
    return "".join(lines)


_WRITERS: dict[str, Callable[[list[Edit], str, MediaInfo], str]] = {
    "otio": _otio,
    "edl": _edl,
    "xml": _xml,
}


def as_timeline(results: Results, format_: str, queries: Sequence[str] = ()) -> str:
    """It is named for the `queries`, if the events are their hits."""
    edits = edits_of(results, ranked=bool(queries))
    title = ", ".join(queries) or (results[0][0].key if len(results) == 1 else "eventcap")
    main = fastest(edit.source for edit in edits)
    return _WRITERS[format_](edits, printable(title), main.media if main else _EMPTY)
