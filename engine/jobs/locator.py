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
from engine.retrieval import in_clip

_FEW = 32  # videos, which are quicker to read than a cache's compact copy is to make


class Locator:
    def __init__(
        self, captioner: Captioner, wanted: Sequence[str | Path], ranking: Ranking
    ) -> None:
        self._pipeline, self._ranking = pipeline_of(captioner), ranking
        self._wanted = list(map(self._pipeline.wanted, wanted))
        self._bars = {own: TopKThreshold(own.query, ranking) for own in self._wanted if own.query}
        refusals = {str(each.sentence): each.refusal for each in self._wanted if each.refusal}
        self._refusals = refusals or None

    def outranked(self, items: Iterable[Item]) -> set[Item]:
        """The cached videos that the first pass rules out, for every query."""
        videos, sources = [item for item in items if item.is_video], dict[Item, str]()
        if len(videos) <= _FEW:
            return set()
        pipeline, top_k = self._pipeline, self._ranking.top_k
        archive = pipeline.archive()
        for item in videos:
            with suppress(BadInput):  # it is refused in its turn
                source = archive.source_of(item.path)
                if source and pipeline.text.is_kept(item.path, source):
                    sources[item] = source
        cached, text = set(sources.values()), pipeline.archive_text(archive)
        kept = [shortlist(archive, own.query, top_k, cached) for own in self._wanted if own.query]
        if text.exists and cached:
            kept += [list(text.find(each.phrase, self._ranking, cached)) for each in self._wanted]
        cached.difference_update(*kept)
        outranked = [item for item, source in sources.items() if source in cached]
        for item in outranked:
            warn_of_damage(item.path, archive.videos[sources[item]][1].damage)
        return set(outranked)

    def nothing(self) -> Result:
        return Result(None, (), refusals=self._refusals)

    def __call__(self, source: Clip | Path) -> Result:
        if (clip := self._pipeline.searched(source, None, self._wanted)) is None:
            return self.nothing()
        kind, ranking, events = self._pipeline.kind, self._ranking, []
        for wanted in self._wanted:
            bar = self._bars.get(wanted)
            least = bar.least if bar else ranking.min_confidence or 0
            found = in_clip(kind, clip, wanted, ranking.each, least, ranking.windows)
            if bar:
                bar.add(found)
            events += found
        return Result(clip.duration, tuple(events), damage=clip.damage, refusals=self._refusals)
