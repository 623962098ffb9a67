"""Answers the requests of a search for a query (csrc/locate.h)."""

from collections.abc import Callable
from ctypes import POINTER, byref
from typing import Any

import numpy as np

from engine.base.constants import EC
from engine.extraction.clip import Clip
from engine.kernels.abi import call, create, struct
from engine.kernels.ops import Span
from engine.search.driver import next_request, span_of


def locate(
    config: Any, clip: Clip, query: Any, localize: Callable[[list[Span]], np.ndarray]
) -> list[tuple[float, float, float]]:
    """The start, end and confidence of each hit of an `ec_query`.

    `localize` gives its curves in spans of rows, end to end.
    """
    features = np.ascontiguousarray(clip.features, np.float32).reshape(-1, config.width)
    video = features, len(features), clip.duration, clip.cues and clip.cues.view()
    search = create("locate_search_new", "search_free", config, *video, query)
    request, curves = struct("request")(), None
    while True:
        kind, events = next_request(search, curves, request)
        if kind == EC.DONE:
            hits = POINTER(struct("timed_event"))()
            count = call("hits", search, byref(hits))
            return [(each.start, each.end, each.confidence) for each in hits[:count]]
        curves = localize([span_of(each) for each in events]) if events else None
