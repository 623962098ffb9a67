"""Answers the requests of csrc/search.h with a model runner, for a batch of windows at a time.

Every decision of a search is made there.
"""

from collections.abc import Sequence
from ctypes import POINTER, c_void_p, cast
from typing import Any

import numpy as np

from engine.base.constants import EC
from engine.base.options import SearchOptions
from engine.kernels.abi import call, create, struct
from engine.kernels.ops import Span
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.interface import Caption, CaptionedSpan, ModelRunner, Proposal


def search_config(manifest: Manifest, options: SearchOptions) -> Any:
    tuning, calibration = manifest.tuning, manifest.calibration
    return struct("search_config")(
        window=manifest.sizes.max_frames,
        width=manifest.sizes.features,
        fps=manifest.fps,
        change_penalty=tuning.change_penalty,
        event_penalty=tuning.event_penalty,
        feature_weight=tuning.feature_weight,
        calibrated=calibration is not None,
        calibration=(calibration.bias, calibration.words, calibration.fit) if calibration else (),
        paper=options.search == "paper",
        change_points=bool(options.change_points),
        rounds=options.rounds,
        top_k=min(options.top_k or 0, 2**31 - 1),
        no_overlaps=bool(options.no_overlaps),
        min_confidence=options.min_confidence,
        event_length=options.event_length or 0,
        overlaps=bool(options.overlaps),
        shots=bool(options.shots),
    )


def span_of(event: Any) -> Span:
    return Span(event.span.first, event.span.stop)


def next_request(
    search: c_void_p, answer: np.ndarray | None, request: Any
) -> tuple[int, list[Any]]:
    """The kind of the next request, and its events, which stay in the search's memory."""
    dense = None if answer is None else np.ascontiguousarray(answer, np.float32)
    kind = call("search_next", search, dense, request)
    return kind, cast(request.events, POINTER(struct("event")))[: request.count]


def search_windows(
    model_runner: ModelRunner,
    lengths: Sequence[int],
    options: SearchOptions,
    windows: Sequence[Any] | None = None,
    segments: Sequence[Sequence[Span]] | None = None,
) -> list[list[CaptionedSpan]]:
    """Every event of each encoded window, or a caption for each of its `segments`.

    `windows` are the `ec_window`s of timelines.
    """
    config, request = search_config(model_runner.manifest, options), struct("request")()
    if segments is None:
        windows = windows or [struct("window")(frames) for frames in lengths]
        searches = [create("event_search_new", "search_free", config, each) for each in windows]
    else:
        searches = [
            create(
                "segment_search_new",
                "search_free",
                config,
                frames,
                np.array(own, np.int32),
                len(own),
            )
            for frames, own in zip(lengths, segments, strict=True)
        ]
    ids: dict[Words, int] = {}
    captions: list[Caption] = []  # one of each sentence, by its id
    answers: Sequence[np.ndarray | None] = [None] * len(searches)
    while True:
        kinds, asked = zip(
            *(next_request(*each, request) for each in zip(searches, answers, strict=True)),
            strict=True,
        )
        if kinds[0] == EC.NEEDS_UNIT:
            answers = [model_runner.unit_features(window) for window in range(len(searches))]
        elif kinds[0] == EC.NEEDS_CAPTIONS:
            caption = model_runner.caption
            if request.will_localize:  # on a GPU, one wait can then serve both
                caption = getattr(model_runner, "caption_and_localize", caption)
            proposals = [
                Proposal(at, span_of(each)) for at, own in enumerate(asked) for each in own
            ]
            events = (each for own in asked for each in own)
            for event, said in zip(events, caption(proposals, options.beam), strict=True):
                event.sentence, event.confidence = (
                    ids.setdefault(said.words, len(ids)),
                    said.confidence,
                )
                if event.sentence == len(captions):
                    captions.append(said)
        elif kinds[0] == EC.NEEDS_FIT:
            sentences = [[captions[each.sentence].words for each in own] for own in asked]
            answers = [each.frame_weights for each in model_runner.localize(sentences)]
        else:
            return [
                [
                    CaptionedSpan(
                        span_of(e), captions[e.sentence]._replace(confidence=e.confidence)
                    )
                    for e in own
                ]
                for own in asked
            ]
