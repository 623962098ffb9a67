"""eventcap as a contender. Nothing here imports torch, which would count towards its memory."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.floor import Decoded, backbone_gflop, count_decoded, decoding_seconds
from benchmarks.harness import Run
from benchmarks.results import DECODED, DECODING, EMBEDDED, GFLOP, STAGES
from engine import Captioner, Event
from engine.base.batching import batched
from engine.base.options import Effort, Precision, Runtime, SearchOptions
from engine.captioner import pipeline_of
from engine.devices.base import Buffer
from engine.devices.cpu import CpuDevice
from engine.extraction.clip import Clip
from engine.extraction.extractor import cpu_workers, embed
from engine.extraction.sources import Source
from engine.graphs.files import GraphFiles
from engine.kinds.loading import open_kind
from engine.kinds.registry import open_model
from engine.runners.ort import OrtRunner
from engine.search.interface import ModelRunner


def engine(model: Path, runtime: Runtime) -> ModelRunner:
    return open_kind(open_model(model), runtime).model_runner


def features_to_events(precision: Precision | None, threads: int) -> Run:
    captioner = Captioner(None, "ort", precision, threads=threads)

    def run(videos: Sequence[np.ndarray], batch: int) -> list[list[Event]]:
        return [own for group in batched(videos, batch) for own in captioner.caption_many(group)]

    return run


def captioning(sources: Sequence[Source], threads: int, effort: Effort) -> Run:
    """Captions its own `sources`, unless it is given others."""
    captioner = Captioner(None, "ort", threads=threads, effort=effort)
    return lambda given, _: captioner.caption_many(given or sources)


def backbone_graph(precision: str, threads: int) -> Run:
    model = open_model()
    runner = OrtRunner(GraphFiles(model, precision), CpuDevice(), precision, threads)

    def run(pictures: np.ndarray, batch: int) -> np.ndarray:
        groups = np.split(pictures, range(batch, len(pictures), batch))
        return np.concatenate([embed(runner, x, model.manifest.sizes.features) for x in groups])

    return run


def extractor(precision: str, threads: int) -> Run:
    """The backbone as eventcap runs it on a video: several frames side by side."""
    opened = open_kind(open_model(), Runtime("ort", "cpu", precision, threads, effort="full"))
    assert opened.read.extractor
    rows = opened.read.extractor.rows
    return lambda pictures, _: np.concatenate(list(rows(pictures)))


@dataclass
class VideoTiming:
    """What a video gave, and the seconds of CPU that it took."""

    path: Path
    clip: Clip
    events: list[Event]
    decoded: Decoded
    embedded: int  # frames
    backbone: float
    reading: float  # with the backbone's
    search: float


@contextmanager
def _backbone_calls(threads: int) -> Iterator[list[tuple[int, float]]]:
    """Records each backbone call's frames and CPU seconds, summed over `threads` threads."""
    calls, bind = [], OrtRunner.bind

    def timed_bind(
        runner: OrtRunner, graph: str, buffers: Mapping[str, Buffer]
    ) -> Callable[[], None]:
        call = bind(runner, graph, buffers)

        def run() -> None:
            started = time.thread_time()
            call()
            calls.append((buffers["pixels"].shape[0], threads * (time.thread_time() - started)))

        return run if graph == "backbone" else call

    with patch.object(OrtRunner, "bind", timed_bind):
        yield calls


def videos_to_events(threads: int, effort: Effort) -> Run:
    captioner = Captioner(None, "ort", device="cpu", threads=threads, effort=effort)

    def one(path: Path) -> VideoTiming:
        with _backbone_calls(threads // cpu_workers(threads)) as calls, count_decoded() as decoded:
            started = time.process_time()
            clip = pipeline_of(captioner).read(path)
            read = time.process_time()
        events, (frames, seconds) = captioner.caption(clip), map(sum, zip(*calls, strict=True))
        spent = seconds, read - started, time.process_time() - read
        return VideoTiming(path, clip, events, decoded, frames, *spent)

    return lambda paths, _: list(map(one, paths))


def profile(found: Sequence[VideoTiming]) -> dict[str, float]:
    """Each stage's share of the CPU, and the work that sets the floor."""
    embedded, frames, backbone, reading, search = np.sum(
        [(e.embedded, len(e.clip.features), e.backbone, e.reading, e.search) for e in found], axis=0
    ).tolist()
    stages = reading - backbone, backbone, search
    shares = {name: 100 * own / sum(stages) for name, own in zip(STAGES, stages, strict=True)}
    return shares | {
        EMBEDDED: 100 * embedded / frames,
        GFLOP: backbone_gflop() * embedded / frames,
        DECODED: sum(each.decoded.total() for each in found) / frames,
        DECODING: sum(decoding_seconds(each.path, each.decoded) for each in found) / frames,
    }


def clip_to_sentence(runtime: Runtime) -> Run:
    pipeline = open_kind(None, runtime)

    def run(path: Path, _: int) -> str:
        clip = pipeline.read(path)
        return pipeline.describe(clip, [(0, clip.duration)], SearchOptions().beam)[0].sentence

    return run


def command(*flags: str) -> Run:
    """`python -m engine.run`, timed from the start of its process to the end."""

    def run(path: Path, _: int) -> list[Event]:
        line = [sys.executable, "-m", "engine.run", str(path), "--format", "json", *flags]
        printed = subprocess.check_output(line)
        (events,) = json.loads(printed)["results"].values()
        return [
            Event(each["timestamp"][0], each["timestamp"][1], each["sentence"], each["confidence"])
            for each in events
        ]

    return run


def search_command(*flags: str) -> Run:
    """`python -m engine.locate`, from the start of its process to the end. Gives what it prints."""
    line = [sys.executable, "-m", "engine.locate", *flags]
    return lambda sentence, _: subprocess.check_output([*line, sentence], text=True)
