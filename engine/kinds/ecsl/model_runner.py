"""Runs EC-SL's exported graphs, on any runner and its device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TypeVar

import numpy as np

from engine.base.constants import EC
from engine.devices.base import Buffer, Fetch
from engine.kernels.abi import UNKNOWN
from engine.model.layout import Step
from engine.model.manifest import Manifest
from engine.model.vocabulary import Words, pad_words
from engine.runners.base import HasEncoder, Runner, run_once, upload
from engine.search.beam import BeamSearch, OnSentences
from engine.search.interface import Caption, Localization, Proposal

STEP = Step(per_beam=("h2", "c2"), per_proposal=("h1", "c1"))
_GROUP_ALIGNMENT = 64  # rows; TensorRT wants addresses at multiples of 256 bytes

_Sliceable = TypeVar("_Sliceable", range, list[Words])


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def padded_length(frames: int) -> int:
    return _round_up(frames, EC.PAD_TO)


@dataclass(frozen=True)
class _Group:
    videos: list[int]
    frames: int  # padded
    start: int  # its first row in the frame buffers
    lengths: Buffer

    def of(self, buffer: Buffer) -> Buffer:
        rows = buffer.rows(self.start, self.start + len(self.videos) * self.frames)
        return rows.reshape(len(self.videos), self.frames, buffer.shape[1])

    def split(self) -> list["_Group"]:
        return [
            _Group(
                [video], self.frames, self.start + at * self.frames, self.lengths.rows(at, at + 1)
            )
            for at, video in enumerate(self.videos)
        ]


_Started = tuple[_Group, list[list[Words]], Fetch]  # a run of the localizer, and its sentences


def _in_chunks(each_videos: list[_Sliceable]) -> Iterator[list[_Sliceable]]:
    """As many of each video's sentences at a time as one run of the localizer takes."""
    for at in range(0, max(map(len, each_videos)), EC.MAX_SENTENCES):
        yield [own[at : at + EC.MAX_SENTENCES] for own in each_videos]


class GraphModelRunner:
    def __init__(self, runner: Runner, manifest: Manifest) -> None:
        self.manifest, self.description = manifest, runner.description
        self._runner, self._device = runner, runner.device
        self._frames: dict[str, Buffer] = {}
        self._search: BeamSearch | None = None
        self._groups: list[_Group] = []
        self._lengths: list[int] = []
        self._starts: dict[int, int] = {}
        self.on_gpu = self._device.name != "cpu"
        # For each video, W^s and W^v of the sentences localized so far.
        self._curves: list[dict[Words, tuple[np.ndarray, np.ndarray]]] = []

    def _reserve(self, rows: int) -> None:
        """Steps are bound to these buffers' addresses, so they grow seldom and in large strides."""
        if self._frames and rows <= self._frames["keys"].shape[0]:
            return
        sizes, dtype, rows = self.manifest.sizes, self._runner.dtype, 1 << (rows - 1).bit_length()
        self._search, self._frames = None, {}  # if memory runs out, the next call starts afresh
        frames = {"weight": self._device.empty((sizes.width,), dtype)}
        for name in ("features", "unit"):
            frames[name] = self._device.empty((rows, sizes.features), np.float32)
        for name in ("values", "keys", "concept_frames"):
            frames[name] = self._device.empty((rows, sizes.width), dtype)
        self._frames = frames

    def _lay_out(self) -> int:
        """Groups the videos, and returns the rows that they take."""
        by_length: dict[int, list[int]] = {}
        for video, length in enumerate(self._lengths):
            by_length.setdefault(padded_length(length), []).append(video)
        self._groups, self._starts, row = [], {}, 0
        for frames, videos in by_length.items():
            lengths = upload(
                self._device, np.array([self._lengths[video] for video in videos], np.int32)
            )
            row = _round_up(row, _GROUP_ALIGNMENT)
            self._groups.append(_Group(videos, frames, row, lengths))
            for video in videos:
                self._starts[video], row = row, row + frames
        return row

    def _rows_of(self, video: int, name: str) -> Buffer:
        start = self._starts[video]
        return self._frames[name].rows(start, start + self._lengths[video])

    def encode(self, videos: Sequence[np.ndarray]) -> None:
        self._lengths = [len(each) for each in videos]
        self._curves = [{} for _ in videos]
        rows = self._lay_out()
        self._reserve(rows)
        self._device.zero(self._frames["features"].rows(0, rows))
        for video, features in enumerate(videos):
            self._device.write(self._rows_of(video, "features"), features)
        for group in self._groups:
            buffers = {
                name: group.of(each) for name, each in self._frames.items() if name != "weight"
            }
            run_once(
                self._runner,
                "isab",
                buffers | {"lengths": group.lengths, "weight": self._frames["weight"]},
            )
        if self.on_gpu:  # an asynchronous copy, which the next sync completes
            self._unit = cache(self._device.fetch(self._frames["unit"].rows(0, rows)))

    def unit_features(self, video: int) -> np.ndarray:
        if not self.on_gpu:
            return self._device.read(self._rows_of(video, "unit"))
        return self._unit()[0][self._starts[video] :][: self._lengths[video]]

    def caption(
        self, proposals: Sequence[Proposal], beams: int, on_sentences: OnSentences | None = None
    ) -> list[Caption]:
        if self._search is None or self._search.beams != beams:
            self._search = BeamSearch(self._runner, self.manifest, STEP, int(beams), self._frames)
        starts = np.array([self._starts[each.video] for each in proposals], np.int32)
        spans = np.array([each.span for each in proposals], np.int32).reshape(-1, 2)
        with self._device.active():
            return self._search({"spans": spans + starts[:, None]}, on_sentences)

    def _start_localizer(self, group: _Group, tokens: Buffer) -> Fetch:
        """For the word weights and the frame weights."""
        weights = {
            "word_weights": self._device.empty(tokens.shape, np.float32),
            "frame_weights": self._device.empty((*tokens.shape[:2], group.frames), np.float32),
        }
        inputs = {"concept_frames": group.of(self._frames["concept_frames"]), "tokens": tokens}
        run_once(self._runner, "localizer", inputs | weights | {"lengths": group.lengths})
        return self._device.fetch(*weights.values())

    def _start_from_device(self, group: _Group, words: Buffer, rows: list[range]) -> Fetch:
        """Localizes, for each of the group's videos, its `rows` of `words`."""
        count, length = _round_up(max(map(len, rows)), EC.PAD_TO), words.shape[1]
        tokens = upload(self._device, np.full((len(rows), count, length), UNKNOWN, np.int32))
        for at, own in enumerate(rows):
            if own:
                self._device.copy(tokens.rows(at, at + 1), words.rows(own.start, own.stop))
        return self._start_localizer(group, tokens)

    def caption_and_localize(self, proposals: Sequence[Proposal], beams: int) -> list[Caption]:
        """On a GPU the localizer reads the sentences where they are, so one wait serves both."""
        if not self.on_gpu or not proposals:
            return self.caption(proposals, beams)
        rows, started = [range(0)] * len(self._lengths), list[tuple[_Group, list[range], Fetch]]()
        for video, run in groupby(range(len(proposals)), lambda at: proposals[at].video):
            places = list(run)
            rows[video] = range(places[0], places[-1] + 1)

        def localize(words: Buffer) -> None:
            started.clear()  # the search starts again if memory runs out
            for group in self._groups:
                for part in _in_chunks([rows[video] for video in group.videos]):
                    started.append((group, part, self._start_from_device(group, words, part)))

        captions = self.caption(proposals, beams, localize)
        self._collect(
            [
                (group, [[captions[at].words for at in own] for own in part], fetch)
                for group, part, fetch in started
            ]
        )
        return captions

    def _collect(self, started: Sequence[_Started]) -> None:
        for group, sentences, fetch in reversed(started):  # so that one wait serves them all
            found, by_frame = fetch()
            by_word = np.zeros((*found.shape[:2], self.manifest.sizes.max_words), np.float32)
            by_word[..., : found.shape[2]] = found
            for row, (video, own) in enumerate(zip(group.videos, sentences, strict=True)):
                weights = zip(by_word[row], by_frame[row, :, : self._lengths[video]], strict=True)
                self._curves[video].update(zip(own, weights, strict=False))  # without the padding

    def _start_from_host(self, group: _Group, sentences: list[list[Words]]) -> _Started:
        """Localizes up to EC.MAX_SENTENCES for each of the group's videos."""
        length = self.manifest.sizes.max_words
        if not self.on_gpu:
            length = min(max(1, *(len(words) for own in sentences for words in own)), length)
        # Even: runtimes round a product of one row differently, and it means fewer shapes.
        count = _round_up(max(map(len, sentences)), 2)
        tokens = np.stack(
            [pad_words(own + [(UNKNOWN,)] * (count - len(own)), length) for own in sentences]
        )
        return group, sentences, self._start_localizer(group, upload(self._device, tokens))

    def localize(self, sentences: Sequence[Sequence[Words]]) -> list[Localization]:
        started, runner = [], self._runner
        # For a CPU's runtime, a run for each video is cheaper than padding their sentences alike.
        together = self.on_gpu or (isinstance(runner, HasEncoder) and runner.encoder())
        for group in self._groups:
            for part in [group] if together else group.split():
                new = [
                    [words for words in sentences[video] if words not in self._curves[video]]
                    for video in part.videos
                ]
                started += [self._start_from_host(part, each) for each in _in_chunks(new)]
        self._collect(started)
        return [
            Localization(
                np.array([known[words][0] for words in own], np.float32).reshape(
                    len(own), self.manifest.sizes.max_words
                ),
                np.array([known[words][1] for words in own], np.float32).reshape(len(own), frames),
            )
            for own, known, frames in zip(sentences, self._curves, self._lengths, strict=True)
        ]
