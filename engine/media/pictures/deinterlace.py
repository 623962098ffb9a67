"""Deinterlaces frames as a player does, since a clip or a preview is progressive."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import cast

import av

_LEAST_SIDE = 8  # the filter needs a few rows of chroma


def _filtered(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    first, graph = next(frames), av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(None, first.width, first.height, first.format, None, Fraction(1)),
        graph.add("bwdif", "mode=send_frame"),  # each frame's flag says which field is first
        graph.add("buffersink"),
    ).configure()
    sent = deque[av.VideoFrame]()
    for frame in chain([first], frames, [None]):
        graph.push(frame)
        sent.extend([frame] if frame else [])
        while True:
            try:
                result = cast(av.VideoFrame, graph.pull())
            except (av.BlockingIOError, av.EOFError):
                break
            source = sent.popleft()  # the filter has a clock of its own
            result.time_base = source.time_base or Fraction(1)
            result.pts, result.duration = source.pts, source.duration
            yield result


def deinterlaced(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """A frame for each, with its timestamp. Progressive ones pass untouched."""
    runs = groupby(frames, lambda f: (f.interlaced_frame, f.width, f.height, f.format.name))
    for (interlaced, width, height, _), run in runs:
        yield from _filtered(run) if interlaced and min(width, height) >= _LEAST_SIDE else run
