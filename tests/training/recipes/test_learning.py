"""Trained without timestamps, the model finds planted events and describes them."""

import numpy as np
import pytest

from engine import Captioner, SearchOptions
from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.search.driver import search_windows
from tests.support import planted
from training.models.ecsl import Ecsl
from training.run.checkpoint import load_trained
from training.scoring.events import best_equal_parts, one_to_one_f1, tiou

UNSEEN = dict(enumerate(planted.videos(24, seed=1)))
EVENTS = {name: video.segments for name, video in UNSEEN.items()}


def scores(model, trained):
    """F1 of the segments, and the share of events whose best match has their very sentence."""
    engine = ReferenceModelRunner(model, trained.manifest)
    engine.encode([video.features for video in UNSEEN.values()])
    lengths = [len(video.features) for video in UNSEEN.values()]
    found = search_windows(engine, lengths, SearchOptions(change_points=False, beam=2))
    described = [
        trained.vocabulary.decode(max(own, key=lambda each: tiou(each.span, segment)).caption.words)
        == sentence
        for own, video in zip(found, UNSEEN.values(), strict=True)
        for segment, sentence in zip(video.segments, video.sentences, strict=True)
    ]
    spans = {name: [each.span for each in own] for name, own in zip(UNSEEN, found, strict=True)}
    return one_to_one_f1(spans, EVENTS).f1, np.mean(described)


def test_training_beats_an_untrained_model_and_equal_parts(planted_run):
    trained = load_trained(planted_run)
    f1, described = scores(trained.model, trained)
    untrained_f1, untrained_described = scores(Ecsl(trained.manifest.sizes), trained)
    blind = best_equal_parts({name: len(video.features) for name, video in UNSEEN.items()}, EVENTS)
    assert f1 > max(untrained_f1, one_to_one_f1(blind, EVENTS).f1) + 20
    assert described > 0.85 > 0.2 > untrained_described


def test_the_localizer_finds_a_typed_sentence(model):
    captioner = Captioner(model)
    overlaps = [
        tiou((event.start, event.end), segment)
        for video in UNSEEN.values()
        for segment, sentence in zip(video.segments, video.sentences, strict=True)
        for event in captioner.locate(video.features, sentence)
    ]
    assert np.mean(overlaps) > 0.8


def test_word_weights_favour_the_words_that_can_be_seen(planted_run):
    trained, video = load_trained(planted_run), UNSEEN[0]
    engine = ReferenceModelRunner(trained.model, trained.manifest)
    engine.encode([video.features])
    (located,) = engine.localize([[trained.vocabulary.encode(each) for each in video.sentences]])
    assert located.word_weights.sum(1) == pytest.approx(1)
    assert (located.word_weights[:, 0] < located.word_weights.max(1) / 2).all()  # "a" or "the"
