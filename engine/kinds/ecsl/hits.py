"""A query's hits in one clip."""

from collections.abc import Callable

import numpy as np

from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip
from engine.kernels.ops import Span
from engine.kinds.queries import Query
from engine.model.manifest import Manifest
from engine.search.driver import search_config
from engine.search.locate import locate


def find_hits(
    manifest: Manifest,
    clip: Clip,
    query: Query,
    top_k: int,
    min_confidence: float,
    curves: Callable[[list[Span]], np.ndarray],
) -> list[Event]:
    """`curves` runs the localizer on spans of the clip."""
    config = search_config(manifest, SearchOptions(top_k=top_k))
    config.min_confidence = min_confidence  # a ranking may raise it past 1
    hits = locate(config, clip, query.view(), curves)
    return [Event(start, end, query.text, confidence) for start, end, confidence in hits]
