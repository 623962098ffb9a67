"""Runs a study's model on the `torch` engine, so that no variant needs exporting."""

from typing import NamedTuple

import numpy as np

from engine.base.batching import batched
from engine.base.options import SearchOptions
from engine.devices.cpu import CpuDevice
from engine.extraction.clip import Clip
from engine.kernels.abi import UNKNOWN
from engine.kinds.base import VIDEOS_PER_BATCH
from engine.kinds.ecsl.hits import find_hits
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.kinds.queries import Query
from engine.model.vocabulary import Words
from engine.runners.torch import TorchRunner
from engine.search.driver import search_windows
from training.run.checkpoint import Trained
from training.scoring.files import Timed, Videos
from training.studies.eval_set import EvalSet


class Predictions(NamedTuple):
    captions: Videos
    localizations: Videos  # of the first reference file's sentences


def _model_runner(trained: Trained) -> GraphModelRunner:
    return GraphModelRunner(
        TorchRunner(trained.model, CpuDevice(), "fp32", False), trained.manifest
    )


def _query(trained: Trained, sentence: str) -> Words:
    known = trained.vocabulary.known(sentence)
    return known[: trained.manifest.sizes.max_words] or (UNKNOWN,)


def _first_hit(trained: Trained, clip: Clip, sentence: str, curve: np.ndarray) -> Timed:
    """As `locate` gives it. The clip fits one window, so `curve` is all that it asks for."""
    query = Query(sentence, _query(trained, sentence))
    (hit,) = find_hits(trained.manifest, clip, query, 1, 0, lambda _: curve)
    return Timed((hit.start, hit.end), sentence)


def predict(trained: Trained, videos: EvalSet, search: SearchOptions) -> Predictions:
    engine, wanted, predictions = (
        _model_runner(trained),
        videos.references[0].videos,
        Predictions({}, {}),
    )
    for group in batched(videos.clips(trained.manifest.sizes.max_frames), VIDEOS_PER_BATCH):
        engine.encode([clip.features for _, clip in group])
        found = search_windows(engine, [len(clip.features) for _, clip in group], search)
        # The localizer takes at least one sentence for each video.
        queries = [[each.sentence for each in wanted.get(video, ())] or [""] for video, _ in group]
        located = engine.localize([[_query(trained, each) for each in own] for own in queries])
        for (video, clip), events, sentences, where in zip(
            group, found, queries, located, strict=True
        ):
            predictions.captions[video] = [
                Timed(clip.seconds(span), trained.vocabulary.decode(caption.words))
                for span, caption in events
            ]
            if video in wanted:
                predictions.localizations[video] = [
                    _first_hit(trained, clip, sentence, curve)
                    for sentence, curve in zip(sentences, where.frame_weights, strict=True)
                ]
    return predictions
