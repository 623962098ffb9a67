"""Fits the starter's confidence to a reader's marks of whether sentences are true."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from engine.base.text_files import read_text
from engine.kernels.abi import END, START
from engine.kernels.ops import calibrate
from engine.model.manifest import Calibration
from training.models.ecsl import Ecsl
from training.recipes.ecsl.calibration import concepts_of, logistic_regression
from training.run.checkpoint import Trained

# Sentences that such a model wrote for pictures and vlogs outside its training, model-labelled.
_MARKS = Path(__file__).with_name("marks.tsv")
_RIGHT = 0.75


class Marked(NamedTuple):
    source: str  # a picture, or a video with `#FIRST-STOP` in seconds
    sentence: str
    is_true: bool


def read_marks() -> list[Marked]:
    rows = (line.split("\t") for line in read_text(_MARKS).splitlines())
    return [Marked(source, sentence, mark == "true") for source, sentence, mark in rows]


def is_correct(sentence: str, references: Sequence[str]) -> bool:
    """Whether three in four of its verbs and nouns are in the references."""
    own = concepts_of([sentence])
    return bool(own) and len(own & concepts_of(references)) >= _RIGHT * len(own)


@torch.no_grad()
def _scores(model: Ecsl, features: np.ndarray, words: Sequence[int]) -> list[float]:
    """What the search would give the calibration, had it written `words` for these frames."""
    video, captioner = (
        model.encode(torch.tensor(features)[None], torch.tensor([len(features)])),
        model.captioner,
    )
    keys, state, total = captioner.attention.key(video.values), captioner.initial_state(1), 0.0
    for previous, word in zip([START, *words], [*words, END], strict=True):
        logits, state = captioner.step(
            video.values, keys, video.present, torch.tensor([previous]), state
        )
        total += float(logits.log_softmax(-1)[0, word])
    located = model.localize(video.concept_frames, video.present, torch.tensor([[words]]))
    return calibrate(
        (0, 0, 0), np.exp(total / (len(words) + 1)), located.frame_weights[0, 0].numpy()
    )[1]


def fit_calibration(
    trained: Trained[Ecsl], marks: Sequence[Marked], features_of: Callable[[str], np.ndarray]
) -> Calibration:
    model, encode = trained.model.eval(), trained.vocabulary.encode
    scores = [_scores(model, features_of(each.source), encode(each.sentence)) for each in marks]
    outcomes = np.array([each.is_true for each in marks], float)
    return Calibration(*logistic_regression(np.array(scores), outcomes).round(3).tolist())
