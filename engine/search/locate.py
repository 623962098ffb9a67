"""Answers the requests of a search for a query (csrc/locate.h)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.base.constants import EC
from engine.kernels.abi import create, struct
from engine.kernels.ops import Span
from engine.search.driver import next_request, span_of


def locate(
    config: Any,
    features: np.ndarray,
    direction: np.ndarray | None,
    is_picture: bool = False,
    localize: Callable[[list[Span]], np.ndarray] | None = None,
    localizer_weight: float = 0.0,
) -> list[tuple[Span, float]]:
    """A query's hits with their confidences. `localize` gives its curves in spans, end to end."""
    features = np.ascontiguousarray(features, np.float32).reshape(len(features), config.width)
    query = struct("query")(None, is_picture, localize is not None, localizer_weight)
    if direction is not None:
        direction = np.ascontiguousarray(direction, np.float32).reshape(config.width)
        query.direction = direction.ctypes.data
    search = create("locate_search_new", "search_free", config, features, len(features), query)
    request, curves = struct("request")(), None
    while True:
        kind, events = next_request(search, curves, request)
        if kind == EC.DONE:
            return [(span_of(each), each.confidence) for each in events]
        curves = localize([span_of(each) for each in events]) if localize and events else None
