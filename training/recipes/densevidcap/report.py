"""Scores a model on the videos that it has not seen, by the engine's own search."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from engine.base.console import progress_bar
from engine.kinds.densevidcap.model_runner import SequenceModelRunner
from engine.kinds.densevidcap.sequences import contrasted, pooled
from engine.model.vocabulary import Vocabulary
from training.recipes.densevidcap.cider import Cider
from training.recipes.regions.data import Example, RegionDataset
from training.recipes.regions.report import BEAM, Metrics, sentence_metrics
from training.scoring.diversity import Diversity

Written = list[list[str]]  # for each video, a sentence for each region sequence


def write_sentences(
    engine: SequenceModelRunner,
    vocabulary: Vocabulary,
    videos: Sequence[np.ndarray],
    at_random: bool = False,
) -> Written:
    """`at_random` gives each sequence as many cells of the same frames, drawn at random."""
    random, written, wanted = np.random.default_rng(0), Written(), engine.manifest.sequences
    assert wanted
    for frames in progress_bar(videos, "scoring", "video"):
        features = contrasted(frames, wanted)
        sequences = engine.sequences(engine.read(features))
        if at_random:
            sequences = random.permuted(sequences, axis=2)
        captions = engine.caption([pooled(features, each) for each in sequences], BEAM)
        written.append([vocabulary.decode(each.words) for each in captions])
    return written


def dense_scores(
    written: Written, cider: Cider, diversity: Diversity
) -> tuple[np.ndarray, np.ndarray]:
    """For each video, its sentences' mean CIDEr and their diversity."""
    videos = [at for at, own in enumerate(written) for _ in own]
    ciders = cider(list(chain(*written)), videos)
    return np.bincount(videos, ciders) / np.bincount(videos), np.array(
        list(map(diversity, written))
    )


def lead(ours: np.ndarray, theirs: np.ndarray) -> Metrics:
    each = ours - theirs
    return {"mean": float(each.mean()), "standard_error": float(each.std() / len(each) ** 0.5)}


def video_metrics(
    engine: SequenceModelRunner,
    vocabulary: Vocabulary,
    data: RegionDataset,
    held: Sequence[Example],
) -> Metrics:
    videos, references = list(map(data.features, held)), [each.sentences for each in held]
    found, drawn = (write_sentences(engine, vocabulary, videos, each) for each in (False, True))
    cider, diversity = Cider(references), Diversity(data.sentences)
    ours, theirs = (dense_scores(each, cider, diversity) for each in (found, drawn))

    def of_all(written: Written, ciders: np.ndarray, diversities: np.ndarray) -> Metrics:
        return {
            "cider": float(ciders.mean()),
            "diversity": float(diversities.mean()),
            "distinct_in_a_video": float(np.mean([len(set(each)) for each in written])),
        }

    return {
        "unseen": {"videos": len(held), "sequences_in_each": max(map(len, found))},
        **sentence_metrics([each[0] for each in found], held, data),
        "all_sequences": of_all(found, *ours),
        "random_sequences": of_all(drawn, *theirs),
        "lead_in_diversity": lead(ours[1], theirs[1]),
    }
