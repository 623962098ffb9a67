"""Trains each variant that a study needs, and scores it. Finished runs are kept."""

import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from engine.base.errors import EventcapError
from training.data.dataset import AnnotatedVideos
from training.data.splits import require_disjoint
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.preparation import prepare
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.job import Job
from training.run.checkpoint import load_trained
from training.run.distributed import init_distributed
from training.run.folder import BEST, snapshot_path
from training.run.loop import train
from training.scoring.captions import Meteor, has_java
from training.studies import joint_space, scores
from training.studies.eval_set import EvalSet
from training.studies.predictions import predict
from training.studies.variants import BASELINE, Variant, variants

_log = logging.getLogger("eventcap")
PICTURE = "joint-space.png"

Table = dict[str, scores.Row]


@dataclass(frozen=True)
class StudyPlan:
    studies: Collection[str]
    references: Sequence[Path]
    seeds: int
    counts: Sequence[int] | None


def _stages(config: TrainConfig) -> list[int]:
    return sorted({round(share * config.steps) for share in (0, 0.1, 0.4, 1)})


def _train(rows: Sequence[Variant], base_recipe: EcslRecipe, job: Job) -> dict[TrainConfig, Path]:
    runs: dict[TrainConfig, Path] = {}
    for row in rows:
        if row.config not in runs:
            runs[row.config] = job.output / row.name
            notes = [*(base_recipe.notes if row.name == BASELINE else ()), f"training {row.name}"]
            # The baseline always keeps its stages, so that `space` can be asked for later.
            stages = _stages(row.config) if row.name == BASELINE else ()
            recipe = replace(base_recipe, config=row.config, notes=notes)  # type: ignore[arg-type]
            train(recipe, runs[row.config], job.device, stages)
    return runs


def _scored(
    rows: Sequence[Variant], runs: dict[TrainConfig, Path], videos: EvalSet, job: Job
) -> Table:
    table = {}
    with ExitStack() as stack:
        meteor = stack.enter_context(Meteor()) if has_java() else None
        if not meteor:
            left_out = ", ".join(scores.CAPTION_METRICS)
            _log.warning("there is no Java, so these are left out: %s", left_out)
        for row in rows:
            _log.info("scoring %s", row.name)
            run = runs[row.config]
            trained = load_trained(run / BEST if (run / BEST).exists() else run)
            predictions = predict(trained, videos, row.search)
            scores.write_predictions(predictions.captions, job.output / f"{row.name}.json")
            concepts: scores.Row = {"Concepts": len(trained.vocabulary.concepts)}
            table[row.name] = concepts | scores.scores(predictions, videos, meteor)
    return table | {"blind": scores.baseline_scores(videos)}


def _space(config: TrainConfig, videos: EvalSet, output: Path) -> Table:
    stages = {
        step: joint_space.embed_pairs(load_trained(snapshot_path(output / BASELINE, step)), videos)
        for step in _stages(config)
    }
    joint_space.draw(stages, output / PICTURE)
    _log.info("wrote %s", output / PICTURE)
    return {f"step {step}": pairs.scores() for step, pairs in stages.items()}


def run_studies(plan: StudyPlan, job: Job) -> dict[str, Table]:
    init_distributed(job.device, job.threads)  # before any long work
    with ExitStack() as stack:
        base_recipe, tables = prepare(job, None, stack), {}
        rows = variants(plan.studies, base_recipe.config, plan.seeds, plan.counts)
        own, held = base_recipe.dataset, base_recipe.validation
        if not isinstance(own, AnnotatedVideos):
            raise EventcapError("the studies learn from whole videos, not from a writer's events")
        videos = EvalSet(plan.references, own.store, len(own.feature_mean), job.skip_missing)
        require_disjoint(own.rows, videos.durations, "--references")
        if isinstance(held, AnnotatedVideos) and held.rows.keys() & videos.durations.keys():
            _log.warning("--validation shares videos with --references, which flatters the scores")
        runs = _train(rows, base_recipe, job)
        if len(rows) > 1:
            tables["variants"] = _scored(rows, runs, videos, job)
        if "space" in plan.studies:
            tables["space"] = _space(base_recipe.config, videos, job.output)
    return tables
