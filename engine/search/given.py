"""Captions for segments that the caller chose."""

from collections.abc import Sequence

from engine.search.records import Caption, Engine, Proposal, Span


def caption_given(engine: Engine, spans: Sequence[Sequence[Span]], beams: int) -> list[Caption]:
    """A caption for each span of each encoded video, all in one list."""
    proposals = [Proposal(video, span) for video, own in enumerate(spans) for span in own]
    return engine.caption(proposals, beams)
