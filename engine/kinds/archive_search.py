"""Two-stage search of a feature cache: a coarse scan, then exact scoring of a shortlist."""

import heapq
import logging
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engine.base.batching import batched
from engine.base.console import progress_bar
from engine.base.events import Event
from engine.base.options import Ranking
from engine.base.watch import check_cancelled, report_progress
from engine.extraction.archive import Archive
from engine.extraction.clip import StreamInfo, warn_of_damage
from engine.extraction.migrations.caches import without_renamed
from engine.kinds.base import Kind
from engine.kinds.queries import Query

# A usual shortlist, so that a search waits for the model once, and not behind each window that
# another thread captions meanwhile.
_VIDEOS_PER_TURN = 64


class ArchiveHit(NamedTuple):
    source: str  # the video's key in the archive
    event: Event
    path: Path
    offline: bool


def shortlist(archive: Archive, query: Query, top_k: int, among: Collection[str]) -> list[str]:
    """Keeps extra videos, since the scan is coarse. It knows neither localizer nor regions."""
    if query.direction is None or query.localizer_weight or query.for_regions:
        return list(among)
    return archive.top_videos(query.view(), 2 * top_k + 16, among)


def best_first(videos: Sequence[Sequence[Event]], count: int) -> list[tuple[int, int]]:
    """Each as its video's index and its own. A video's places keep their order: the localizer's
    second may be more confident than its first, and must not push that one out."""
    ranked = []
    for video, events in enumerate(videos):
        least = 1.0
        for at, event in enumerate(events):
            least = min(least, event.confidence)
            ranked.append((-least, video, at))
    return [(video, at) for _, video, at in sorted(ranked)[:count]]


class TopKThreshold:
    """The confidence that a hit needs to enter the running top k. Weaker ones are not refined."""

    def __init__(self, query: Query, ranking: Ranking) -> None:
        self._count, self._best = ranking.top_k, list[float]()
        self._rises = query.direction is not None  # or else places are not in order of confidence
        self.least = query.threshold if ranking.min_confidence is None else ranking.min_confidence

    def add(self, events: Sequence[Event]) -> None:
        self._best = heapq.nlargest(self._count, self._best + [each.confidence for each in events])
        if self._rises and len(self._best) == self._count:
            self.least = math.nextafter(self._best[-1], 1)  # in a tie, the first stays


def _warn_of_damage(archive: Archive, hits: Mapping[str, tuple[Path, bool]]) -> None:
    damaged = {source: own for source, (_, e) in archive.videos.items() if (own := e.damage)}
    for source, (path, _) in hits.items():
        warn_of_damage(path, damaged.pop(source, None))
    if damaged:
        logging.getLogger("eventcap").warning(
            "%d of the cached videos without a hit are damaged, so only a part of each was "
            "searched; `eventcap cache` lists them",
            len(damaged),
        )


def search_archive(
    kind: Kind[Any], archive: Archive, query: Query, ranking: Ranking
) -> list[ArchiveHit]:
    videos = shortlist(archive, query, ranking.top_k, archive.videos)
    videos = without_renamed(
        {each: archive.videos[each][1] for each in videos}, archive.find_location
    )
    bar = TopKThreshold(query, ranking)
    places: list[list[Event]] = []
    for group in batched(progress_bar(videos, "videos", "video"), _VIDEOS_PER_TURN):
        with kind.scheduler.exclusive():
            for video in group:
                check_cancelled()
                clip, found = archive.read(video), []
                if clip:
                    found = kind.find(clip, query, ranking.each, bar.least, ranking.windows)
                    found = StreamInfo(clip.start).trim(found)
                bar.add(found)
                places.append(found)
        report_progress(len(places), len(videos))
    best = [(videos[video], places[video][at]) for video, at in best_first(places, ranking.top_k)]
    paths = archive.find_location(source for source, _ in best)
    _warn_of_damage(archive, paths)
    return [ArchiveHit(source, event, *paths[source]) for source, event in best]
