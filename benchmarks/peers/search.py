"""The peers' search. It follows eventcap's rules, so it gives the same results."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from benchmarks.harness import Run
from engine.base.batching import batched
from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.kernels.abi import END, FIRST_WORD, START, UNKNOWN
from engine.kinds.registry import open_model
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words, pad_words
from engine.search.driver import search_windows
from engine.search.interface import Caption, Localization, ModelRunner


class Decoder(Protocol):
    """The captioner's state, for the proposals that are still searched."""

    def step(self, tokens: np.ndarray) -> np.ndarray:
        """(proposals, beams) of words to (proposals, beams, vocabulary) of log-probabilities."""

    def top(self, totals: np.ndarray, count: int) -> np.ndarray:
        """The places of each row's `count` largest, the largest first."""

    def reorder(self, kept: np.ndarray, parents: np.ndarray) -> None:
        """Keeps only those proposals, and gives each of their beams its parent's state."""


def _ban_repeats(totals: np.ndarray, words: np.ndarray, run: int) -> None:
    if 0 < run <= (length := words.shape[-1]):
        runs = np.lib.stride_tricks.sliding_window_view(words, run, axis=-1)
        same = (runs[..., :-1] == words[:, :, None, length - run + 1 :]).all(-1)
        proposal, beam, _ = same.nonzero()
        totals[proposal, beam, runs[..., -1][same]] = -np.inf


def beam_search(decoder: Decoder, proposals: int, beams: int, manifest: Manifest) -> list[Caption]:
    """All proposals in one batch. Each leaves it as soon as none of its beams can still win."""
    tuning, most = manifest.tuning, manifest.sizes.max_words
    best, best_scores = [Caption((), -math.inf, 0.0)] * proposals, np.full(proposals, -np.inf)
    live, words = np.arange(proposals), np.zeros((proposals, beams, 0), np.int64)
    tokens = np.full((proposals, beams), START)
    scores = np.full((proposals, beams), -np.inf, np.float32)
    scores[:, 0] = 0

    def finish(totals: np.ndarray, count: int) -> None:
        penalized = totals.max(-1) / count**tuning.length_penalty
        for row in np.flatnonzero(penalized > best_scores[live]):
            beam, best_scores[live[row]] = totals[row].argmax(), penalized[row]
            sentence, mean = tuple(words[row, beam].tolist()), totals[row, beam] / count
            best[live[row]] = Caption(sentence, float(penalized[row]), math.exp(mean))

    for length in range(most):
        totals = decoder.step(tokens)
        totals += scores[..., None]
        if length >= tuning.min_words:
            finish(totals[..., END], length + 1)
        totals[..., :FIRST_WORD] = -np.inf
        _ban_repeats(totals, words, tuning.no_repeat)
        flat = totals.reshape(len(live), -1)
        indices = decoder.top(flat, beams)
        scores = np.take_along_axis(flat, indices, 1)
        parents, tokens = np.divmod(indices, totals.shape[-1])
        words = np.dstack([np.take_along_axis(words, parents[..., None], 1), tokens])
        kept = np.flatnonzero(scores[:, 0] / most**tuning.length_penalty > best_scores[live])
        if not len(kept):
            return best
        live, words, tokens, scores = live[kept], words[kept], tokens[kept], scores[kept]
        decoder.reorder(kept, parents[kept])
    finish(scores, most)
    return best


def padded_videos(videos: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(each) for each in videos], np.int32)
    padded = [np.pad(each, ((0, lengths.max() - len(each)), (0, 0))) for each in videos]
    return np.stack(padded), lengths


def localize_padded(
    localizer: Callable[[np.ndarray], Sequence[np.ndarray]],
    sentences: Sequence[Sequence[Words]],
    lengths: np.ndarray,
) -> list[Localization]:
    """`localizer` takes the tokens of all videos at once, and gives W^s and W^v."""
    count = max(map(len, sentences))
    filled = [[*own, *[(UNKNOWN,)] * (count - len(own))] for own in sentences]
    longest = max(len(each) for own in filled for each in own)
    words, frames = localizer(np.stack([pad_words(own, longest) for own in filled]))
    return [
        Localization(words[video, : len(own)], frames[video, : len(own), : lengths[video]])
        for video, own in enumerate(sentences)
    ]


def features_to_events(open_engine: Callable[[], ModelRunner]) -> Run:
    """eventcap's default search over a peer's engine, on videos that fit in one window."""
    engine, vocabulary = open_engine(), open_model().vocabulary

    def run(videos: Sequence[np.ndarray], batch: int) -> list[list[Event]]:
        events = {}
        by_length = sorted(range(len(videos)), key=lambda video: len(videos[video]))  # to pad less
        for group in batched(by_length, batch):
            engine.encode([videos[video] for video in group])
            found = search_windows(engine, [len(videos[video]) for video in group], SearchOptions())
            for video, own in zip(group, found, strict=True):
                events[video] = [
                    Event(span.first, span.stop, vocabulary.decode(said.words), said.confidence)
                    for span, said in own
                ]
        return [events[video] for video in range(len(videos))]

    return run
