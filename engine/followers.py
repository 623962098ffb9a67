"""Makes what follows one live video: a captioner or an alerter, with any writer behind it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.base.options import SearchOptions
from engine.kinds.queries import Query
from engine.media.pictures.frames import NAME
from engine.pipeline import Pipeline
from engine.session.alerting import LiveAlerter
from engine.session.captioning import LiveCaptioner

if TYPE_CHECKING:
    from engine.writer.writer import Writer


def live_captioner(
    pipeline: Pipeline, writer: "Writer | None", options: SearchOptions, name: str = NAME
) -> LiveCaptioner:
    live = LiveCaptioner(pipeline.kind, options)
    if writer:
        from engine.writer.live import LiveWriter

        live.reviewer = LiveWriter(writer, name, live.fps)
    return live


def live_alerter(
    pipeline: Pipeline,
    writer: "Writer | None",
    queries: Sequence[Query],
    min_confidence: float | None,
    thumbnails: bool,
    name: str = NAME,
) -> LiveAlerter:
    live = LiveAlerter(pipeline.kind, queries, min_confidence, thumbnails)
    if writer:
        from engine.writer.confirmation import AlertConfirmer

        sentences = {each.text for each in queries if not each.is_picture}
        live.reviewer = AlertConfirmer(writer, name, live.fps, sentences)
    return live
