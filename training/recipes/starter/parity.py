"""How closely an engine follows the reference engine, on real videos."""

import math
from collections.abc import Iterator, Sequence

from engine.base.console import progress_bar
from engine.base.options import SEARCHES, SearchOptions
from engine.extraction.clip import Clip
from engine.kinds.ecsl.kind import EcslKind


def parity_lines(pipeline: EcslKind, reference: EcslKind, clips: Sequence[Clip]) -> Iterator[str]:
    for search in SEARCHES:
        options, gaps, differing = SearchOptions(search=search), [], []
        for clip, found in zip(
            progress_bar(clips, search, "video"), pipeline.caption(clips, options), strict=True
        ):
            ours = {(each.start, each.end, each.sentence): each.confidence for each in found}
            for event in reference.caption([clip], options)[0]:
                if (same := ours.get((event.start, event.end, event.sentence))) is None:
                    differing.append(f"  only the reference has {event}; this engine has {found}")
                else:
                    gaps.append(abs(math.log(same / event.confidence)))
        total = len(gaps) + len(differing)
        yield (
            f"{search} search: {len(gaps)} of the reference's {total} events are the "
            f"same, with log confidences within {max(gaps, default=math.nan):.1e}"
        )
        yield from differing
