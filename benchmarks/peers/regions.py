"""The baselines of the region models: batched PyTorch, inside eventcap's own pipelines.

All regions or sequences of all inputs, with their beams, are one batch. Each leaves it when none of
its beams can win. Region sequences are found by plain greedy search, for all videos at once.
Tracks are left to eventcap's own search, which can only flatter the baseline, and any check of the
sentences to its text tower in fp32.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from benchmarks.harness import Run
from benchmarks.peers.search import beam_search
from benchmarks.region_workload import captioning
from engine.base.options import Runtime
from engine.kernels.regions import Lexical
from engine.kinds.base import Kind
from engine.kinds.densevidcap.sequences import find_sequences
from engine.kinds.loading import open_kind
from engine.model.manifest import Manifest
from engine.search.interface import Caption
from training.models.cell import CellCaptioner, State
from training.models.densevidcap import SequenceCaptioner
from training.run.checkpoint import load_model_folder


class _Decoder:
    def __init__(self, batched: "_Batched", context: Tensor, state: State, beams: int) -> None:
        self._word_bias = None
        if isinstance(batched.cell, SequenceCaptioner):
            context, self._word_bias = batched.cell.split(context)
        self._cell, self._table, self._context = batched.cell, batched.word_gates, context[:, None]
        self._state = tuple(each[:, None].repeat(1, beams, 1) for each in state)

    def step(self, tokens: np.ndarray) -> np.ndarray:
        input_gates = embedding(torch.from_numpy(tokens), self._table).add_(self._context)
        self._state = self._cell.update(input_gates, self._state)
        logits = self._cell.output(self._state[0])
        if self._word_bias is not None:
            logits += self._word_bias[:, None]
        return np.asarray(logits.log_softmax(-1).numpy())

    def top(self, totals: np.ndarray, count: int) -> np.ndarray:
        return torch.from_numpy(totals).topk(count).indices.numpy()

    def reorder(self, kept: np.ndarray, parents: np.ndarray) -> None:
        rows = torch.from_numpy(kept)
        self._state = tuple(each[rows[:, None], torch.from_numpy(parents)] for each in self._state)
        self._context = self._context[rows]
        self._word_bias = None if self._word_bias is None else self._word_bias[rows]


class _Batched:
    description = "batched PyTorch"

    @torch.inference_mode()
    def __init__(self, model: Any, manifest: Manifest) -> None:
        self.manifest, self._model = manifest, model
        self.cell: CellCaptioner = model.captioner
        self.word_gates = self.cell.word_gates(self.cell.embed.weight)

    def _search(self, start: tuple[Tensor, State], beams: int) -> list[Caption]:
        context, state = start
        return beam_search(
            _Decoder(self, context, state, beams), len(context), beams, self.manifest
        )


class _BatchedVsa(_Batched):
    @torch.inference_mode()
    def caption(self, images: Sequence[np.ndarray], beams: int) -> list[Caption]:
        is_box = torch.tensor([min(at, 1) for image in images for at in range(len(image))])
        return self._search(
            self._model.start(torch.from_numpy(np.concatenate(images)), is_box), beams
        )


class _BatchedSequences(_Batched):
    def _greedy(self, p: Tensor, unit: Tensor, regions: int) -> Tensor:
        """From chances and features of (videos, cells) to (videos, sequences, frames)."""
        wanted, videos = self.manifest.sequences, torch.arange(len(p))
        assert wanted
        log_shares, similar = (p / p.sum(-1, keepdim=True)).log(), unit @ unit.mT
        worth, frames = (
            wanted.informativeness / p.amax(1).sum(-1, keepdim=True),
            p.shape[1] // regions,
        )
        found = torch.empty(len(p), wanted.count, frames, dtype=torch.long)
        apart, scratch = torch.zeros(p.shape[:2]), torch.empty_like(p)
        for sequence in range(wanted.count):
            covered, alike = torch.zeros_like(p[:, 0]), torch.zeros_like(apart)
            rest = wanted.diversity * apart
            for length in range(frames):
                information = torch.sub(p, covered[:, None], out=scratch).relu_().sum(-1)
                best = (
                    information * worth + alike * (wanted.coherence / max(length, 1)) + rest
                ).argmax(1)
                found[videos, sequence, best // regions] = best % regions
                rest.view(len(p), frames, regions)[videos, best // regions] = -torch.inf
                covered, alike = covered.maximum(p[videos, best]), alike + similar[videos, best]
            shares = covered / covered.sum(-1, keepdim=True)
            divergence = (
                shares.xlogy(shares).sum(-1, keepdim=True)
                - (log_shares @ shares[..., None])[..., 0]
            )
            latest = 1 - (-divergence).exp()
            apart = apart.minimum(latest) if sequence else latest
        return found

    @torch.inference_mode()
    def find(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        regions, wanted = windows[0].shape[1], self.manifest.sequences
        if wanted and wanted.tracking:
            read = (self._model.read(torch.from_numpy(each).flatten(0, 1)) for each in windows)
            return [
                find_sequences(Lexical(*(x.numpy() for x in own)), regions, wanted) for own in read
            ]
        for length in set(map(len, windows)):  # so that nothing is padded
            own = [at for at, each in enumerate(windows) if len(each) == length]
            cells = torch.from_numpy(np.stack([windows[at] for at in own])).flatten(1, 2)
            p = self._model.concept_logits(cells).sigmoid_().add_(1e-9)
            sequences = self._greedy(p, self._model.unit(cells), regions)
            found.update(zip(own, np.eye(regions, dtype=bool)[sequences.numpy()], strict=True))
        return [found[at] for at in range(len(windows))]

    @torch.inference_mode()
    def caption(self, sequences: Sequence[np.ndarray], beams: int) -> list[Caption]:
        model, lengths = self._model, torch.tensor(list(map(len, sequences)))
        padded = pad_sequence(list(map(torch.from_numpy, sequences)), batch_first=True)
        if lengths.min() == lengths.max():
            return self._search(model.start(padded), beams)
        x = model.encoder_input(padded)
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        means = pad_packed_sequence(model.encoder(packed)[0])[0].sum(0) / lengths[:, None]
        inputs = torch.stack([own[:length].mean(0) for own, length in zip(x, lengths, strict=True)])
        context = model.context(inputs[:, None], means)
        return self._search((context, (torch.zeros_like(inputs),) * 2), beams)


def batched_pipeline(model: Path, threads: int) -> Kind[Any]:
    pipeline = open_kind(model, Runtime("reference", threads=threads))
    manifest = pipeline.model.manifest
    batched = _BatchedVsa if manifest.alignment else _BatchedSequences
    pipeline.model_runner = batched(load_model_folder(pipeline.model).model, manifest)
    return pipeline


def batched_torch(model: Path, threads: int) -> Run:
    return captioning(batched_pipeline(model, threads))
