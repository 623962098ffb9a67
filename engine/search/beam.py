"""Beam search over many proposals at once, for every kind of model.

A step is attend (if the model does), the step graph and advance, or else one kernel that does all.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from engine.base.batching import OomBackoff
from engine.base.errors import EventcapError, OutOfMemory
from engine.devices.base import Buffer, Fetch
from engine.kernels import abi
from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.runners.base import HasDecoder, Runner
from engine.search.interface import Caption

# What each proposal starts from, by its buffer's name, a row for each. All else starts as zeros.
# `spans` is (proposals, 2), into the frames of all videos laid end to end.
InitialState = Mapping[str, np.ndarray]
# Called with the tokens, (proposals, max_words) on the device, to enqueue work before the sync.
OnSentences = Callable[[Buffer], None]


class BeamSearch:
    """Owns fixed buffers for the device's largest batch. A smaller batch uses their first rows.

    State that never sees a word, such as EC-SL's attention and first LSTM, has a row per proposal,
    not per beam. `frames` is what to attend to; without it a proposal's `context` never changes.
    """

    def __init__(
        self,
        runner: Runner,
        manifest: Manifest,
        step: Step,
        beams: int,
        frames: dict[str, Buffer] | None = None,
    ) -> None:
        self._runner, self._manifest, self._frames, self.beams = runner, manifest, frames, beams
        self._device, self._step = runner.device, step
        self._recurrent = (*step.per_proposal, *step.per_beam)
        self._rows = OomBackoff(self._device.max_proposals, "proposals", self._device.bucket(1))
        self._release()

    def _release(self) -> None:
        self._steps: dict[int, Callable[[], None]] = {}
        self._step_buffers: dict[str, Buffer] = {}
        self._state: dict[str, Buffer] = {}

    def _allocate(self) -> None:
        runner, device, step, beams = self._runner, self._device, self._step, self.beams
        sizes, rows, frames = self._manifest.sizes, self._rows.batch_size, self._frames

        def allocate(names: str, dtype: type[np.generic], *shape: int) -> dict[str, Buffer]:
            return {name: device.empty((rows, *shape), dtype) for name in names.split()}

        def both(state: tuple[str, ...]) -> str:
            return " ".join(f"{name} next_{name}" for name in state)

        self._step_buffers = (
            allocate("context", runner.dtype, step.gates * sizes.width)
            | allocate(both(step.per_proposal) + " query" * bool(frames), runner.dtype, sizes.width)
            | allocate(both(step.per_beam), runner.dtype, beams, sizes.width)
            | allocate("logits", runner.dtype, beams, sizes.vocabulary)
            | allocate("tokens", np.int32, beams)
        )
        self._spans = device.empty((rows, 2), np.int32)
        self._state = (
            allocate("steps done", np.int32)
            | allocate("scores", np.float32, beams)
            | allocate("history", np.int32, beams, sizes.max_words)
            | allocate("best_words", np.int32, sizes.max_words)
            | allocate("best_scores", np.float32, 2)
        )

    def _make_step(self, rows: int) -> Callable[[], None]:
        graph, sizes, tuning = self._step_buffers, self._manifest.sizes, self._manifest.tuning
        shared = {"dtype": abi.DTYPES[np.dtype(self._runner.dtype).name], "proposals": rows}
        attended = {"context": graph["context"]}
        if self._frames:
            attended |= {name: self._frames[name] for name in ("keys", "values", "weight")}
            attended |= {"query": graph["query"], "spans": self._spans}
        attend_args = abi.AttendArgs(
            **shared, **{name: each.address for name, each in attended.items()}, width=sizes.width
        )
        carries = tuple(
            abi.Carry(
                graph[f"next_{name}"].address,
                graph[name].address,
                sizes.width,
                name in self._step.per_beam,
            )
            for name in self._recurrent
        )
        advance_args = abi.AdvanceArgs(
            **shared,
            **{name: each.address for name, each in self._state.items()},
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
        runner = self._runner
        if self._step.fused and isinstance(runner, HasDecoder) and (decoder := runner.decoder()):
            return decoder.step(attend_args, advance_args)
        calls = [
            *([self._device.attend(attend_args)] if self._frames else []),
            self._runner.bind("step", {name: each.rows(0, rows) for name, each in graph.items()}),
            self._device.advance(advance_args),
        ]

        def step() -> None:
            for call in calls:
                call()

        return step

    def _reset(self, start: InitialState, count: int, rows: int) -> None:
        """Rows past `count` fill a bucket: they attend to nothing and are done from the start."""
        device, state = self._device, self._state
        for name in (*self._recurrent, *(["query"] if self._frames else [])):
            device.zero(self._step_buffers[name].rows(0, rows))
        device.zero(state["steps"].rows(0, rows))
        for name, values in start.items():
            padded = np.pad(values, ((0, rows - count), (0, 0))) if rows > count else values
            if name in self._step.per_beam:
                padded = padded[:, None].repeat(self.beams, 1)
            device.write(self._spans if name == "spans" else self._step_buffers[name], padded)
        device.write(state["done"], np.arange(rows) >= count)
        device.write(self._step_buffers["tokens"], np.full((rows, self.beams), abi.START))
        device.write(state["scores"], np.tile([0.0] + [-np.inf] * (self.beams - 1), (rows, 1)))
        device.write(state["best_scores"], np.full((rows, 2), -np.inf))

    def _enqueue(self, start: InitialState, count: int, on_sentences: OnSentences | None) -> Fetch:
        """Puts all the work on the device, and waits for none of it."""
        if not self._state:
            self._allocate()
        device, state, best = self._device, self._state, {}
        for name in ("best_words", "best_scores"):
            best[name] = device.empty((count, state[name].shape[1]), state[name].dtype.type)
        for part in np.array_split(np.arange(count), math.ceil(count / self._rows.batch_size)):
            own, rows = {name: each[part] for name, each in start.items()}, device.bucket(len(part))
            if rows not in self._steps:
                self._reset(own, len(part), rows)  # a runner may try the step out
                self._steps[rows] = self._runner.replayable(self._make_step(rows))
            self._reset(own, len(part), rows)
            device.repeat(
                self._steps[rows], self._manifest.sizes.max_words, state["done"].rows(0, rows)
            )
            for name, whole in best.items():
                target = whole.rows(int(part[0]), int(part[-1]) + 1)
                device.copy(target, state[name].rows(0, len(part)))
        if on_sentences:
            on_sentences(best["best_words"])
        return device.fetch(*best.values())

    def __call__(
        self, start: InitialState, on_sentences: OnSentences | None = None
    ) -> list[Caption]:
        if not (count := len(next(iter(start.values())))):
            return []
        while True:
            try:
                words, scores = self._enqueue(start, count, on_sentences)()
                break
            except OutOfMemory as error:
                self._release()
                self._rows.halve(self._rows.batch_size, error)
        if not np.isfinite(scores).all():
            raise EventcapError("the captioner's scores are not finite; its weights may be damaged")
        lengths = (words != abi.PAD).sum(1).tolist()
        return [
            Caption(tuple(row[:length]), score, math.exp(mean))
            for row, length, (score, mean) in zip(
                words.tolist(), lengths, scores.tolist(), strict=True
            )
        ]
