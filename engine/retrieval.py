"""Finds a sentence where it is seen, said or written, in one video or in a whole cache."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from engine.base.errors import InvalidArgument
from engine.base.events import Event
from engine.base.limits import LONGEST_SENTENCE
from engine.base.options import Ranking
from engine.extraction.clip import Clip, StreamInfo
from engine.kinds.base import Kind
from engine.kinds.queries import MATCH, Query, QueryInput
from engine.timed_text.hits import as_seen, merged
from engine.timed_text.lines import TimedText

if TYPE_CHECKING:
    from engine.extraction.archive import Archive
    from engine.extraction.archive_text import ArchiveText
    from engine.kinds.archive_search import ArchiveHit
    from engine.timed_text.phrases import Phrase


@dataclass(frozen=True, eq=False)
class Wanted:
    """A sentence or a picture. If no picture can be judged by a sentence, the text still can."""

    query: Query | None
    sentence: str | None  # None for a picture
    refusal: str | None = None  # why there is no `query`
    everyday: frozenset[str] = frozenset()

    @staticmethod
    def of(
        embed: Callable[[QueryInput], Query], wanted: "QueryInput | Wanted", words: frozenset[str]
    ) -> "Wanted":
        if isinstance(wanted, Wanted):
            return wanted
        try:
            query = embed(wanted)
        except InvalidArgument as error:
            is_text = isinstance(wanted, str) and len(wanted) <= LONGEST_SENTENCE
            if not (is_text and any(map(str.isalnum, str(wanted)))):
                raise
            return Wanted(None, str(wanted), str(error))
        return Wanted(query, None if query.is_picture else query.text, everyday=words)

    @property
    def threshold(self) -> float:
        return self.query.threshold if self.query else MATCH

    @cached_property
    def phrase(self) -> "Phrase":
        from engine.timed_text.phrases import Phrase

        return Phrase(self.sentence or "", self.everyday)

    def in_text(self, text: TimedText | None) -> list[Event]:
        tracks = text.tracks if text and self.sentence else ()
        return [hit for track in tracks for hit in self.phrase.find(track)]

    def require(self, found: object) -> None:
        """Raises if only the text could be searched, and nothing was `found` there."""
        if self.refusal and not found:
            raise InvalidArgument(self.refusal)
        if self.refusal:
            logging.getLogger("eventcap").info("%s; only the text was searched", self.refusal)


def _within(hits: list[Event], duration: float) -> list[Event]:
    """Subtitles may be those of a longer cut."""
    return [replace(each, end=min(each.end, duration)) for each in hits if each.start < duration]


def _with_their_text(seen: list[Event], text: TimedText | None) -> list[Event]:
    if not (text and seen):
        return as_seen(seen)
    from engine.timed_text.transcript import Transcript

    return list(map(Transcript(text).added_to, seen))


def in_clip(
    kind: Kind[Any], clip: Clip, wanted: Wanted, top_k: int, least: float, windows: bool
) -> list[Event]:
    seen: list[Event] = []
    if wanted.query:
        with kind.scheduler.exclusive():
            seen = StreamInfo(clip.start).trim(kind.find(clip, wanted.query, top_k, least, windows))
    in_text = _within(wanted.in_text(clip.text), clip.duration)
    return merged(_with_their_text(seen, clip.text), in_text, top_k, least)


def in_archive(
    kind: Kind[Any],
    archive: "Archive",
    text: "ArchiveText",
    wanted: Wanted,
    ranking: Ranking,
) -> list["ArchiveHit"]:
    from engine.kinds.archive_search import ArchiveHit, best_first, search_archive

    seen = search_archive(kind, archive, wanted.query, ranking) if wanted.query else []
    has_text = text.exists and wanted.sentence
    in_text = text.find(wanted.phrase, ranking) if has_text else {}
    paths = {each.source: (each.path, each.offline) for each in seen} | archive.find_location(
        in_text
    )
    least = wanted.threshold if ranking.min_confidence is None else ranking.min_confidence
    sources, places = sorted(paths, key=paths.__getitem__), []  # ties go by path, as in a folder
    for source in sources:
        own = [each.event for each in seen if each.source == source]
        own = _with_their_text(own, text.of(source) if own else None)
        said = _within(in_text.get(source, []), archive.videos[source][1].duration)
        places.append(merged(own, said, ranking.each, least))
    best = [(sources[video], places[video][at]) for video, at in best_first(places, ranking.top_k)]
    wanted.require(best)
    return [ArchiveHit(source, event, *paths[source]) for source, event in best]
