"""The training loop that every kind of model shares."""

import logging
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from engine.base.console import progress_bar
from training.run import folder as run_folder
from training.run.checkpoint import (
    CHECKPOINT,
    Checkpoint,
    Trained,
    TrainerState,
    read_checkpoint,
    with_dropout,
    write_checkpoint,
)
from training.run.distributed import DistributedContext, init_distributed
from training.run.metrics import MetricsLogger
from training.run.migrations import upgrade_trainer_state
from training.run.recipe import Recipe, Stage
from training.run.trainer import Trainer

_log = logging.getLogger("eventcap")
_SAVE_SECONDS = 120  # also between reports, so that a kill costs little however slow a step is


@dataclass
class _Run:
    recipe: Recipe
    folder: Path
    dist: DistributedContext
    metrics_logger: MetricsLogger | None  # None except on rank 0, the only rank that writes
    snapshots: Collection[int]
    progress: TrainerState
    saved_at: float = field(default_factory=time.monotonic)

    def _write(self, stage: Stage, path: Path, state: dict[str, torch.Tensor]) -> None:
        if self.metrics_logger:
            write_checkpoint(Checkpoint(stage.trained, self.progress, state), path)

    def _snapshot(self, stage: Stage) -> None:
        if self.progress.step in self.snapshots:
            self._write(stage, run_folder.snapshot_path(self.folder, self.progress.step), {})

    def _finalize(self, stage: Stage) -> Stage:
        if self.progress.best_step is not None and (path := self.folder / run_folder.BEST).exists():
            best = read_checkpoint(path)
            write_checkpoint(replace(best, trained=self.recipe.finalize(best.trained)), path)
        return replace(stage, trained=self.recipe.finalize(stage.trained))

    def run_stage(self, stage: Stage, first_step: int, state: dict[str, torch.Tensor]) -> Stage:
        """Runs the remaining steps of a stage that began at `first_step`."""
        config, metrics_logger, end = (
            self.recipe.config,
            self.metrics_logger,
            first_step + stage.steps,
        )
        trainer = Trainer(stage, first_step, config, self.dist)
        mean = {run_folder.SOURCE_MEAN: torch.from_numpy(self.recipe.dataset.feature_mean).float()}
        if self.progress.step > first_step:
            trainer.load_state_dict(upgrade_trainer_state(state))
        elif first_step == 0:
            if self.recipe.start and stage.validate:
                _log.info("before fine-tuning: validation %.3f", stage.validate())
            self._snapshot(stage)

        for step in progress_bar(range(self.progress.step, end), stage.name, "step"):
            metrics, best = trainer.step(step), self.progress.best_loss
            self.progress = replace(self.progress, step=(done := step + 1))
            should_report = done % config.report_every == 0 or done == end
            loss = stage.validate() if stage.validate and should_report else None
            # These files go before the checkpoint: after a kill between them, they are made again.
            if loss is not None and (best is None or loss < best):
                self.progress = replace(self.progress, best_step=done, best_loss=loss)
                self._write(stage, self.folder / run_folder.BEST, {})
            self._snapshot(stage)
            if metrics_logger:
                metrics_logger.record(done, metrics, trainer.learning_rate(step))
                if should_report:
                    metrics_logger.report(done, loss, self.progress.best_step == done)
                if done == config.all_steps:
                    stage = self._finalize(stage)
                if should_report or time.monotonic() - self.saved_at > _SAVE_SECONDS:
                    metrics_logger.flush()
                    kept = trainer.state_dict() if done < end else {}
                    self._write(stage, self.folder / CHECKPOINT, mean | kept)
                    self.saved_at = time.monotonic()
        return stage


def train(
    recipe: Recipe, folder: Path, device: str = "cpu", snapshots: Collection[int] = ()
) -> Trained:
    """Returns the model after the last step.

    It checkpoints to `folder`, and resumes from there if called again with the same recipe. It also
    keeps the weights with the best validation loss, and those after each step in `snapshots`.
    """
    dist, steps = init_distributed(device), recipe.config.all_steps
    with ExitStack() as stack:
        progress, saved, metrics_logger = (
            run_folder.initial_state(recipe, dist.world_size),
            None,
            None,
        )
        if dist.is_main_process:
            stack.enter_context(run_folder.lock_run(folder))
            saved = run_folder.load_resumable(folder, progress, recipe)
        saved = dist.broadcast(saved)
        progress = saved.progress if saved and saved.progress else progress
        if saved and progress.step == steps:
            _log.info("%s: this run has already finished", folder)
            return saved.trained

        if saved:
            trained = with_dropout(saved.trained, recipe.config.dropout)
            _log.info("resuming after step %d of %d", progress.step, steps)
        else:  # broadcast, since different CPUs initialize different weights
            trained = dist.broadcast(recipe.init_model())
        for note in recipe.notes:
            _log.info("%s", note)
        if dist.is_main_process:
            writer = MetricsLogger(folder / run_folder.TENSORBOARD, progress.step)
            metrics_logger = stack.enter_context(closing(writer))

        run, first_step = _Run(recipe, folder, dist, metrics_logger, snapshots, progress), 0
        trained.model.to(dist.device).eval()
        for stage in recipe.stages(trained, dist):
            trained = stage.trained
            if run.progress.step < first_step + stage.steps:
                trained = run.run_stage(stage, first_step, saved.state if saved else {}).trained
            first_step += stage.steps
            trained.model.eval()
        trained.model.cpu()
        return trained
