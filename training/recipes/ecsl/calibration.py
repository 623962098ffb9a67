"""Recalibrates a fine-tuned model's confidence by logistic regression (Platt scaling)."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from engine.kernels.ops import Span, fixed_proposals, pool_frames, split_words
from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.model.manifest import Calibration
from engine.search.interface import CaptionedSpan, ModelRunner, Proposal
from training.data.lexicon import concept_of
from training.data.protocols import Example
from training.models.ecsl import Ecsl
from training.recipes.ecsl.confidence import calibrated, calibration_features
from training.recipes.ecsl.synthetic import scene_spans, synthetic_videos
from training.recipes.ecsl.teacher_forcing import token_losses, unroll_video_gates
from training.run.checkpoint import Trained

_RIDGE = 0.05
_BEAM = 5
_SYNTHETIC_VIDEOS = 48  # videos
_concept_of = cache(concept_of)


def concepts_of(sentences: Iterable[str]) -> set[str | None]:
    return {_concept_of(word) for each in sentences for word in split_words(each)} - {None}


def is_correct(sentence: str, references: Sequence[str]) -> bool:
    """Whether each of its verbs and nouns is in one of the references."""
    return bool(references) and concepts_of([sentence]) <= concepts_of(references)


def logistic_regression(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the bias and then the weights, by Newton's method. Labels may be soft."""
    x = np.column_stack([np.ones(len(inputs)), inputs])
    weights = np.zeros(x.shape[1])
    for _ in range(50):
        probabilities = (1 + np.tanh(x @ weights / 2)) / 2
        hessian = (x.T * probabilities * (1 - probabilities)) @ x + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(hessian, x.T @ (labels - probabilities) - _RIDGE * weights)
    return weights


def caption_and_localize(
    engine: ModelRunner, features: np.ndarray, spans: Sequence[Span]
) -> Iterator[tuple[CaptionedSpan, np.ndarray]]:
    """Each span's sentence, and that sentence's W^v."""
    engine.encode([features])
    captions = engine.caption([Proposal(0, span) for span in spans], _BEAM)
    curves = engine.localize([[each.words for each in captions]])[0].frame_weights
    return zip(map(CaptionedSpan, spans, captions), curves, strict=True)


def _teacher_confidence(teacher: Trained[Ecsl], video: torch.Tensor, event: CaptionedSpan) -> float:
    """The confidence that `teacher` gives another model's caption."""
    model, tokens = teacher.model, torch.tensor([event.caption.words])
    if tokens.max() >= len(teacher.vocabulary):
        return 0.0
    encoded, first = model.encode(video[None], torch.tensor([len(video)])), torch.tensor([0])
    spans, steps = torch.tensor([event.span]), tokens.shape[1] + 1
    video_gates = unroll_video_gates(model.captioner, encoded.values, first, spans, steps)
    own = float(token_losses(model.captioner, video_gates, tokens, first[None]).mean().neg().exp())
    curve = model.localize(encoded.concept_frames, encoded.present, tokens[None]).frame_weights[
        0, 0
    ]
    event = event._replace(caption=event.caption._replace(confidence=own))
    return calibrated(event, curve.numpy(), teacher.manifest.calibration).caption.confidence


@torch.no_grad()
def recalibrate(tuned: Trained, start: Trained, examples: Sequence[Example]) -> Trained:
    """Labels come from the references on real videos, and from `start` on synthetic ones."""
    engine, rows = ReferenceModelRunner(deepcopy(tuned.model).cpu(), tuned.manifest), []
    videos = [pool_frames(each.features, tuned.manifest.sizes.max_frames) for each in examples]
    for video, example in zip(videos, examples, strict=True):
        thirds = list(dict.fromkeys(fixed_proposals(len(video))[4:7]))
        for event, curve in caption_and_localize(engine, video, thirds):
            sentence = tuned.vocabulary.decode(event.caption.words)
            rows.append(
                [*calibration_features(event, curve), is_correct(sentence, example.sentences)]
            )

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        synthetic = synthetic_videos(
            start.model, _SYNTHETIC_VIDEOS, torch.tensor(np.concatenate(videos))
        )
    spans = [Span(*each) for each in scene_spans(1, synthetic.device)[1].tolist()]
    for each in synthetic:
        for event, curve in caption_and_localize(engine, each.numpy(), spans):
            rows.append(
                [*calibration_features(event, curve), _teacher_confidence(start, each, event)]
            )
    table = np.array(rows)
    fitted = Calibration(*logistic_regression(table[:, :-1], table[:, -1]).round(3).tolist())
    return replace(tuned, manifest=replace(tuned.manifest, calibration=fitted))
