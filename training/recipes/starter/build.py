"""The steps from the starter model's data to its folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from export.folder import new_folder, require_free
from export.model import write_model
from training.recipes.starter.calibration import fit_calibration, read_marks
from training.recipes.starter.config import CONFIG
from training.recipes.starter.corpus import read_paragraphs, sample_of
from training.recipes.starter.dataset import StarterSet
from training.recipes.starter.embedding_statistics import statistics_json
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import Msrvtt
from training.recipes.starter.recipe import StarterRecipe
from training.recipes.starter.sources import DataPaths, read_corpus
from training.run import loop


def make_starter(data: Msrvtt, paths: DataPaths, cache: FeatureCache, output: Path) -> None:
    require_free(output)
    torch.set_num_threads(cache.threads)
    embed = EmbeddingCache(cache.work, cache.threads)
    corpus = read_corpus(data, paths, cache, embed)
    dataset = StarterSet(corpus, embed.sentences, CONFIG.words, CONFIG.concepts)
    trained = loop.train(StarterRecipe(dataset, CONFIG), cache.work / "runs" / output.name)

    def features_of(source: str) -> np.ndarray:
        video, is_event, span = source.partition(".mp4#")
        if not is_event:
            return embed.pictures(paths.pictures, [source])
        return cache.video(paths.pictures / f"{video}.mp4")[slice(*map(int, span.split("-")))]

    calibration = fit_calibration(trained, read_marks(), features_of)
    trained = replace(trained, manifest=replace(trained.manifest, calibration=calibration))
    with new_folder(output) as folder:
        write_model(trained, folder, half=True)


def write_embedding_statistics(paths: DataPaths, cache: FeatureCache, output: Path) -> None:
    """The backbone's file in engine/graphs/embedding_stats, which no model's training changes."""
    sentences = sample_of(read_paragraphs(paths.activitynet, paths.left_out))
    embedded = EmbeddingCache(cache.work, cache.threads).sentences(sentences)
    output.write_text(statistics_json(embedded, np.concatenate(list(cache.pairs().values()))))
