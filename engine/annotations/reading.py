"""Reads which sentences belong to which video. People's timestamps are never looked at."""

import logging
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from engine.annotations.charades import charades_entries, is_charades
from engine.annotations.columns import canonical_subset
from engine.annotations.entries import AnnotationFile, Entry
from engine.annotations.json_layouts import json_entries
from engine.annotations.subsets import choose_subset
from engine.annotations.tables import table_entries
from engine.annotations.written import WrittenEvent, without_stand_ins, written_span
from engine.base.errors import EventcapError
from engine.base.text_files import read_json, read_text
from engine.base.times import parse_time
from engine.kernels.ops import split_words

__all__ = ["Annotations", "read_annotated", "read_annotations", "read_json", "read_source"]

_log = logging.getLogger("eventcap")


@dataclass(frozen=True)
class Annotations:
    sentences: dict[str, list[str]]
    durations: dict[str, float]  # of the videos for which the file gives one
    subsets: frozenset[str] = frozenset()  # all that the file has, with train as training
    # The same sentences with their events, if the file is the output of a run with --writer.
    written: dict[str, list[WrittenEvent]] = field(default_factory=dict)


def _composed(text: str) -> str:
    """NFC-normalized, with lone surrogates replaced."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def read_source(path: Path, subset: str | None = None) -> AnnotationFile:
    """Takes every layout in docs/annotations.md. `subset` chooses one, if the file has several."""
    text, suffix = read_text(path), path.suffix.lower()
    is_json = suffix in (".json", ".jsonl") or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    )
    read = json_entries if is_json else charades_entries if is_charades(text) else table_entries
    entries = [each._replace(video=_composed(each.video).strip()) for each in read(path, text)]
    if not entries:
        raise EventcapError(f"{path}: it holds no video")
    source = AnnotationFile(path, text, entries)
    return choose_subset(source, subset) if subset else source


def sentences_of(source: AnnotationFile, entry: Entry) -> list[str]:
    sentences = [each.sentence for each in entry.captions if isinstance(each.sentence, str)]
    if len(sentences) < len(entry.captions):
        raise source.fault(entry, "needs a list of sentences, with none missing or null")
    return list(map(_composed, sentences))


def warn_of_unread(source: AnnotationFile) -> None:
    if names := dict.fromkeys(name for each in source.entries for name in each.unread):
        _log.warning(
            "%s: taking no sentences from %s; to take several columns, number one name, as in "
            "`caption`, `caption 2`",
            source.path,
            ", ".join(map(repr, names)),
        )


def _sure_durations(source: AnnotationFile) -> dict[str, float]:
    """Durations are optional in training, so invalid or conflicting ones are ignored."""
    durations: dict[str, float] = {}
    for entry in source.entries:
        with suppress(ValueError):
            seconds = parse_time(entry.duration)
            if 0 < seconds < 1e9 and durations.setdefault(entry.video, seconds) != seconds:
                return {}  # they conflict, so they are the events' durations
    return durations


def _written(source: AnnotationFile) -> dict[str, list[WrittenEvent]]:
    events: dict[str, list[WrittenEvent]] = {}
    if any(each.writer for entry in source.entries for each in entry.captions):
        for entry in source.entries:
            for each, sentence in zip(entry.captions, sentences_of(source, entry), strict=True):
                event = WrittenEvent(*written_span(source, entry, each), sentence)
                events.setdefault(entry.video, []).append(event)
    return events


def read_annotated(path: Path, subset: str | None = None) -> Annotations:
    whole = read_source(path)
    source = without_stand_ins(choose_subset(whole, subset) if subset else whole)
    entries = [each for each in source.entries if each.captions or not each.predicted]
    sentences: dict[str, list[str]] = {}
    blank = []
    for entry in entries:
        worded = list(filter(split_words, sentences_of(source, entry)))
        sentences.setdefault(entry.video, []).extend(worded)
        blank += [entry] * (max(len(entry.captions), 1) - len(worded))
    if not any(each.captions for each in entries):
        raise EventcapError(f"{path}: it holds no video with a `sentence` or `sentences`")
    if silent := next((each for each in entries if not sentences[each.video]), None):
        raise source.fault(silent, "has no sentence")
    if blank:
        first = source.fault(blank[0], "has a sentence without a word")
        _log.warning("%s; leaving out %d such", first, len(blank))
    warn_of_unread(source)
    subsets = frozenset(canonical_subset(each.subset) for each in whole.entries if each.subset)
    return Annotations(sentences, _sure_durations(source), subsets, _written(source))


def read_annotations(path: Path) -> dict[str, list[str]]:
    """Each video's sentences."""
    return read_annotated(path).sentences
