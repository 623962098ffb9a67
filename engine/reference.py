"""The oracle: the PyTorch model run as its equations are written, one proposal at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from engine.kernels.abi import END, FIRST_WORD, START
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words
from engine.search.records import Caption, Localization, Proposal, pad_words
from training.models.captioner import State
from training.models.ecsl import Ecsl, Encoded


def _repeating(words: Words, run: int) -> list[int]:
    """The words that would complete a run of `run` words which the sentence already has."""
    runs = [words[at : at + run] for at in range(len(words) - run + 1)] if run else []
    return [each[-1] for each in runs if each[:-1] == words[len(words) - run + 1 :]]


def _finished(manifest: Manifest, words: Words, log_probability: float, tokens: int) -> Caption:
    score = log_probability / tokens**manifest.tuning.length_penalty
    return Caption(words, score, math.exp(log_probability / tokens))


def plain_beam_search(
    step: Callable[[torch.Tensor, Any], tuple[torch.Tensor, Any]],
    state: tuple[torch.Tensor, ...],
    manifest: Manifest,
    beams: int,
) -> Caption:
    """`step` takes each beam's last word and its state, and gives logits and the next state."""
    live: list[Words] = [()]
    scores, tuning = torch.zeros(1), manifest.tuning
    finished: list[Caption] = []
    for length in range(manifest.sizes.max_words):
        previous = torch.tensor([words[-1] if words else START for words in live])
        logits, state = step(previous, state)
        totals = scores[:, None] + logits.log_softmax(-1)
        for beam, words in enumerate(live):
            if length >= tuning.min_words:
                finished.append(_finished(manifest, words, float(totals[beam, END]), length + 1))
            totals[beam, [*range(FIRST_WORD), *_repeating(words, tuning.no_repeat)]] = -math.inf

        # Everything that ties with the last place is sorted too, so that lower indices win.
        flat = totals.flatten()
        cut = flat.topk(min(beams, len(flat))).values[-1]
        best = ((flat >= cut) & flat.isfinite()).nonzero()[:, 0]
        best = best[flat[best].sort(descending=True, stable=True).indices[:beams]]
        if not len(best):
            break
        parents, following = best // totals.shape[1], best % totals.shape[1]
        live = [
            (*live[parent], word) for parent, word in zip(parents, following.tolist(), strict=True)
        ]
        scores, state = flat[best], tuple(each[parents] for each in state)
    else:
        finished.append(_finished(manifest, live[0], float(scores[0]), len(live[0])))
    return max(finished, key=lambda caption: caption.score)


class ReferenceEngine:
    description = "reference on cpu in fp32"

    def __init__(self, model: Ecsl, manifest: Manifest) -> None:
        self.manifest, self._model = manifest, model.eval()
        self._videos: list[Encoded] = []

    @torch.inference_mode()
    def encode(self, videos: Sequence[np.ndarray]) -> None:
        self._videos = [
            self._model.encode(torch.tensor(each)[None], torch.tensor([len(each)]))
            for each in videos
        ]

    def unit_features(self, video: int) -> np.ndarray:
        return self._videos[video].unit[0].numpy()

    @torch.inference_mode()
    def _beam_search(self, proposal: Proposal, beams: int) -> Caption:
        captioner = self._model.captioner
        values = self._videos[proposal.video].values
        keys = captioner.attention.key(values)
        mask = torch.zeros(values.shape[:2], dtype=torch.bool)
        mask[0, proposal.span.first : proposal.span.stop] = True

        def step(previous: torch.Tensor, state: Any) -> tuple[torch.Tensor, State]:
            return captioner.step(values, keys, mask, previous, State(*state))

        return plain_beam_search(step, captioner.initial_state(1), self.manifest, beams)

    def caption(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]:
        return [self._beam_search(proposal, beams) for proposal in proposals]

    @torch.inference_mode()
    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        located = []
        for video, own in zip(self._videos, sentences, strict=True):
            tokens = torch.from_numpy(pad_words(own, self.manifest.sizes.max_words))
            found = self._model.localize(video.concept_frames, video.present, tokens[None])
            located.append(
                Localization(found.word_weights[0].numpy(), found.frame_weights[0].numpy())
            )
        return located
