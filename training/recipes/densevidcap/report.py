"""Scores a model on the videos that it has not seen, by the engine's own search."""

from collections.abc import Sequence

import numpy as np

from engine.base.console import progress_bar
from engine.kinds.densevidcap.model_runner import SequenceModelRunner
from engine.kinds.densevidcap.windows import along
from engine.model.vocabulary import Vocabulary
from training.recipes.regions.data import Example, RegionDataset
from training.recipes.regions.report import BEAM, Metrics, sentence_metrics
from training.scoring.diversity import Diversity
from training.scoring.ngrams import cider


def video_metrics(
    engine: SequenceModelRunner,
    vocabulary: Vocabulary,
    data: RegionDataset,
    held: Sequence[Example],
) -> Metrics:
    random, found, drawn = np.random.default_rng(0), list[list[str]](), list[list[str]]()
    for example in progress_bar(held, "scoring", "video"):
        frames = data.features(example)
        ours = engine.sequences(engine.read(frames))
        for sentences, sequences in (
            (found, ours),
            (drawn, random.integers(frames.shape[1], size=ours.shape)),
        ):
            captions = engine.caption([along(frames, each) for each in sequences], BEAM)
            sentences.append([vocabulary.decode(each.words) for each in captions])
    references, diversity = [each.sentences for each in held], Diversity(data.sentences)
    ours_each, drawn_each = (np.array(list(map(diversity, each))) for each in (found, drawn))

    def of_all(videos: list[list[str]], diversities: np.ndarray) -> Metrics:
        return {
            "cider": float(
                np.mean([cider(each, references) for each in zip(*videos, strict=True)])
            ),
            "diversity": float(diversities.mean()),
            "distinct_in_a_video": float(np.mean([len(set(each)) for each in videos])),
        }

    lead = ours_each - drawn_each
    return {
        "unseen": {"videos": len(held), "sequences_in_each": len(found[0])},
        **sentence_metrics([each[0] for each in found], held, data),
        "all_sequences": of_all(found, ours_each),
        "random_sequences": of_all(drawn, drawn_each),
        "lead_in_diversity": {
            "mean": float(lead.mean()),
            "standard_error": float(lead.std() / len(lead) ** 0.5),
        },
    }
