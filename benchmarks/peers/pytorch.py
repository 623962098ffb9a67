"""The baseline: batched PyTorch, as it is or under `torch.compile`.

Proposals and beams are one batch, attention keys are computed once, and attention runs over all
frames under a mask.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.search import beam_search, localize_padded, padded_videos
from engine.kinds.registry import open_model
from engine.model.vocabulary import Words
from engine.search.interface import Caption, Localization, Proposal
from training.models.captioner import EventCaptioner, State
from training.models.masks import mask_logits, span_mask
from training.run.checkpoint import load_model_folder

Step = Callable[[Tensor, Tensor, Tensor, Tensor, State], tuple[Tensor, State]]


def _step(
    model: EventCaptioner, values: Tensor, keys: Tensor, mask: Tensor, tokens: Tensor, state: State
) -> tuple[Tensor, State]:
    """values and keys are (P, T, H), or (T, H) for one video; mask (P, T) and tokens (P, B)."""
    query = model.attention.query(state.h1).view(*tokens.shape, 1, -1)
    relevance = (keys.unsqueeze(-3) + query).tanh_() @ model.attention.weight
    context = mask_logits(relevance, mask[:, None]).softmax(-1) @ values
    h1, c1 = model.lstm1(context.flatten(0, 1), (state.h1, state.c1))
    joined = torch.cat([model.embed(tokens.flatten()), h1], dim=-1)
    h2, c2 = model.lstm2(joined, (state.h2, state.c2))
    # A proposal's beams have the same context, so they share one row of the evidence head.
    logits = model.logits(h2.view(*tokens.shape, -1), context[:, :1])
    return logits.log_softmax(-1), State(h1, c1, h2, c2)


class _Decoder:
    def __init__(self, step: Step, frames: list[Tensor], mask: Tensor, state: State) -> None:
        self._step, self._frames, self._mask, self._state = step, frames, mask, state

    def step(self, tokens: np.ndarray) -> np.ndarray:
        values, keys = self._frames
        found, self._state = self._step(
            values, keys, self._mask, torch.from_numpy(tokens), self._state
        )
        return found.numpy()

    def top(self, totals: np.ndarray, count: int) -> np.ndarray:
        return torch.from_numpy(totals).topk(count).indices.numpy()

    def reorder(self, kept: np.ndarray, parents: np.ndarray) -> None:
        rows = kept[:, None] * parents.shape[1] + parents
        self._state = self._state.select(torch.from_numpy(rows.ravel()))
        if len(kept) < len(self._mask):
            self._mask = self._mask[kept]
            self._frames = [each[kept] if each.ndim == 3 else each for each in self._frames]


class BatchedTorch:
    description = "batched PyTorch"

    def __init__(self, model: Path | None, threads: int, compiled: bool = False) -> None:
        torch.set_num_threads(threads)
        folder = open_model(model)
        self.manifest, self._model = folder.manifest, load_model_folder(folder).model.eval()
        step = partial(_step, self._model.captioner)
        self._step: Step = torch.compile(step, dynamic=False) if compiled else step

    @torch.inference_mode()
    def encode(self, videos: Sequence[np.ndarray]) -> None:
        features, self._lengths = padded_videos(videos)
        self._videos = self._model.encode(*map(torch.from_numpy, (features, self._lengths)))
        self._keys = self._model.captioner.attention.key(self._videos.values)

    def unit_features(self, video: int) -> np.ndarray:
        return self._videos.unit[video, : int(self._lengths[video])].numpy()

    @torch.inference_mode()
    def caption(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]:
        if not proposals:
            return []
        owners = [each.video for each in proposals] if len(self._lengths) > 1 else 0
        decoder = _Decoder(
            self._step,
            [self._videos.values[owners], self._keys[owners]],
            span_mask(torch.tensor([each.span for each in proposals]), self._keys.shape[1]),
            self._model.captioner.initial_state(len(proposals) * beams),
        )
        return beam_search(decoder, len(proposals), beams, self.manifest)

    @torch.inference_mode()
    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        def localizer(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            frames, present = self._videos.concept_frames, self._videos.present
            found = self._model.localize(frames, present, torch.from_numpy(tokens))
            return found.word_weights.numpy(), found.frame_weights.numpy()

        return localize_padded(localizer, sentences, self._lengths)
