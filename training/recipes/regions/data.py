"""The training and held-out splits of the region models."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.annotations.reading import read_annotated
from engine.base.console import progress_bar
from engine.base.errors import BadInput, EventcapError
from engine.extraction.datasets import CacheSet, matching_id
from engine.extraction.files import SUFFIXES, read_array
from engine.extraction.index import read_index
from engine.extraction.store import is_cache
from engine.kinds.densevidcap.windows import evenly
from engine.kinds.regions.rows import EXTRA, FEATURES, checked_rows
from engine.model.manifest import BackboneSpec, RegionSpec
from training.data.language import warn_unless_english
from training.data.splits import Sentences, require_disjoint, split_by_hash
from training.recipes.job import Job
from training.recipes.regions.config import RegionConfig
from training.recipes.regions.features import make_features

_log = logging.getLogger("eventcap")

_HOLD_OUT = 0.1
_CACHE_BYTES = 2 << 30  # bytes of features to keep; the rest are read each time


@dataclass(frozen=True)
class Example:
    name: str  # in the annotations
    file: Path
    sentences: list[str]


class RegionDataset:
    """Validates all features up front, and caches them in memory up to a limit."""

    def __init__(
        self,
        job: Job,
        config: RegionConfig,
        train_split: list[Example],
        held: dict[Path, list[Example]],
    ) -> None:
        self.train_split, self.held, self._config = train_split, held, config
        folder = job.feature_path
        self.sentences: Sequence[str] = [
            sentence for each in train_split for sentence in each.sentences
        ]
        self._cache: dict[Path, np.ndarray] = {}
        self._bytes = 0
        index = CacheSet(folder).made_by if is_cache(folder) else read_index(folder)
        first = train_split[0].file
        if index and (not index.regions or bool(index.regions.detector) != config.detects):
            raise EventcapError(f"{folder}: holds features for another kind of model")
        if index and job.fps not in (None, index.fps):
            raise EventcapError(f"{folder}: these features were made at {index.fps:g} a second")
        _, count, width = checked_rows(read_array(first), first, None, None).shape
        if count != config.regions and job.settings.keys() & {"grid", "detections"}:
            raise EventcapError(
                f"{folder}: these features have {count} regions, not {config.regions}"
            )
        self.width = width - EXTRA
        self.backbone: BackboneSpec | None = index.backbone if index else None
        self.precision = "int8" if index and index.precision == "int8" else "fp32"
        self.fps = index.fps if index else job.fps or 1.0
        try:
            self.regions = (index and index.regions) or RegionSpec(count)
        except ValueError as error:
            raise BadInput(f"{first}: {error}") from error

        total = np.zeros((self.regions.count, self.width))
        for each in progress_bar(train_split, "checking features", "file"):
            total += self.rows(each)[..., FEATURES].mean(0, dtype=np.float64)
        for each in (each for own in held.values() for each in own):
            self.rows(each)
        self.feature_mean: np.ndarray = (total / len(train_split)).astype(np.float32)

    @property
    def note(self) -> str:
        return f"training on {len(self.train_split)} examples with {len(self.sentences)} sentences"

    def rows(self, example: Example) -> np.ndarray:
        """(frames, regions, row). A long video's frames are sampled evenly."""
        if (file := example.file) in self._cache:
            return self._cache[file]
        rows = checked_rows(read_array(file), file, self.regions.count, self.width)
        if self._config.detects and len(rows) > 1:
            raise BadInput(f"{file}: features of {len(rows)} frames, and this model takes images")
        rows = rows[evenly(len(rows), self._config.frames)]
        self._bytes += rows.nbytes
        if self._bytes <= _CACHE_BYTES:
            self._cache[file] = rows
        return rows

    def features(self, example: Example) -> np.ndarray:
        return self.rows(example)[..., FEATURES]


def _split(file: Path, job: Job) -> tuple[Sentences, Sentences]:
    """Splits by the file's own subsets, or else by a hash of the names."""
    annotated = read_annotated(file, job.subset)
    warn_unless_english(annotated.sentences, file)
    hold_out = _HOLD_OUT if job.hold_out is None else job.hold_out
    if {"training", "validation"} <= annotated.subsets:
        return annotated.sentences, read_annotated(file, "validation").sentences
    return split_by_hash(annotated.sentences, hold_out) if hold_out else (annotated.sentences, {})


def _files(folder: Path, names: Iterable[str], skip_missing: bool) -> dict[str, Path]:
    if not folder.is_dir():
        raise EventcapError(f"{folder}: no such folder of features")
    there = {
        each.stem: each for each in sorted(folder.iterdir()) if each.suffix.lower() in SUFFIXES
    }
    cache = CacheSet(folder) if is_cache(folder) else None
    known = set(cache.ids if cache else there)
    ids = {name: matching_id(name, known) for name in names}
    if missing := [name for name, found in ids.items() if found is None]:
        problem = f"{folder}: no features for {missing[0]!r}" + f" and {len(missing) - 1} more" * (
            len(missing) > 1
        )
        if not skip_missing:
            raise EventcapError(f"{problem}; --skip-missing trains without them")
        _log.warning("%s; leaving them out", problem)
    file = cache.file if cache else there.__getitem__
    return {name: file(found) for name, found in ids.items() if found is not None}


def _examples(parts: Sequence[Sentences], files: dict[str, Path]) -> list[Example]:
    """Two names for one file make one example."""
    found: dict[Path, Example] = {}
    for name, sentences in (each for part in parts for each in part.items() if each[0] in files):
        found.setdefault(files[name], Example(name, files[name], [])).sentences.extend(sentences)
    return list(found.values())


def load_dataset(job: Job, config: RegionConfig, start: RegionSpec | None = None) -> RegionDataset:
    """`start` is the regions of the model to fine-tune."""
    if (job.backbone or job.detector) and not (job.images or job.videos):
        flag = "--backbone" if job.backbone else "--detector"
        raise EventcapError(f"{flag} is for making features, and there are no pictures here")
    parts = {file: _split(file, job) for file in job.annotations}
    names = [name for both in parts.values() for part in both for name in part]
    folder = job.feature_path
    if job.images or job.videos:
        made = make_features(job, config, names, start)
        files = {name: folder / f"{own}.npy" for name, own in made.items()}
    else:
        files = _files(folder, names, job.skip_missing)
    train_split = _examples([own for own, _ in parts.values()], files)
    held = {file: own for file, (_, part) in parts.items() if (own := _examples([part], files))}
    for file, own in held.items():
        require_disjoint(
            [each.file.stem for each in train_split], [each.file.stem for each in own], file
        )
    if len(train_split) < 2:
        raise EventcapError("training contrasts its examples with one another, so it needs two")
    return RegionDataset(job, config, train_split, held)
