"""Played as live streams: how soon events are given, and their F1 beside the offline search's.

The clock is the video's own. A live timeline is given each second's features and cues when that
second is over, and the time that its search takes is added.
"""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.natural.bench import Bench, with_interval
from benchmarks.natural.events import Clips, clips_of
from engine import SearchOptions
from engine.captioner import pipeline_of
from engine.kernels.cues import Cues
from engine.kinds.ecsl.kind import EcslKind
from engine.search.timeline import Timeline
from training.scoring.events import Segments, one_to_one_f1
from training.scoring.files import segments_of


def _replay(bench: Bench, videos: Clips) -> tuple[Segments, dict[str, list[float]]]:
    """The delays leave out what the end of a video closes, which a stream would not have."""
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in videos}
    delays: dict[str, list[float]] = {name: [] for name in videos}
    kind, options = pipeline_of(bench.captioner).kind, SearchOptions()
    assert isinstance(kind, EcslKind)
    for name, clip in videos.items():
        assert clip.cues
        cuts, starts, briefs, thumbnails = clip.cues
        timeline = Timeline(None, kind.model.manifest, options)
        for row, features in enumerate(clip.features):
            started, shown = time.process_time(), cuts[(row - 0.5 < cuts) & (cuts <= row + 0.5)]
            timeline.add(features[None], Cues(shown, starts[:0], briefs[:0], thumbnails[row, None]))
            while kind.search_next_windows([timeline], options):
                for each in timeline.take():
                    found[name].append((each.start, each.end))
                    delays[name].append(row + 1 + time.process_time() - started - each.end)
        timeline.end(clip.duration)
        while kind.search_next_windows([timeline], options):
            found[name] += [(each.start, each.end) for each in timeline.take()]
    return dict(found), delays


def _delay_summary(delays: list[float]) -> str:
    if not delays:
        return "no event closes before the end"
    within = [f"{np.mean(np.less_equal(delays, most)):.0%} within {most} s" for most in (10, 30)]
    return f"median delay {np.median(delays):.1f} s; {', '.join(within)}"


def report(bench: Bench) -> Iterator[str]:
    truth, videos = segments_of(bench.references), clips_of(bench, bench.features, "natural")
    started = time.process_time()
    live, delays = _replay(bench, videos)
    share = (time.process_time() - started) / sum(each.duration for each in videos.values())
    offline = {
        name: [(each.start, each.end) for each in events]
        for name, events in zip(videos, bench.captioner.caption_many(videos.values()), strict=True)
    }
    shares = [
        {name: one_to_one_f1(found, {name: truth[name]})[:2] for name in videos}
        for found in (live, offline)
    ]

    def f1(which: int, names: list[str]) -> float:
        precision, recall = np.mean([shares[which][name] for name in names], axis=0)
        return float(2 * precision * recall / (precision + recall or 1))

    for part, names in bench.parts.items():
        lead = with_interval(lambda drawn: f1(0, drawn) - f1(1, drawn), names)
        counts = [sum(len(found[name]) for name in names) for found in (live, offline)]
        yield (
            f"{part}: F1 {f1(0, names):.1f} live and {f1(1, names):.1f} offline, {lead}; "
            f"{counts[0]} and {counts[1]} events"
        )
        yield f"  {_delay_summary([each for name in names for each in delays[name]])}"
    yield f"the search takes {share:.1%} of a core"
