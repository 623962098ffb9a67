"""Beam search over many proposals at once.

A step is attend, the step graph and advance, or else the one kernel that does all three.
"""

import math
from collections.abc import Callable

import numpy as np

from engine.devices.base import Buffer
from engine.errors import EventcapError
from engine.kernels import abi
from engine.model.manifest import Manifest
from engine.runners.base import HasDecoder, Runner
from engine.search.records import Caption

_CARRIED = ("h1", "c1", "h2", "c2")


class BeamSearch:
    """Owns fixed buffers for the device's largest batch. A smaller batch uses their first rows.

    Attention and the first LSTM never see a word, so their state has a row per proposal, not per
    beam.
    """

    def __init__(
        self, runner: Runner, manifest: Manifest, frames: dict[str, Buffer], beams: int
    ) -> None:
        self._runner, self._manifest, self._frames, self.beams = runner, manifest, frames, beams
        self._device = device = runner.device
        sizes, rows = manifest.sizes, device.max_proposals

        def allocate(names: str, dtype: type[np.generic], *shape: int) -> dict[str, Buffer]:
            return {name: device.empty((rows, *shape), dtype) for name in names.split()}

        self._graph = (
            allocate("context h1 c1 next_h1 next_c1 query", runner.dtype, sizes.width)
            | allocate("h2 c2 next_h2 next_c2", runner.dtype, beams, sizes.width)
            | allocate("logits", runner.dtype, beams, sizes.vocabulary)
            | allocate("tokens", np.int32, beams)
        )
        self._books = (
            allocate("steps done", np.int32)
            | allocate("scores", np.float32, beams)
            | allocate("history", np.int32, beams, sizes.max_words)
            | allocate("best_words", np.int32, sizes.max_words)
            | allocate("best_scores", np.float32, 2)
        )
        self._spans = device.empty((rows, 2), np.int32)
        self._steps: dict[int, Callable[[], None]] = {}

    def _make_step(self, rows: int) -> Callable[[], None]:
        graph, sizes, tuning = self._graph, self._manifest.sizes, self._manifest.tuning
        shared = {"dtype": abi.DTYPES[np.dtype(self._runner.dtype).name], "proposals": rows}
        attend_args = abi.AttendArgs(
            **shared,
            **{name: self._frames[name].address for name in ("keys", "values", "weight")},
            **{name: graph[name].address for name in ("query", "context")},
            width=sizes.width,
            spans=self._spans.address,
        )
        carries = tuple(
            abi.Carry(
                graph[f"next_{name}"].address,
                graph[name].address,
                sizes.width,
                name in ("h2", "c2"),
            )
            for name in _CARRIED
        )
        advance_args = abi.AdvanceArgs(
            **shared,
            **{name: each.address for name, each in self._books.items()},
            **{name: graph[name].address for name in ("logits", "tokens")},
            beams=self.beams,
            vocabulary=sizes.vocabulary,
            min_words=tuning.min_words,
            max_words=sizes.max_words,
            no_repeat=tuning.no_repeat,
            length_penalty=tuning.length_penalty,
            carry_count=len(carries),
            carries=carries,
        )
        if isinstance(self._runner, HasDecoder) and (decoder := self._runner.decoder()):
            return decoder.step(attend_args, advance_args)
        attend, advance = self._device.attend(attend_args), self._device.advance(advance_args)
        forward = self._runner.bind(
            "step", {name: each.rows(0, rows) for name, each in graph.items()}
        )

        def step() -> None:
            attend()
            forward()
            advance()

        return step

    def _reset(self, spans: np.ndarray, rows: int) -> None:
        """Rows past the spans fill a bucket: they attend to nothing and are done from the start."""
        device, books, spare = self._device, self._books, rows - len(spans)
        for name in (*_CARRIED, "query"):
            device.zero(self._graph[name].rows(0, rows))
        device.zero(books["steps"].rows(0, rows))
        device.write(self._spans, np.pad(spans, ((0, spare), (0, 0))))
        device.write(books["done"], np.arange(rows) >= len(spans))
        device.write(self._graph["tokens"], np.full((rows, self.beams), abi.START))
        device.write(books["scores"], np.tile([0.0] + [-np.inf] * (self.beams - 1), (rows, 1)))
        device.write(books["best_scores"], np.full((rows, 2), -np.inf))

    def _search(self, spans: np.ndarray) -> list[Caption]:
        rows = self._device.bucket(len(spans))
        if rows not in self._steps:
            self._reset(spans, rows)  # a runner may try the step out
            self._steps[rows] = self._runner.replayable(self._make_step(rows))
        self._reset(spans, rows)
        done = self._books["done"].rows(0, rows)
        self._device.repeat(self._steps[rows], self._manifest.sizes.max_words, done)
        words = self._device.read(self._books["best_words"].rows(0, len(spans)))
        scores = self._device.read(self._books["best_scores"].rows(0, len(spans)))
        if not np.isfinite(scores).all():
            raise EventcapError("the captioner's scores are not finite; its weights may be damaged")
        lengths = (words != abi.PAD).sum(1).tolist()
        return [
            Caption(tuple(row[:length]), score, math.exp(mean))
            for row, length, (score, mean) in zip(
                words.tolist(), lengths, scores.tolist(), strict=True
            )
        ]

    def __call__(self, spans: np.ndarray) -> list[Caption]:
        """`spans` is (proposals, 2), into the frames of all videos laid end to end."""
        if not len(spans):
            return []
        parts = np.array_split(spans, math.ceil(len(spans) / self._device.max_proposals))
        return [caption for part in parts for caption in self._search(part)]
