"""The models and inputs of the region benchmarks. torch is imported only when needed."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import Run
from engine.base.batching import batched
from engine.base.events import Event
from engine.base.options import Runtime, SearchOptions
from engine.base.prefetch import prefetch_map
from engine.extraction.clip import Clip
from engine.kernels.abi import FIRST_WORD
from engine.kinds.base import Kind
from engine.kinds.loading import open_kind
from engine.kinds.regions.rows import EXTRA, grid
from engine.kinds.registry import VSA
from engine.media.pictures.frames import Frames
from engine.model.manifest import Alignment, Manifest, RegionSpec, Sequences, Sizes, Tuning
from engine.model.vocabulary import Vocabulary

_WORDS = 10  # of every sentence: no search ends early, so every contender takes as many steps


def _manifest(kind: str) -> Manifest:
    sizes = Sizes(768, 6000, 1000, 512, max_frames=1 if kind == VSA else 30, max_words=_WORDS)
    tuning = Tuning(min_words=_WORDS, no_repeat=0)
    if kind == VSA:
        return Manifest(
            sizes, kind, tuning=tuning, regions=RegionSpec(20), alignment=Alignment(384, 0)
        )
    return Manifest(sizes, kind, tuning=tuning, regions=RegionSpec(16), sequences=Sequences())


def write_random_model(kind: str, output: Path) -> None:
    import torch

    from export.folder import new_folder
    from export.model import write_model
    from training.models.densevidcap import DenseVidCap
    from training.models.kinds import new_model
    from training.run.checkpoint import Trained

    torch.manual_seed(0)
    model = new_model(manifest := _manifest(kind))
    # At their initial scale all words and concepts are alike, and any answer would pass a check.
    model.captioner.output.weight.data *= 30
    if isinstance(model, DenseVidCap):
        model.lexical.weight.data *= 3
        model.lexical.bias.data -= 7
        model.summary.weight.data *= 30
    words = tuple(f"word{index}" for index in range(manifest.sizes.vocabulary - FIRST_WORD))
    with new_folder(output) as folder:
        write_model(
            Trained(model, manifest, Vocabulary(words, words[: manifest.sizes.concepts])), folder
        )


def random_rows(manifest: Manifest, random: np.random.Generator) -> np.ndarray:
    assert manifest.regions
    shape = manifest.sizes.max_frames, manifest.regions.count, EXTRA + manifest.sizes.features
    rows = random.standard_normal(shape, np.float32)
    rows[..., :EXTRA] = grid(25)[: shape[1]]
    return rows


def captioning(pipeline: Kind) -> Run:
    def run(inputs: Sequence[np.ndarray], batch: int) -> list[list[Event]]:
        groups: Iterable[list[Clip]] = batched(map(pipeline.read, inputs), batch)
        return [own for group in groups for own in pipeline.caption(group, SearchOptions())]

    return run


def eventcap(model: Path, runtime: Runtime) -> Run:
    return captioning(open_kind(model, runtime))


def from_pixels(model: Path, threads: int) -> Run:
    """With the defaults, a batch as `caption_many` takes it. Gives features and events."""
    pipeline = open_kind(model, Runtime("ort", "cpu", threads=threads))
    stills, fps = pipeline.layout.takes == "image", pipeline.model.manifest.fps

    def read(source: np.ndarray) -> Clip:
        return pipeline.read(source if stills else Frames(source, fps=fps))

    def run(inputs: Sequence[np.ndarray], batch: int) -> list[tuple[np.ndarray, list[Event]]]:
        found: list[tuple[np.ndarray, list[Event]]] = []
        for group in batched(inputs, batch):
            clips = list(prefetch_map(read, group, pipeline.concurrency))
            events = pipeline.caption(clips, SearchOptions())
            found += zip((each.features for each in clips), events, strict=True)
        return found

    return run
