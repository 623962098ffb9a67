"""The one training loop."""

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
    Progress,
    Saved,
    Trained,
    read_checkpoint,
    rebuilt,
    write_checkpoint,
)
from training.run.learner import Learner
from training.run.monitor import Monitor
from training.run.recipe import Recipe, Stage
from training.run.world import World, join

_log = logging.getLogger("eventcap")
_SAVE_SECONDS = 120  # also between reports, so that a kill costs little however slow a step is


@dataclass
class _Run:
    recipe: Recipe
    folder: Path
    world: World
    monitor: Monitor | None  # only the process that leads has one, and only it writes
    snapshots: Collection[int]
    progress: Progress
    saved_at: float = field(default_factory=time.monotonic)

    def _write(self, stage: Stage, path: Path, state: dict[str, torch.Tensor]) -> None:
        if self.monitor:
            write_checkpoint(Saved(stage.trained, self.progress, state), path)

    def _snapshot(self, stage: Stage) -> None:
        if self.progress.step in self.snapshots:
            self._write(stage, run_folder.snapshot(self.folder, self.progress.step), {})

    def _finished(self, stage: Stage) -> Stage:
        if self.progress.best_step is not None and (path := self.folder / run_folder.BEST).exists():
            best = read_checkpoint(path)
            write_checkpoint(replace(best, trained=self.recipe.finished(best.trained)), path)
        return replace(stage, trained=self.recipe.finished(stage.trained))

    def through(self, stage: Stage, first: int, state: dict[str, torch.Tensor]) -> Stage:
        """What is left of a stage that began at step `first`."""
        config, monitor, end = self.recipe.config, self.monitor, first + stage.steps
        learner = Learner(stage, first, config, self.world)
        mean = {run_folder.SOURCE_MEAN: torch.from_numpy(self.recipe.source.feature_mean).float()}
        if self.progress.step > first:
            learner.restore(state)
        elif first == 0:
            if self.recipe.start and stage.validate:
                _log.info("before fine-tuning: validation %.3f", stage.validate())
            self._snapshot(stage)

        for step in progress_bar(range(self.progress.step, end), stage.name, "step"):
            figures, best = learner.step(step), self.progress.best_loss
            self.progress = replace(self.progress, step=(done := step + 1))
            reports = done % config.report_every == 0 or done == end
            loss = stage.validate() if stage.validate and reports else None
            # These files go before the checkpoint: after a kill between them, they are made again.
            if loss is not None and (best is None or loss < best):
                self.progress = replace(self.progress, best_step=done, best_loss=loss)
                self._write(stage, self.folder / run_folder.BEST, {})
            self._snapshot(stage)
            if monitor:
                monitor.record(done, figures, learner.rate(step))
                if reports:
                    monitor.report(done, loss, self.progress.best_step == done)
                if done == config.all_steps:
                    stage = self._finished(stage)
                if reports or time.monotonic() - self.saved_at > _SAVE_SECONDS:
                    monitor.flush()
                    kept = learner.state() if done < end else {}
                    self._write(stage, self.folder / CHECKPOINT, mean | kept)
                    self.saved_at = time.monotonic()
        return stage


def train(
    recipe: Recipe, folder: Path, device: str = "cpu", snapshots: Collection[int] = ()
) -> Trained:
    """Returns the model as of the last step.

    It saves to `folder` as it goes, and carries on from there if called again in the same way. It
    also keeps the weights that validate best, and those after each of the steps in `snapshots`.
    """
    world, steps = join(device), recipe.config.all_steps
    with ExitStack() as stack:
        progress, saved, monitor = run_folder.beginning(recipe, world.size), None, None
        if world.leads:
            stack.enter_context(run_folder.claimed(folder))
            saved = run_folder.resumable(folder, progress, recipe)
        saved = world.from_leader(saved)
        progress = saved.progress if saved and saved.progress else progress
        if saved and progress.step == steps:
            _log.info("%s: this run has already finished", folder)
            return saved.trained

        if saved:
            trained = rebuilt(saved.trained, recipe.config.dropout)
            _log.info("resuming after step %d of %d", progress.step, steps)
        else:  # other kinds of CPU draw other random weights
            trained = world.from_leader(recipe.first_weights())
        for note in recipe.notes:
            _log.info("%s", note)
        if world.leads:
            curves = Monitor(folder / run_folder.CURVES, progress.step)
            monitor = stack.enter_context(closing(curves))

        run, first = _Run(recipe, folder, world, monitor, snapshots, progress), 0
        trained.model.to(world.device).eval()
        for stage in recipe.stages(trained, world):
            trained = stage.trained
            if run.progress.step < first + stage.steps:
                trained = run.through(stage, first, saved.state if saved else {}).trained
            first += stage.steps
            trained.model.eval()
        trained.model.cpu()
        return trained
