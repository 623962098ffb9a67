"""A study's model answers by the `torch` engine, which spares each variant its export."""

from typing import NamedTuple

from engine.base.batching import batched
from engine.base.options import SearchOptions
from engine.devices.cpu import CpuDevice
from engine.kernels.abi import UNKNOWN
from engine.kernels.ops import tag
from engine.kinds.base import VIDEOS_PER_BATCH
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.model.vocabulary import Words
from engine.runners.torch import TorchRunner
from engine.search.driver import search_windows
from training.run.checkpoint import Trained
from training.scoring.files import Timed, Videos
from training.studies.scored_videos import ScoredVideos


class Answers(NamedTuple):
    captions: Videos
    places: Videos  # of the first reference file's sentences


def _engine(trained: Trained) -> GraphModelRunner:
    return GraphModelRunner(
        TorchRunner(trained.model, CpuDevice(), "fp32", False), trained.manifest
    )


def _query(trained: Trained, sentence: str) -> Words:
    known = trained.vocabulary.known(sentence)
    return known[: trained.manifest.sizes.max_words] or (UNKNOWN,)


def answers(trained: Trained, videos: ScoredVideos, search: SearchOptions) -> Answers:
    engine, wanted, given = _engine(trained), videos.references[0].videos, Answers({}, {})
    for group in batched(videos.clips(trained.manifest.sizes.max_frames), VIDEOS_PER_BATCH):
        engine.encode([clip.features for _, clip in group])
        found = search_windows(engine, [len(clip.features) for _, clip in group], search)
        # The localizer takes at least one sentence for each video.
        asked = [[each.sentence for each in wanted.get(video, ())] or [""] for video, _ in group]
        located = engine.localize([[_query(trained, each) for each in own] for own in asked])
        for (video, clip), events, sentences, where in zip(
            group, found, asked, located, strict=True
        ):
            given.captions[video] = [
                Timed(clip.seconds(span), trained.vocabulary.decode(caption.words))
                for span, caption in events
            ]
            if video in wanted:
                given.places[video] = [
                    Timed(clip.seconds(span), sentence)
                    for sentence, curve in zip(sentences, where.frame_weights, strict=True)
                    for span in tag(curve, 1)
                ]
    return given
