"""Every figure of the starter model's card."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np

from engine.annotations.reading import read_json
from engine.base.errors import EventcapError
from engine.extraction.files import write_features
from engine.kinds.ecsl.kind import EcslKind
from training.recipes.starter import reliability, report
from training.recipes.starter.eval_clips import TRANSITIONS, EvalClips, Settings
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.sources import cards
from training.recipes.starter.title_cards import pattern_pictures

_PHOTOGRAPHS = 150


def score_lines(pipeline: EcslKind, footage: EvalClips, cache: FeatureCache) -> Iterator[str]:
    """Also leaves the stitched videos' features in the work folder, for other measurements."""
    settings = Settings(pipeline.precision, pipeline.effort == "full")
    references = footage.references
    yield f"in {settings}"
    events = report.described(pipeline, footage.clips(settings))
    yield from report.caption_lines("clips", events, footage.captions)
    yield from reliability.reliability_lines(events, footage.captions)
    yield from reliability.card_lines(pipeline, cards(footage.data, cache, seed=1, titles=30))
    patterns = cache.pictures("pictures/patterns", pattern_pictures)
    yield from reliability.blank_lines(pipeline, "test patterns", patterns)

    videos = footage.stitched(settings)
    for name, features in videos.items():
        write_features(cache.work / f"stitched-{footage.split}" / f"{name}.npy", features)
    yield from report.event_lines(pipeline, "stitched videos, with hard cuts", videos, references)
    yield from report.locate_lines(pipeline, videos, references)
    for kind in TRANSITIONS:
        uncut = footage.uncut(kind, settings)
        yield from report.event_lines(pipeline, f"of them with {kind} for cuts", uncut, references)


def _photograph(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file, av.open(file, mode="r") as picture:
            return next(picture.decode(video=0)).to_ndarray(format="rgb24")
    except av.FFmpegError as error:
        raise EventcapError(f"{path}: not a picture") from error


def photograph_lines(pipeline: EcslKind, coco: Path, cache: FeatureCache) -> Iterator[str]:
    """Another kind of footage, with other people's sentences. Nothing was tuned on it."""
    try:
        listed = islice(read_json(coco / "images.json").items(), _PHOTOGRAPHS)
        captions = {name: entry["captions"] for name, entry in listed}
    except (AttributeError, KeyError, TypeError) as error:
        raise EventcapError(f"{coco / 'images.json'}: each image needs captions") from error
    rows = cache.pictures(
        f"pictures/coco-{pipeline.precision}",
        lambda: (_photograph(coco / "images" / name) for name in captions),
        pipeline.precision,
    )
    stills = {name: np.tile(row, (4, 1)) for name, row in zip(captions, rows, strict=True)}
    events = report.described(pipeline, stills)
    yield from report.caption_lines("COCO photographs", events, captions)
    yield from reliability.reliability_lines(events, captions)
