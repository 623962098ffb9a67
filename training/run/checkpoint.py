"""Checkpoints: one safetensors file, with the manifest and vocabulary in its header. No pickle."""

import logging
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from engine.base import records
from engine.base.errors import EventcapError, first_line
from engine.base.storage import atomic
from engine.kinds.registry import kind_of, open_model
from engine.model.folder import CHECKPOINT, MANIFEST, WEIGHTS, ModelFolder
from engine.model.manifest import Manifest
from engine.model.vocabulary import Vocabulary
from training.models.kinds import new_model

_log = logging.getLogger("eventcap")

FORMAT = 5
_STATE = "state/"  # before the names of tensors that are not weights


M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Trained(Generic[M]):
    model: M
    manifest: Manifest
    vocabulary: Vocabulary


@dataclass(frozen=True)
class TrainerState:
    """Identifies a checkpoint's run, and records its progress."""

    settings: dict[str, str]
    data: str  # a digest of the sentences
    start: str | None  # a digest of the weights that it fine-tunes
    processes: int
    step: int = 0
    best_step: int | None = None
    best_loss: float | None = None


@dataclass(frozen=True)
class Checkpoint:
    trained: Trained
    progress: TrainerState | None
    state: dict[str, Tensor]  # optimizer, loss scaler and RNG state


@dataclass(frozen=True)
class _Header:
    manifest: Manifest
    vocabulary: Vocabulary
    progress: TrainerState | None = None


def weight_bytes(model: nn.Module, metadata: dict[str, str]) -> bytes:
    return save({name: each.cpu() for name, each in model.state_dict().items()}, metadata)


def write_checkpoint(saved: Checkpoint, path: Path) -> None:
    model, header = (
        saved.trained.model,
        _Header(saved.trained.manifest, saved.trained.vocabulary, saved.progress),
    )
    tensors = model.state_dict() | {_STATE + name: each for name, each in saved.state.items()}
    with atomic(path) as scratch, scratch.open("wb") as file:
        metadata = {"eventcap": records.dumps(header, FORMAT)}
        file.write(save({name: each.cpu() for name, each in tensors.items()}, metadata))
        file.flush()
        os.fsync(file.fileno())  # it replaces the only other copy, so it must outlast a power cut


def _restore(weights: dict[str, Tensor], manifest: Manifest, vocabulary: Vocabulary) -> Trained:
    with torch.random.fork_rng(devices=[]):  # leaves the caller's RNG state alone
        model = new_model(manifest)
    model.load_state_dict(weights)
    return Trained(model.eval(), replace(manifest, files={}), vocabulary)


def with_dropout(trained: Trained, dropout: float) -> Trained:
    model = new_model(trained.manifest, dropout)
    model.load_state_dict(trained.model.state_dict())
    return replace(trained, model=model)


def load_model_folder(folder: ModelFolder) -> Trained:
    return _restore(load_file(folder.path / WEIGHTS), folder.manifest, folder.vocabulary)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            header = records.loads(_Header, (file.metadata() or {}).get("eventcap", "{}"), FORMAT)
        kind_of(header.manifest)
        weights = load_file(path)
        extra = [name for name in weights if name.startswith(_STATE)]
        state = {name.removeprefix(_STATE): weights.pop(name) for name in extra}
        return Checkpoint(
            _restore(weights, header.manifest, header.vocabulary), header.progress, state
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise EventcapError(f"{path}: cannot load the checkpoint: {first_line(error)}") from error


def _check_stages(progress: TrainerState, path: Path) -> None:
    """Refuses a multi-stage run that stopped before its last stage, the captioner's."""
    stages = {name: float(n) for name, n in progress.settings.items() if name.endswith("_steps")}
    left, finish = sum(stages.values()) - progress.step, "repeat the training command to finish"
    if left >= stages.get("captioner_steps", math.inf):
        raise EventcapError(f"{path}: the run stopped before its captioner was trained; {finish}")
    if left > 0:
        _log.warning("%s: the run has %d steps to go; %s", path, left, finish)


def load_trained(source: Path) -> Trained:
    """`source` is a run's folder, its checkpoint, or a model folder."""
    if os.path.exists(source / MANIFEST):
        return load_model_folder(open_model(source))
    path = source / CHECKPOINT if source.is_dir() else source
    if not path.is_file():
        raise EventcapError(f"{source}: neither a training run nor a model folder")
    saved = read_checkpoint(path)
    if saved.progress:
        _check_stages(saved.progress, path)
    return saved.trained
