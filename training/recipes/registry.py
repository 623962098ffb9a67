"""The registry of trainable model kinds, and the entry point that runs a job."""

import logging
import shlex
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module

from engine.base.errors import EventcapError
from engine.kinds.registry import DENSEVIDCAP, ECSL, VSA
from training.recipes.densevidcap.config import DenseVidCapConfig
from training.recipes.ecsl.config import TrainConfig
from training.recipes.job import Job
from training.recipes.vsa.config import VsaConfig
from training.run.config import Settings

_log = logging.getLogger("eventcap")


@dataclass(frozen=True)
class RecipeSpec:
    config: type[Settings]
    # Has `prepare(job, start, stack) -> Recipe`. It is imported late, so --help needs no torch.
    module: str
    flags: Collection[str]  # beyond those that every kind takes
    multiple_sources: bool = True  # whether --annotations, --videos and --images may be repeated


KINDS = {
    ECSL: RecipeSpec(
        TrainConfig,
        "training.recipes.ecsl.preparation",
        ("--validation", "--streams", "--fps"),
        multiple_sources=False,
    ),
    VSA: RecipeSpec(
        VsaConfig, "training.recipes.vsa.recipe", ("--images", "--detector", "--word-vectors")
    ),
    DENSEVIDCAP: RecipeSpec(DenseVidCapConfig, "training.recipes.densevidcap.recipe", ("--fps",)),
}


def run_job(job: Job) -> Iterator[str]:
    """Trains, and then yields the lines of the model's report."""
    from training.run.checkpoint import load_trained
    from training.run.distributed import init_distributed
    from training.run.folder import BEST
    from training.run.loop import train

    dist = init_distributed(job.device, job.threads)  # before any long work
    if not dist.is_main_process:  # under torchrun, only rank 0 logs
        _log.setLevel(logging.ERROR)
    start = load_trained(job.start) if job.start else None
    if start and (kind := start.manifest.kind) != job.kind:
        raise EventcapError(f"{job.start}: a {kind} model; give --kind {kind} to fine-tune it")
    with ExitStack() as stack:
        recipe = import_module(KINDS[job.kind].module).prepare(job, start, stack)
        trained = train(recipe, job.output, job.device)
        if dist.is_main_process:
            yield from recipe.report(trained, job.output)
    result = job.output / BEST if recipe.validation else job.output
    if not job.export:
        _log.info("next: python -m export %s --output DIR", shlex.quote(str(result)))
    elif dist.is_main_process:
        from export.command import export_run

        export_run(result, job.export)
