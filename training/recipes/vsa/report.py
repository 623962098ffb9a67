"""Scores a model on the images that it has not seen, by the engine's own search."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

import numpy as np
import torch

from engine.base.batching import batched
from engine.base.console import progress_bar
from engine.kernels.ops import split_words
from engine.kinds.regions.rows import BOX, FEATURES
from engine.kinds.vsa.kind import candidates, word_regions
from engine.kinds.vsa.model_runner import VsaModelRunner
from engine.model.vocabulary import Vocabulary, Words
from training.models.vsa import image_sentence_scores
from training.recipes.regions.data import Example, RegionDataset
from training.recipes.regions.report import BEAM, Metrics, sentence_metrics
from training.recipes.vsa.grounding import Objects, grounding, named_boxes, naming, objects_at
from training.scoring.retrieval import retrieval

_SENTENCES = 50  # to score at once


def image_sentence_matrix(
    engine: VsaModelRunner, images: Iterable[np.ndarray], sentences: Sequence[Words]
) -> np.ndarray:
    """(sentences, images) of S_kl. An image is (1, regions, features)."""
    regions = torch.from_numpy(np.concatenate(list(map(engine.region_vectors, images))))
    groups = progress_bar(list(batched(sentences, _SENTENCES)), "ranking", "batch")
    words = (torch.from_numpy(engine.word_vectors(each)) for each in groups)
    return np.vstack([image_sentence_scores(regions, each).T.numpy() for each in words])


def ranking_metrics(scores: np.ndarray, held: Sequence[Example]) -> Metrics:
    """`scores` is (sentences, images), both in the order of `held`."""
    owners = [at for at, example in enumerate(held) for _ in example.sentences]
    right = np.equal.outer(owners, range(len(held)))
    return {
        "image_to_sentence": asdict(retrieval(scores.T, right.T)),
        "sentence_to_image": asdict(retrieval(scores, right)),
    }


def _grounded(
    engine: VsaModelRunner,
    vocabulary: Vocabulary,
    data: RegionDataset,
    held: Sequence[Example],
    objects: dict[str, Objects],
) -> Metrics:
    """Where the chain puts objects' words."""
    assert engine.manifest.alignment
    cases, most = [], engine.manifest.sizes.max_words
    for example in (each for each in held if each.name in objects):
        among = candidates(rows := data.rows(example)[0], data.regions)
        regions = engine.region_vectors(data.features(example))[0]
        vectors = engine.word_vectors([vocabulary.encode(each) for each in example.sentences])
        for sentence, own in zip(example.sentences, vectors, strict=True):
            words = split_words(sentence)[:most]
            products = own[: len(words)] @ regions.T
            chosen = word_regions(products, among, engine.manifest.alignment.beta)
            named = named_boxes(words, objects[example.name])
            cases += [(rows[among, BOX], among.index(chosen[word]), true) for word, true in named]
    return {"words_on_their_box": asdict(grounding(cases))} if cases else {}


def image_metrics(
    engine: VsaModelRunner,
    vocabulary: Vocabulary,
    data: RegionDataset,
    held: Sequence[Example],
    objects: dict[str, Objects],
) -> Metrics:
    written, cases = [], []
    for example in progress_bar(held, "describing", "image"):
        rows = data.rows(example)[0]
        rows = rows[candidates(rows, data.regions)]
        sentence, *phrases = (
            vocabulary.decode(each.words) for each in engine.caption([rows[:, FEATURES]], BEAM)
        )
        written.append(sentence)
        for phrase, box in zip(phrases, rows[1:, BOX], strict=True):
            if there := objects_at(box, objects.get(example.name, {})):
                cases.append((phrase, there))
    sentences = [vocabulary.encode(each) for example in held for each in example.sentences]
    scores = image_sentence_matrix(engine, map(data.features, held), sentences)
    return {
        "unseen": {"images": len(held), "sentences": len(sentences)},
        **ranking_metrics(scores, held),
        **_grounded(engine, vocabulary, data, held, objects),
        **({"phrases_on_objects": asdict(naming(cases))} if cases else {}),
        **sentence_metrics(written, held, data),
    }
