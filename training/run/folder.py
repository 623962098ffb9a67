"""A run's folder: its lock, and the check that its checkpoint belongs to this run."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from engine.base.errors import EventcapError
from engine.base.storage import require_writable
from training.run.checkpoint import (
    CHECKPOINT,
    Checkpoint,
    TrainerState,
    read_checkpoint,
    weight_bytes,
)
from training.run.config import Settings
from training.run.migrations import upgrade_settings
from training.run.recipe import Recipe

_log = logging.getLogger("eventcap")
BEST = "best.safetensors"
TENSORBOARD = "tensorboard"
SOURCE_MEAN = "source_mean"


def snapshot_path(run: Path, step: int) -> Path:
    return run / f"step-{step}.safetensors"


def _settings(config: Settings) -> dict[str, str]:
    """The hyperparameters that the weights depend on, as strings."""
    return {
        name: str(each if isinstance(each, str) else float(each)).removesuffix(".0")
        for name, each in asdict(config).items()
        if name != "report_every"
    }


def initial_state(recipe: Recipe, processes: int) -> TrainerState:
    sets, start = (recipe.dataset, recipe.validation), recipe.start
    sentences = json.dumps([list(each.sentences) for each in sets if each])
    data = hashlib.sha256(sentences.encode()).hexdigest()[:16]
    weights = hashlib.sha256(weight_bytes(start.model, {})).hexdigest()[:16] if start else None
    return TrainerState(_settings(recipe.config), data, weights, processes)


def _mismatch(saved: Checkpoint, wanted: TrainerState, recipe: Recipe) -> str | None:
    source, defaults = recipe.dataset, type(recipe.config)()
    if saved.progress is None:
        return "that cannot be resumed"
    if (kind := saved.trained.manifest.kind) != recipe.kind:
        return f"of a {kind} model"
    stored = upgrade_settings(saved.progress, _settings(defaults))
    for name, value in wanted.settings.items():
        if stored[name] != value:
            return f"of a run with {name} {stored[name]}, not {value}"
    if saved.progress.start != wanted.start:
        return "of a run that started from another model"
    if saved.progress.data != wanted.data:
        return "of a run on other sentences"
    mean, own = saved.state.get(SOURCE_MEAN), torch.from_numpy(source.feature_mean).float()
    if mean is None or mean.shape != own.shape or (mean - own).norm() > 1e-4 * own.norm():
        return "of a run on other features"
    if (fps := saved.trained.manifest.fps) != source.fps:
        return f"of a run on {fps:g} rows a second, not {source.fps:g}"
    return recipe.mismatch(saved.trained)


def load_resumable(run: Path, wanted: TrainerState, recipe: Recipe) -> Checkpoint | None:
    """The checkpoint to resume from, if any. Another run's is refused, never overwritten."""
    if not (run / CHECKPOINT).exists():
        return None
    saved = read_checkpoint(run / CHECKPOINT)
    if mismatch := _mismatch(saved, wanted, recipe):
        raise EventcapError(
            f"{run}: already holds a checkpoint {mismatch}; choose another --output"
        )
    assert saved.progress
    if saved.progress.processes != wanted.processes:
        _log.warning(
            "this run had %d processes and now has %d, so its steps see another number of videos",
            saved.progress.processes,
            wanted.processes,
        )
    return replace(saved, progress=replace(saved.progress, processes=wanted.processes))


@contextmanager
def lock_run(run: Path) -> Iterator[None]:
    """Keeps other runs out of the folder. The system lifts the lock if this process is killed."""
    require_writable(run / CHECKPOINT)
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise EventcapError(f"{run}: another process is training there now") from error
    with lock:
        for leftover in run.glob(".*.partial.safetensors"):
            leftover.unlink()
        yield
