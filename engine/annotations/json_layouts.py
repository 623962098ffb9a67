"""Entries from JSON or JSON Lines: records that name their video, or objects keyed by it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.annotations.columns import ParseError, find_columns, is_known_subset
from engine.annotations.entries import Entry, RawCaption, captions_in, entry_of
from engine.base.errors import EventcapError
from engine.base.text_files import json_values

_TIME = re.compile(r"\s*\d[\d.,: ]*s?")  # a value that matches is a time, not a sentence
_MOST_KEYS = 100  # in a record; an object with more is keyed by video
_WRAPPERS = {"database", "results"}  # YouCook2's, and a predictions file's
_LISTS_OF_RECORDS = ("annotations", "captions", "data", "items", "results", "sentences", "videos")


def _first(stored: object) -> dict[str, Any]:
    """The first element of a list of objects, or {} for anything else."""
    return stored[0] if isinstance(stored, list) and stored and isinstance(stored[0], dict) else {}


def _coco(stored: dict[str, Any]) -> Iterator[Entry]:
    """COCO's own file of captions, or Karpathy's file of its splits."""
    captions: dict[str, list[RawCaption]] = {}
    for each in stored.get("annotations") or ():
        captions.setdefault(str(each["image_id"]), []).append(RawCaption(each.get("caption")))
    for image in stored["images"]:
        if "file_name" in image:
            yield Entry(None, str(image["file_name"]), captions.get(str(image["id"]), []))
        else:
            subset = "train" if image.get("split") == "restval" else str(image.get("split", ""))
            own = [RawCaption(each["raw"]) for each in image["sentences"]]
            yield Entry(None, str(image["filename"]), own, subset)


def _msrvtt(stored: dict[str, Any]) -> Iterator[Entry]:
    captions: dict[str, list[RawCaption]] = {str(each["video_id"]): [] for each in stored["videos"]}
    for each in stored["sentences"]:
        captions[str(each["video_id"])].append(RawCaption(each["caption"]))
    for each in stored["videos"]:
        video = str(each["video_id"])
        own = entry_of(None, video, find_columns(tuple(each)), list(each.values()))
        yield own._replace(captions=captions[video])


def _record(stored: object, line: int | None) -> Entry | None:
    """An object that names its video, as a table's row does."""
    if not isinstance(stored, dict) or len(stored) >= _MOST_KEYS:
        return None
    fields = {key: each for key, each in stored.items() if not isinstance(each, dict)}
    if all(isinstance(each, list) for each in fields.values()):
        return None
    columns, values = find_columns(tuple(fields)), list(fields.values())
    if columns.video is None or not columns.describe:
        return None
    video = values[columns.video]
    return entry_of(line, str(video), columns, values) if type(video) in (str, int) else None


def _records(stored: list[Any], line: int | None, subset: str = "") -> Iterator[Entry]:
    for number, each in enumerate(stored, 1):
        if record := _record(each, line):
            yield record._replace(subset=record.subset or subset)
        elif isinstance(each, dict) and all(isinstance(own, list | dict) for own in each.values()):
            yield from _by_video(each, line, subset)
        else:
            item = f"item {number}: " * (len(stored) > 1)
            raise ParseError(item + 'expected {"video": ..., "sentence": ...}')


def _by_video(stored: dict[str, Any], line: int | None, subset: str = "") -> Iterator[Entry]:
    for key, own in stored.items():
        may_be_subset = is_known_subset(key) and not subset
        if isinstance(own, dict):
            columns = find_columns(tuple(own)) if len(own) < _MOST_KEYS else None
            if columns and (columns.describe or not may_be_subset):
                entry = entry_of(line, key, columns, list(own.values()))
                yield entry._replace(subset=entry.subset or subset)
            elif may_be_subset:
                yield from _by_video(own, line, key)
            else:
                yield Entry(line, key, subset=subset)
        elif may_be_subset and _record(_first(own), line):
            yield from _records(own, line, key)
        else:
            timed = isinstance(own, int | float) or (isinstance(own, str) and _TIME.fullmatch(own))
            yield Entry(line, key, list(captions_in(own)), subset, own if timed else None)


def _whole(stored: dict[str, Any]) -> Iterator[Entry]:
    """Entries of a file whose top level is a single JSON object."""
    for name, layout, fits in (
        ("COCO", _coco, _first(stored.get("images")).keys() & {"file_name", "filename"}),
        ("MSR-VTT", _msrvtt, "video_id" in _first(stored.get("videos")) and "sentences" in stored),
    ):
        if fits:
            try:
                yield from layout(stored)
            except (KeyError, TypeError, AttributeError) as error:
                raise ParseError(f"not in {name}'s layout throughout ({error!r})") from error
            return
    if record := _record(stored, None):
        yield record
        return
    for key, inside in stored.items():
        name = key.lower()
        if name in _WRAPPERS and isinstance(inside, dict) and "sentences" not in inside:
            entries = _by_video(inside, None)
            yield from (each._replace(predicted=name == "results") for each in entries)
            return
        if name in _LISTS_OF_RECORDS and _record(_first(inside), None):
            yield from _records(inside, None)
            return
    yield from _by_video(stored, None)


def json_entries(path: Path, text: str) -> Iterator[Entry]:
    values = list(json_values(path, text))
    for line, value in values:
        own_line = line if len(values) > 1 else None
        try:
            if isinstance(value, dict) and (own_line is None or value.keys() & _WRAPPERS):
                yield from _whole(value)
            else:
                yield from _records(value if isinstance(value, list) else [value], own_line)
        except ParseError as error:
            where = f"line {line}: " if own_line else ""
            raise EventcapError(f"{path}: {where}{error}") from error
        except RecursionError as error:
            raise EventcapError(f"{path}: its JSON is nested too deeply") from error
