"""What the captioner is taught to write on a box: the words aligned to it, or else its class."""

from itertools import dropwhile

import numpy as np
import torch

from engine.base.console import progress_bar
from engine.kernels.abi import FIRST_WORD
from engine.kinds.regions.rows import FEATURES
from engine.kinds.vsa.kind import candidates, phrases, word_regions
from engine.model.vocabulary import Words
from training.data.lexicon import NO_CONCEPT, concept_table
from training.models.vsa import Vsa
from training.recipes.regions.recipe import Batches
from training.recipes.vsa.labels import classes_named, plain_phrases
from training.run.checkpoint import Trained

_JOINING = "and or but while as that who which is are was were of with to in on at by for from"

Aligned = list[tuple[int, Words]]  # an image's phrases, each with its region


def class_phrases(trained: Trained[Vsa]) -> dict[int, Words]:
    assert trained.manifest.regions
    named, most = plain_phrases(trained.manifest.regions.labels or ()), trained.manifest.sizes
    return {at: trained.vocabulary.encode(each)[-most.max_words :] for at, each in named.items()}


def with_class(features: np.ndarray, visual: int, classes: np.ndarray) -> np.ndarray:
    """(N, F) features of boxes, as if the detector had given them `classes`."""
    one_hot = np.eye(features.shape[1] - visual, dtype=np.float32)[classes]
    return np.hstack([features[:, :visual], one_hot])


def named_by_class(
    runs: Aligned, classes: dict[int, int], names: list[set[int]], plain: dict[int, Words]
) -> Aligned:
    """Drops the runs that name only another class than their box's, such as "a man" on a cup.

    A box that is left with no phrase gets that of its class. `classes` is by region, and `names`
    is by token.
    """

    def fits(region: int, run: Words) -> bool:
        named = set[int]().union(*(names[each] for each in run))
        return not named or classes[region] in named

    kept = [(region, run) for region, run in runs if region not in classes or fits(region, run)]
    bare = sorted(classes.keys() - {region for region, _ in kept})
    return kept + [(region, plain[classes[region]]) for region in bare if classes[region] in plain]


@torch.no_grad()
def aligned_phrases(trained: Trained[Vsa], batches: Batches, beta: float) -> list[Aligned]:
    """For each image of the training split."""
    assert trained.manifest.regions
    model, vocabulary, labels = trained.model, trained.vocabulary, trained.manifest.regions.labels
    concepts, joining = concept_table(vocabulary), set(vocabulary.encode(_JOINING))
    names = [set[int]()] * FIRST_WORD + classes_named(vocabulary.words, labels or ())
    plain = class_phrases(trained)

    def trim(run: Words) -> Words:
        """Cuts a phrase after its last verb or noun, and drops leading function words."""
        while run and concepts[run[-1]] == NO_CONCEPT:
            run = run[:-1]
        return tuple(dropwhile(joining.__contains__, run))

    found: list[Aligned] = []
    for at, sentences in enumerate(progress_bar(batches.words, "aligning", "image")):
        regions = model.region_vectors(batches.tensor(batches.features(at)))[0]
        products = (model.brnn(batches.tokens(sentences)) @ regions.T).cpu().numpy()
        among = candidates(rows := batches.data.rows(batches.data.train_split[at])[0])
        runs = [
            (region, trimmed)
            for own, words in zip(products, sentences, strict=True)
            for region, run in phrases(word_regions(own[: len(words)], among, beta), words)
            if region and (trimmed := trim(run))
        ]
        one_hot = rows[:, FEATURES][:, model.visual :]
        classes = {each: int(one_hot[each].argmax()) for each in among[1:] if labels}
        found.append(named_by_class(runs, classes, names, plain))
    return found
