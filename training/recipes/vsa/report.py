"""Scores a model on the images that it has not seen, by the engine's own search."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from engine.base.console import progress_bar
from engine.kernels.ops import split_words
from engine.kinds.regions.rows import BOX, FEATURES
from engine.kinds.vsa.kind import candidates, word_regions
from engine.kinds.vsa.model_runner import VsaModelRunner
from engine.model.vocabulary import Vocabulary
from training.recipes.regions.data import Example, RegionDataset
from training.recipes.regions.report import BEAM, Metrics, sentence_metrics
from training.recipes.vsa.grounding import Objects, grounding, named_boxes, naming, objects_at
from training.scoring.retrieval import retrieval


def _aligned(
    engine: VsaModelRunner,
    vocabulary: Vocabulary,
    data: RegionDataset,
    held: Sequence[Example],
    objects: dict[str, Objects],
) -> Metrics:
    """Retrieval by the image-sentence score, and where the chain puts objects' words."""
    assert engine.manifest.alignment
    regions = np.concatenate([engine.region_vectors(data.features(each)) for each in held])
    flat, scores, owners, cases = regions.reshape(-1, regions.shape[2]), [], [], []
    for at, example in enumerate(progress_bar(held, "ranking", "image")):
        among = candidates(rows := data.rows(example)[0])
        encoded = [
            vocabulary.encode(each)[: engine.manifest.sizes.max_words] for each in example.sentences
        ]
        vectors = engine.word_vectors(encoded)
        for sentence, ids, words in zip(example.sentences, encoded, vectors, strict=True):
            products = (flat @ words[: len(ids)].T).reshape(len(held), -1, len(ids))
            scores.append(products.max(1).sum(1))
            owners.append(at)
            chosen = word_regions(products[at].T, among, engine.manifest.alignment.beta)
            named = named_boxes(split_words(sentence)[: len(ids)], objects.get(example.name, {}))
            cases += [(rows[among, BOX], among.index(chosen[word]), true) for word, true in named]
    by_sentence, right = np.array(scores), np.equal.outer(owners, range(len(held)))
    return {
        "unseen": {"images": len(held), "sentences": len(owners)},
        "image_to_sentence": asdict(retrieval(by_sentence.T, right.T)),
        "sentence_to_image": asdict(retrieval(by_sentence, right)),
        **({"words_on_their_box": asdict(grounding(cases))} if cases else {}),
    }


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
        rows = rows[candidates(rows)]
        sentence, *phrases = (
            vocabulary.decode(each.words) for each in engine.caption([rows[:, FEATURES]], BEAM)
        )
        written.append(sentence)
        for phrase, box in zip(phrases, rows[1:, BOX], strict=True):
            if there := objects_at(box, objects.get(example.name, {})):
                cases.append((phrase, there))
    return {
        **_aligned(engine, vocabulary, data, held, objects),
        **({"phrases_on_objects": asdict(naming(cases))} if cases else {}),
        **sentence_metrics(written, held, data),
    }
