"""The steps from the starter model's data to its folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from engine.base.options import Runtime
from engine.kinds.loading import open_kind
from export.folder import new_folder, require_free, write_manifest
from export.model import write_model
from training.recipes.starter import recipe
from training.recipes.starter.calibration import fit_calibration
from training.recipes.starter.corpus import read_paragraphs, sample_of
from training.recipes.starter.embedding_statistics import statistics_json
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import Msrvtt
from training.recipes.starter.sources import Texts, read_scenes
from training.recipes.starter.synthetic_frames import RealClip
from training.recipes.starter.text_tower import CachedTextEmbeddings
from training.run import loop
from training.run.checkpoint import Trained


def write_starter(trained: Trained, data: Msrvtt, cache: FeatureCache, output: Path) -> None:
    manifest = replace(trained.manifest, tuning=recipe.TUNING, precision=recipe.PRECISION)
    frames = cache.pairs()
    clips = [RealClip(frames[clip], captions) for clip, captions in data.tune.items()]
    with new_folder(output) as folder:
        write_model(replace(trained, manifest=manifest), folder)
        engine = open_kind(folder, Runtime("ort", threads=1)).model_runner
        calibration = fit_calibration(engine, trained.vocabulary, clips)
        write_manifest(replace(manifest, calibration=calibration), folder)


def _write_embedding_statistics(texts: Texts, cache: FeatureCache) -> None:
    """The file of engine/graphs/embedding_stats comes from the same embeddings."""
    sentences = sample_of(read_paragraphs(texts.activitynet, texts.left_out))
    embedded = CachedTextEmbeddings(cache.work / "text", cache.threads)(sentences)
    frames = np.concatenate(list(cache.pairs().values()))
    (cache.work / "typical.json").write_text(statistics_json(embedded, frames))


def make_starter(data: Msrvtt, texts: Texts, cache: FeatureCache, output: Path) -> None:
    require_free(output)
    torch.set_num_threads(cache.threads)
    source, runs = read_scenes(data, texts, cache), cache.work / "runs" / output.name
    _write_embedding_statistics(texts, cache)
    first = loop.train(recipe.SupervisedRecipe(source, recipe.CONFIG), runs / "people")
    taught = loop.train(
        recipe.DistillationRecipe(source, recipe.TAUGHT_CONFIG, first), runs / "teacher"
    )
    write_starter(taught, data, cache, output)
