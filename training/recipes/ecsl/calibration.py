"""Fits a model's confidence to how often its sentences are right."""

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
from training.data.source import Example
from training.models.ecsl import Ecsl
from training.recipes.ecsl.confidence import calibrated, evidence
from training.recipes.ecsl.imagined import imagined_videos, scene_spans
from training.recipes.ecsl.likelihood import token_losses, watch
from training.run.checkpoint import Trained

_RIDGE = 0.05
_BEAM = 5
_IMAGINED = 48  # videos
_concept_of = cache(concept_of)


def concepts_of(sentences: Iterable[str]) -> set[str | None]:
    return {_concept_of(word) for each in sentences for word in split_words(each)} - {None}


def is_right(sentence: str, references: Sequence[str]) -> bool:
    """Whether each of its verbs and nouns is in one of the references."""
    return bool(references) and concepts_of([sentence]) <= concepts_of(references)


def logistic_regression(inputs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The bias and then the weights, by Newton's method. An outcome may be a chance."""
    x = np.column_stack([np.ones(len(inputs)), inputs])
    weights = np.zeros(x.shape[1])
    for _ in range(50):
        chances = (1 + np.tanh(x @ weights / 2)) / 2
        curvature = (x.T * chances * (1 - chances)) @ x + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, x.T @ (outcomes - chances) - _RIDGE * weights)
    return weights


def said(
    engine: ModelRunner, features: np.ndarray, spans: Sequence[Span]
) -> Iterator[tuple[CaptionedSpan, np.ndarray]]:
    """Each span's sentence, and that sentence's W^v."""
    engine.encode([features])
    captions = engine.caption([Proposal(0, span) for span in spans], _BEAM)
    curves = engine.localize([[each.words for each in captions]])[0].frame_weights
    return zip(map(CaptionedSpan, spans, captions), curves, strict=True)


def _judged(judge: Trained[Ecsl], video: torch.Tensor, event: CaptionedSpan) -> float:
    """The confidence that `judge` would have in another model's sentence."""
    model, tokens = judge.model, torch.tensor([event.caption.words])
    if tokens.max() >= len(judge.vocabulary):
        return 0.0
    seen, first = model.encode(video[None], torch.tensor([len(video)])), torch.tensor([0])
    spans, steps = torch.tensor([event.span]), tokens.shape[1] + 1
    watched = watch(model.captioner, seen.values, first, spans, steps)
    own = float(token_losses(model.captioner, watched, tokens, first[None]).mean().neg().exp())
    curve = model.localize(seen.concept_frames, seen.present, tokens[None]).frame_weights[0, 0]
    event = event._replace(caption=event.caption._replace(confidence=own))
    return calibrated(event, curve.numpy(), judge.manifest.calibration).caption.confidence


@torch.no_grad()
def recalibrated(tuned: Trained, start: Trained, examples: Sequence[Example]) -> Trained:
    """People's sentences judge it on the new videos, and the old model on all other subjects."""
    engine, rows = ReferenceModelRunner(deepcopy(tuned.model).cpu(), tuned.manifest), []
    videos = [pool_frames(each.features, tuned.manifest.sizes.max_frames) for each in examples]
    for video, example in zip(videos, examples, strict=True):
        thirds = list(dict.fromkeys(fixed_proposals(len(video))[4:7]))
        for event, curve in said(engine, video, thirds):
            sentence = tuned.vocabulary.decode(event.caption.words)
            rows.append([*evidence(event, curve), is_right(sentence, example.sentences)])

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        imagined = imagined_videos(start.model, _IMAGINED, torch.tensor(np.concatenate(videos)))
    spans = [Span(*each) for each in scene_spans(1, imagined.device)[1].tolist()]
    for each in imagined:
        for event, curve in said(engine, each.numpy(), spans):
            rows.append([*evidence(event, curve), _judged(start, each, event)])
    table = np.array(rows)
    fitted = Calibration(*logistic_regression(table[:, :-1], table[:, -1]).round(3).tolist())
    return replace(tuned, manifest=replace(tuned.manifest, calibration=fitted))
