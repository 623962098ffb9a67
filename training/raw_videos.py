"""Features of the videos that annotations name, made once and kept."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from engine.errors import BadInput, EventcapError
from engine.feature_files import read_index
from engine.feature_folder import FeatureFolder
from engine.feature_stores import matching_id
from engine.library.inputs import VIDEO_SUFFIXES
from engine.model.folder import MANIFEST
from engine.options import Runtime
from engine.pipeline import Pipeline
from engine.progress import progress_bar
from training.arguments import Job

_log = logging.getLogger("eventcap")


class _Videos:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise EventcapError(f"{folder}: no such folder of videos")
        self._folder = folder
        self._named: dict[str, set[Path]] = defaultdict(set)
        for path in folder.rglob("[!.]*"):
            if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
                inside = path.relative_to(folder)
                for name in (inside, inside.with_suffix(""), Path(path.name), Path(path.stem)):
                    self._named[name.as_posix()].add(path)

    def find(self, video: str) -> Path:
        """By its path in the folder or by its name, with or without the suffix."""
        given = PurePosixPath(video.replace("\\", "/"))
        name = matching_id(given.as_posix(), self._named)
        if name is not None and (self._folder / name) in self._named[name]:
            return self._folder / name
        # A namesake in another subfolder is another video.
        found = sorted(
            each
            for each in self._named.get(name or "", ())
            if not given.parent.name
            or each.parent == self._folder
            or each.parent.name == given.parent.name
        )
        if not found:
            raise BadInput(f"{self._folder}: no video is named {video!r}")
        first, *others = found
        if others:
            raise EventcapError(f"{video!r} could be {first} or {others[0]}; give its path in full")
        return first

    def id_of(self, path: Path) -> str:
        """Its path in the folder, with the suffix only if that tells it from another video."""
        inside = path.relative_to(self._folder)
        twins = sum(each.parent == path.parent for each in self._named[path.stem]) > 1
        return (inside if twins else inside.with_suffix("")).as_posix()


def make_features(job: Job, folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Returns each video's id in `folder`. With `skip_missing`, a bad video is left out."""
    assert job.videos
    videos, paths, ids = _Videos(job.videos), {}, {}

    def pass_over(error: BadInput) -> None:
        if not job.skip_missing:
            raise EventcapError(f"{error}; --skip-missing trains without it") from error
        _log.warning("%s; leaving it out", error)

    for name in names:  # all are looked for before any long work
        try:
            paths[name] = videos.find(name)
        except BadInput as error:
            pass_over(error)
    # A run is not a model folder, so it takes the starter's backbone; fine-tuning checks that.
    model = job.start if job.start and (job.start / MANIFEST).exists() else None
    runtime = Runtime("ort" if job.device == "cpu" else "auto", threads=job.threads)
    if index := read_index(folder):  # carry on as the folder was begun
        runtime = replace(runtime, precision=index.precision, every_frame=index.every_frame)
    features = FeatureFolder(folder, Pipeline(model, runtime, job.backbone))
    # Under torchrun each process starts at a place of its own, and then finds the rest done.
    work = list(paths.items())
    first = len(work) * int(os.environ.get("RANK", 0)) // int(os.environ.get("WORLD_SIZE", 1))
    for name, path in progress_bar(work[first:] + work[:first], "making features", "video"):
        try:
            ids[name] = features.add(path, videos.id_of(path)).stem
        except BadInput as error:
            pass_over(error)
    return ids
