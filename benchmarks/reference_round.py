"""The reference round: one video through the ISAB and one beam search over its fixed proposals."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.harness import Run
from benchmarks.reference_model import SIZES, TUNING
from engine.kernels.ops import fixed_proposals
from engine.model.vocabulary import Words
from engine.search.interface import ModelRunner, Proposal

BEAMS = 5
PROPOSALS = [Proposal(0, span) for span in fixed_proposals(SIZES.max_frames)]
_random = np.random.default_rng(0)


def fresh_features(random: np.random.Generator = _random) -> np.ndarray:
    return random.standard_normal((SIZES.max_frames, SIZES.features), np.float32)


def round_gflop() -> float:
    """GFLOP in the steps' matrix products, counting once what the beams share."""
    width = SIZES.width
    for_a_proposal = 3 * 4 * width * width + width * width  # three sets of gates, and the query
    for_a_beam = 4 * width * width + width * SIZES.vocabulary
    return 2e-9 * SIZES.max_words * len(PROPOSALS) * (for_a_proposal + BEAMS * for_a_beam)


def last_round(engine: ModelRunner, videos: Sequence[np.ndarray]) -> tuple[list[Words], np.ndarray]:
    """Runs every video's round in one batch. Gives the last one's words and log-probabilities."""
    engine.encode(videos)
    proposals = [each._replace(video=video) for video in range(len(videos)) for each in PROPOSALS]
    captions = engine.caption(proposals, BEAMS)[-len(PROPOSALS) :]
    scores = np.array([each.score for each in captions]) * SIZES.max_words**TUNING.length_penalty
    return [each.words for each in captions], scores


def engine_round(engine: ModelRunner, features: np.ndarray) -> tuple[list[Words], np.ndarray]:
    return last_round(engine, [features])


def rounds_on(open_engine: Callable[[], ModelRunner]) -> Run:
    engine = open_engine()
    return lambda videos, _: last_round(engine, videos)
