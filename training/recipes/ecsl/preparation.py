"""Builds EC-SL's recipe from a job: annotations, features and the validation split."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from engine.annotations.reading import Annotations, read_annotated
from engine.base.errors import EventcapError
from engine.base.options import SAVED_EFFORT, Runtime
from engine.captioner import Captioner, pipeline_of
from engine.extraction.datasets import matching_id, open_set
from engine.extraction.index import read_index
from engine.kernels.ops import split_words
from engine.media.suffixes import VIDEO_SUFFIXES
from engine.model.folder import MANIFEST
from training.data.clips import EventClips, require_english
from training.data.dataset import AnnotatedVideos, by_store_id
from training.data.language import warn_unless_english
from training.data.media_files import MediaIndex, add_features, find_media
from training.data.protocols import ValidationSet
from training.data.splits import Sentences, require_disjoint, split_by_hash
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.ecsl.teaching import TeachingRecipe, teaching_defaults
from training.recipes.job import Job
from training.run.checkpoint import CHECKPOINT, Trained, read_checkpoint


def _make_features(job: Job, folder: Path, names: Iterable[str]) -> dict[str, str]:
    found = find_media(
        [MediaIndex(job.videos[0], VIDEO_SUFFIXES, "video")], names, job.skip_missing
    )
    # A run is not a model folder, so it takes the starter's backbone; fine-tuning checks that.
    model = job.start if job.start and (job.start / MANIFEST).exists() else None
    runtime = Runtime(
        "ort" if job.device == "cpu" else "auto", threads=job.threads, effort=SAVED_EFFORT
    )
    if index := read_index(folder):  # match the features that are already there
        runtime = replace(runtime, precision=index.precision, effort=index.effort)
    captioner = Captioner(model, **asdict(runtime), backbone=job.backbone)
    return add_features(pipeline_of(captioner).feature_folder(folder), found, job.skip_missing)


def _renamed(videos: Sentences, ids: dict[str, str]) -> Sentences:
    renamed: Sentences = {}
    for video in filter(ids.__contains__, videos):
        renamed.setdefault(ids[video], []).extend(videos[video])
    return renamed


def _infer_fps(
    videos: AnnotatedVideos, annotated: Annotations, start: Trained | None
) -> tuple[float, str]:
    """The frame rate of features that store none, and the reason for it."""
    rates = [
        videos.rows[found] / duration
        for video, duration in annotated.durations.items()
        if (found := matching_id(video, videos.rows))
    ]
    if start:
        return start.manifest.fps, "as the model does"
    if rates:
        return min(float(f"{np.median(rates):.3g}"), 1000), "by the annotations' durations"
    return 1.0, "for want of durations"


def _fine_tuning_steps(start: Trained, sentences: int, run: Path) -> int:
    """Scales with the number of sentences. A resumed run keeps its own."""
    if (run / CHECKPOINT).exists() and (progress := read_checkpoint(run / CHECKPOINT).progress):
        return int(progress.settings.get("steps", 1))
    # With an evidence head few weights train, so a sentence takes longer to learn.
    each = 12 if start.manifest.sizes.copy_concepts else 5
    return min(max(each * sentences, 100), 300)


def prepare(job: Job, start: Trained | None, stack: ExitStack) -> EcslRecipe[ValidationSet]:
    config, annotated = (
        job.config(TrainConfig, start),
        read_annotated(job.annotations[0], job.subset),
    )
    if annotated.written:
        require_english(annotated.sentences, job.annotations[0])
    warn_unless_english(annotated.sentences, job.annotations[0])
    apart = read_annotated(job.validation, "validation") if job.validation else annotated
    own, held = annotated.sentences, apart.sentences if job.validation else {}
    path, ids = job.feature_path, dict[str, str]()
    if job.videos:
        ids = _make_features(job, path, own | held)
        own, held = _renamed(own, ids), _renamed(held, ids)

    streams = job.streams or (start.manifest.streams if start else None)
    store = stack.enter_context(open_set(path, streams))
    own, held = (by_store_id(each, store, job.skip_missing) for each in (own, held))
    require_disjoint(own, held, job.validation)
    if job.hold_out:
        own, held = split_by_hash(own, job.hold_out)
    is_teaching = bool(annotated.written and start and start.manifest.sizes.copy_concepts)
    # Rehearsal adds synthetic videos, and each sentence of a writer's makes a video.
    count = sum(map(len, own.values())) if annotated.written else len(own)
    if count < (1 if start and config.rehearsal else 2):
        raise EventcapError("training contrasts videos with one another, so it needs at least two")
    videos = AnnotatedVideos(own, store, config.batch, job.fps)
    width, notes = len(videos.feature_mean), []
    others = AnnotatedVideos(held, store, config.batch, width=width) if held else None
    if job.fps is None and videos.backbone is None:
        videos.fps, why = _infer_fps(videos, annotated, start)
        notes.append(
            f"features have no clock: taking {videos.fps:g} a second, {why} (or give --fps)"
        )

    def examples(whole: AnnotatedVideos, source: Annotations) -> ValidationSet:
        if not source.written:
            return whole
        events = [(ids.get(name, name), each) for name, each in source.written.items()]
        return EventClips(whole, events, videos.fps, config.batch, config.max_words)

    dataset, validation = examples(videos, annotated), examples(others, apart) if others else None
    if is_teaching:
        config = replace(
            config, **{**teaching_defaults(len(dataset), config.batch), **job.settings}
        )
    elif start and "steps" not in job.settings:
        steps = _fine_tuning_steps(start, len(dataset.sentences), job.output)
        config = replace(config, steps=steps)
    if cut := sum(len(split_words(each)) > config.max_words for each in dataset.sentences):
        notes.insert(0, f"{cut} of the sentences are cut to {config.max_words} words (--max-words)")
    summary = f"training on {len(videos)} videos with {len(dataset.sentences)} sentences"
    if left_out := len(videos.sentences) - len(dataset.sentences):
        summary += f" ({left_out} more only quote text, or are too long)"
    summary += f", and validating on {len(held)}" * bool(held)
    recipe = TeachingRecipe if is_teaching else EcslRecipe[ValidationSet]
    return recipe(dataset, config, start, validation, [summary, *notes])
