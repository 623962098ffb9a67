"""The arguments of one `training.train` run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from engine.base.errors import EventcapError
from engine.base.options import MAX_THREADS, check_count
from engine.base.storage import require_writable
from training.run.config import Settings

if TYPE_CHECKING:  # --help needs no torch
    from training.run.checkpoint import Trained

C = TypeVar("C", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Job:
    """Each field is a flag. `settings` holds only the hyperparameters that the user set."""

    kind: str
    annotations: Sequence[Path]
    output: Path
    settings: Mapping[str, Any]
    export: Path | None = None
    features: Path | None = None
    videos: Sequence[Path] = ()
    images: Sequence[Path] = ()
    backbone: Path | None = None
    detector: Path | None = None
    word_vectors: Path | None = None
    start: Path | None = None
    validation: Path | None = None
    hold_out: float | None = None
    subset: str = "training"
    streams: str | None = None
    fps: float | None = None
    skip_missing: bool = False
    device: str = "cpu"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.hold_out is not None and not 0 <= self.hold_out < 1:
            raise EventcapError("--hold-out is a share between 0 and 1")
        if self.hold_out and self.validation:
            raise EventcapError("give --hold-out or --validation, not both")
        if self.fps is not None and not 1e-9 <= self.fps <= 1000:
            raise EventcapError("--fps must be above 0 and at most 1000")
        if self.export:
            # Both may be written to before the export, which wants an empty folder.
            target = self.export.resolve()
            if any(
                each.resolve().is_relative_to(target) for each in (self.output, self.feature_path)
            ):
                raise EventcapError("--export needs a folder of its own, apart from the run's")
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise EventcapError(
                    f"{self.export}: already exists; remove it or choose another --export"
                )
            require_writable(target)
        if self.threads is not None:
            check_count("threads", self.threads, 1, MAX_THREADS)

    @property
    def feature_path(self) -> Path:
        return self.features or self.output / "features"

    def config(self, kind: type[C], start: Trained | None) -> C:
        return kind(**{**(kind.for_fine_tuning(start.manifest) if start else {}), **self.settings})
