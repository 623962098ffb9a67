"""Ranks the hits of sentences and pictures over a whole library."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from engine.base.errors import InvalidArgument
from engine.base.events import Event
from engine.captioner import pipeline_of
from engine.jobs.inputs import InputFile, name_items
from engine.jobs.job import Job
from engine.kinds.archive_search import best_first
from engine.model.folder import ModelFolder
from engine.output.destinations import Destination
from engine.output.results import Item, Result, Results

_log = logging.getLogger("eventcap")


def _labelled(hit: Event) -> Event:
    """Beside videos with text, the hits of one without it say too that they were seen."""
    return replace(hit, speech=hit.speech or "", screen_text=hit.screen_text or "")


class TopHits(Destination):
    """Forwards each query's top hits to another destination, the best video first."""

    def __init__(self, final: Destination, items: Sequence[Item], count: int) -> None:
        super().__init__(final.style, items)
        self._final, self._count = final, count
        self._refusal: str | None = None

    def _best(self, results: Results, query: str) -> Results:
        own = [[each for each in result.events if each.sentence == query] for _, result in results]
        chosen: dict[int, list[Event]] = {}
        for video, at in best_first(own, self._count):
            chosen.setdefault(video, []).append(own[video][at])
        refusal = (results[0][1].refusals or {}).get(query)
        if refusal and chosen:
            _log.info("%s; only the text was searched", refusal)
        elif refusal:
            self._refusal = self._refusal or refusal
        elif not chosen:
            _log.info("nothing matches %r; --min-confidence 0 gives the nearest places", query)
        return [
            (results[video][0], replace(results[video][1], events=tuple(events)))
            for video, events in chosen.items()
        ]

    def write(self, results: Results) -> None:
        best = [each for query in self.style.queries for each in self._best(results, query)]
        if any(each.speech is not None for _, own in results for each in own.events):
            best = [
                (item, replace(own, events=tuple(map(_labelled, own.events)))) for item, own in best
            ]
        if best or not self._refusal:
            self._final.write(best or results[:1])
            self._final.finish()
        if self._refusal:
            raise InvalidArgument(self._refusal)


def search_cache(job: Job, model: ModelFolder) -> Results:
    """The videos with a top hit. If there are none, one video with no events."""
    pipeline, events = pipeline_of(job.captioner(model)), dict[str, list[Event]]()
    archive = pipeline.archive()
    archive.require_videos()
    (text := pipeline.archive_text(archive)).warn_of_missing()
    places, refusals = {}, dict[str, str]()
    for wanted in [pipeline.wanted(each) for each in job.wanted]:
        try:
            hits = pipeline.search(archive, wanted, job.ranking, text)
        except InvalidArgument as error:  # the other sentences keep their hits
            hits, refusals[str(wanted.sentence)] = [], str(error)
        for source, event, path, offline in hits:
            events.setdefault(source, []).append(event)
            places[source] = path, offline
    places = places or archive.find_location(list(archive.videos)[:1])
    items = name_items([InputFile(str(path)) for path, _ in places.values()], None, problems=[])
    results = []
    for item, (source, (_, offline)) in zip(items, places.items(), strict=True):
        entry, own = archive.videos[source][1], tuple(events.get(source, ()))
        result = Result(entry.duration, own, damage=entry.damage, refusals=refusals or None)
        results.append((replace(item, offline=offline, media=entry.media), result))
    return results
