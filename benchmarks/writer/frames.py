"""How many frames a writer is sent, and how much of the video they show, beside a fixed rate.

A second counts as shown if its frame looks like one that was sent: of its own event, or the one
for its own interval. That is judged on every second's real features, of `--effort full`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from engine import Captioner
from engine.captioner import pipeline_of
from engine.writer.views import MOST_VIEWS, unit, views_of

_ALIKE = 0.8  # a cosine. Across a cut it is mostly lower.
_INTERVALS = (1, 5, 10, 15)  # in seconds


def report(videos: Sequence[Path], work: Path, threads: int | None) -> Iterator[str]:
    quick = Captioner(threads=threads, cache=work / "cache")
    full = Captioner(threads=threads, cache=work / "every-frame", effort="full")
    minutes, sent, shown = 0.0, dict[str, int](), dict[str, list[bool]]()

    def count(how: str, rows: np.ndarray, span: Sequence[float], times: Sequence[float]) -> None:
        seconds = rows[round(span[0]) : round(span[1])]
        pictures = rows[[min(int(each), len(rows) - 1) for each in times]]
        sent[how] = sent.get(how, 0) + len(times)
        shown.setdefault(how, []).extend((seconds @ pictures.T).max(1) >= _ALIKE)

    for video in videos:
        clip, rows = pipeline_of(quick).read(video), unit(pipeline_of(full).read(video).features)
        events, minutes = quick.caption(video), minutes + clip.duration / 60
        for event, views in zip(events, views_of(clip, events, 1), strict=True):
            for most in (1, MOST_VIEWS):
                times = [each.time for each in views[:most]]
                count(f"--writer-frames {most}", rows, (event.start, event.end), times)
        for interval in _INTERVALS:
            for start in range(0, len(rows), interval):
                span = start, min(start + interval, len(rows))
                count(f"one every {interval} s", rows, span, [sum(span) / 2])

    yield f"frames for each of {minutes:.1f} minutes of the test vlogs:"
    for how, frames in sent.items():
        share = np.mean(shown[how])
        yield f"  {how:<18} {frames / minutes:4.1f}, which show {share:.0%} of the seconds"
