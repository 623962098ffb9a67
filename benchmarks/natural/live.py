"""Played as live streams: how soon events are given, and their F1 beside the offline search's.

The clock is the video's own. A session is given each second's features when that second is over,
and the time that its search takes is added.
"""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.footage import CARS
from benchmarks.natural.bench import Bench, Features, with_interval
from training.scoring.events import Segments, one_to_one_f1, tiou
from training.scoring.files import segments_of


def _replay(bench: Bench, videos: Features) -> tuple[Segments, dict[str, list[float]]]:
    """The delays leave out what the end of a video closes, which a stream would not have."""
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in videos}
    delays: dict[str, list[float]] = {name: [] for name in videos}
    for name, rows in videos.items():
        session, events = bench.captioner.session(), []
        for now, row in enumerate(rows, 1):
            started = time.process_time()
            events += (closed := session.add_features(row[None]))
            delays[name] += [now + time.process_time() - started - each.end for each in closed]
        found[name] = [(each.start, each.end) for each in events + session.finish()]
    return dict(found), delays


def _delay_summary(delays: list[float]) -> str:
    if not delays:
        return "no event closes before the end"
    within = [f"{np.mean(np.less_equal(delays, most)):.0%} within {most} s" for most in (10, 30)]
    return f"median delay {np.median(delays):.1f} s; {', '.join(within)}"


def report(bench: Bench) -> Iterator[str]:
    truth, videos = segments_of(bench.references), bench.features
    started = time.process_time()
    live, delays = _replay(bench, videos)
    share = (time.process_time() - started) / sum(map(len, videos.values()))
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

    fixed = bench.features_of(sorted((bench.data / "fixed-camera").glob("*.mp4")), "fixed-camera")
    live, delays = _replay(bench, fixed)
    for name, rows in fixed.items():
        whole = [(each.start, each.end) for each in bench.captioner.caption(rows)]
        delay = _delay_summary(delays[name])
        yield f"{name}: {len(live[name])} events live, {len(whole)} offline; {delay}"
        if name == "car-detection":
            for who, found in (("live", live[name]), ("offline", whole)):
                best = [
                    f"{max((tiou(car, each) for each in found), default=0):.2f}" for car in CARS
                ]
                yield f"  {who}: the three passes at tIoU {', '.join(best)}"
