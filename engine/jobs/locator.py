"""Locates queries in a worker's videos, one video at a time."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from engine.base.errors import BadInput
from engine.base.options import Ranking
from engine.captioner import Captioner, pipeline_of
from engine.extraction.clip import Clip, warn_of_damage
from engine.kinds.archive_search import TopKThreshold, shortlist
from engine.output.results import Item, Result

_FEW = 32  # videos, which are quicker to read than a cache's compact copy is to make


class Locator:
    def __init__(
        self, captioner: Captioner, wanted: Sequence[str | Path], ranking: Ranking
    ) -> None:
        self._captioner, self._ranking = captioner, ranking
        self._bars = {
            query: TopKThreshold(query, ranking)
            for query in map(pipeline_of(captioner).query, wanted)
        }

    def outranked(self, items: Iterable[Item]) -> set[Item]:
        """The cached videos that the first pass rules out, for every query."""
        videos, sources = [item for item in items if item.is_video], dict[Item, str]()
        if len(videos) <= _FEW:
            return set()
        archive = pipeline_of(self._captioner).archive()
        for item in videos:
            with suppress(BadInput):  # it is refused in its turn
                if source := archive.source_of(item.path):
                    sources[item] = source
        cached = set(sources.values())
        kept = [shortlist(archive, query, self._ranking.top_k, cached) for query in self._bars]
        cached.difference_update(*kept)
        outranked = [item for item, source in sources.items() if source in cached]
        for item in outranked:
            warn_of_damage(item.path, archive.videos[sources[item]][1].damage)
        return set(outranked)

    def __call__(self, clip: Clip) -> Result:
        captioner, ranking, events = self._captioner, self._ranking, []
        for query, bar in self._bars.items():
            found = captioner.locate(
                clip, query, top_k=ranking.each, windows=ranking.windows, min_confidence=bar.least
            )
            bar.add(found)
            events += found
        return Result(clip.duration, tuple(events), damage=clip.damage)
