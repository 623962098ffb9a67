"""Extracts region features for the images and videos that annotations name."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.base.errors import EventcapError
from engine.base.options import Runtime
from engine.base.storage import sha256
from engine.extraction.clip import Clip
from engine.extraction.extractor import Backbone, cpu_workers
from engine.extraction.index import FeatureIndex, read_index
from engine.extraction.store import FeatureFolder
from engine.graphs.backbones.tower import TowerConfig
from engine.graphs.pretrained import DETR, SIGLIP, Pretrained, download, require_weights
from engine.kinds.loading import open_device
from engine.kinds.regions.extractor import RegionExtractor
from engine.media.files.video import VideoReader
from engine.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from engine.model.manifest import BackboneSpec, RegionSpec
from engine.runners.ort import OrtRunner
from training.data.media_files import MediaIndex, add_features, find_media
from training.recipes.job import Job
from training.recipes.regions.config import RegionConfig


def _spec(usual: BackboneSpec, local: Path | None, part: str) -> BackboneSpec:
    """Local weights that differ from the hub's are identified by their hash."""
    if local is None:
        return usual
    require_weights(local, part)
    found = sha256(local / "model.safetensors")
    if found == usual.sha256:
        return usual
    return BackboneSpec(local.resolve().name, "", found, usual.size)


def _backbone(local: Path | None) -> tuple[BackboneSpec, int]:
    """Returns the backbone's spec and the width of its features."""
    spec, usual = _spec(SIGLIP, local, "backbone"), TowerConfig()
    try:
        stated = json.loads((local / "config.json").read_bytes())["vision_config"] if local else {}
        size = int(stated.get("image_size", usual.image_size))
        return replace(spec, size=size), int(stated.get("hidden_size", usual.hidden_size))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise EventcapError(f"{local}: its config.json is not a SigLIP's") from error


def detector_labels(local: Path | None = None) -> tuple[str, ...] | None:
    """The names of its classes, if its config.json has them."""
    file = (local or download(DETR, ("config.json",), "detector")) / "config.json"
    try:
        names = json.loads(file.read_bytes()).get("id2label", {})
        return tuple(str(names[str(at)]) for at in range(len(names))) or None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise EventcapError(f"{file}: its id2label does not name each class from 0") from error


def _detections(job: Job, regions: RegionSpec, earlier: RegionSpec | None) -> RegionSpec:
    """They are made as they were for the model to fine-tune, or for the features so far."""
    detector = _spec(DETR, job.detector, "detector")
    if earlier and earlier.detector and earlier.detector.sha256 == detector.sha256:
        return replace(earlier, count=regions.count)
    labels = earlier.labels if earlier else detector_labels(job.detector)
    return replace(regions, detector=detector, labels=labels)


def _middle_frame(path: Path) -> np.ndarray:
    with VideoReader(path, 1) as video:
        for _ in video:  # to measure it: the header may give no length, or that of the sound
            pass
    with VideoReader(path, 1 / video.duration) as video:
        return next(iter(video))


def _as_image(extractor: RegionExtractor, path: Path) -> Clip:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return extractor.image(path)
    return extractor.still(_middle_frame(path))


def make_features(
    job: Job, config: RegionConfig, names: Iterable[str], start: RegionSpec | None
) -> dict[str, str]:
    """Returns each name's id among the job's features."""
    indexes = [MediaIndex(each, IMAGE_SUFFIXES, "image") for each in job.images]
    indexes += [MediaIndex(each, VIDEO_SUFFIXES, "video") for each in job.videos]
    found, folder = find_media(indexes, names, job.skip_missing), job.feature_path
    (backbone, width), existing = _backbone(job.backbone), read_index(folder)
    precision = existing.precision if existing else "int8" if job.device == "cpu" else "fp32"
    fps, threads = (
        job.fps or (existing.fps if existing else 1.0),
        Runtime(threads=job.threads).thread_count,
    )
    regions = RegionSpec(config.regions)
    if config.detects:
        regions = _detections(job, regions, start or (existing.regions if existing else None))
    workers = cpu_workers(threads) if job.device == "cpu" and not config.detects else 1

    graphs = Pretrained(precision, backbone, regions.detector, job.backbone, job.detector)
    device = open_device("cpu" if precision == "int8" else job.device)
    runner = OrtRunner(graphs, device, precision, threads // workers)
    extractor = RegionExtractor(
        Backbone(lambda: runner, precision, workers),
        backbone.size,
        width + regions.classes,
        regions,
    )
    extract: Callable[[Path], Clip] = (
        partial(_as_image, extractor) if regions.detector else partial(extractor, fps=fps)
    )
    made_by = FeatureIndex(backbone, fps, precision, regions=regions)
    return add_features(FeatureFolder(folder, made_by, extract), found, job.skip_missing)
