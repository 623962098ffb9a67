"""The weights in engine/models/vsa, on made-up features: no test downloads their backbone."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from engine import Captioner, SearchOptions
from engine.base.options import Runtime
from engine.graphs.text import text_settings
from engine.kinds.golden import check_golden
from engine.kinds.loading import open_kind
from engine.kinds.queries import MATCH, Query
from engine.kinds.regions.rows import EXTRA, SCORE, WHOLE, grid
from engine.kinds.registry import open_model
from engine.model.manifest import RESEARCH_ONLY
from engine.search.interface import Caption

THINGS = "cup", "bottle", "toothbrush", "clock", "laptop", "giraffe", "teddy bear", "pizza", "bus"


@pytest.fixture(scope="module")
def rows():
    """Nine boxes, each of another class, whose patches show nothing in particular."""
    model = open_model("vsa")
    labels, mean = model.manifest.regions.labels, load_file(model.path / "weights.safetensors")
    made = np.zeros((model.manifest.regions.count, EXTRA + model.manifest.sizes.features), "f")
    made[0, :EXTRA], made[1:10, :EXTRA] = WHOLE, grid(9)
    made[:, EXTRA:] = mean["feature_mean"][np.arange(len(made)).clip(max=1)]
    visual = made[:, EXTRA : -len(labels)]
    visual += np.random.default_rng(0).normal(0, 0.02, visual.shape)
    made[range(1, 10), [labels.index(each) - len(labels) for each in THINGS]] = 1
    return made


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_it_gives_its_known_answers_and_states_its_terms(precision):
    kind = open_kind("vsa", Runtime("ort", "cpu", precision, 1))
    check_golden(kind.model_runner, kind.model, precision)
    assert kind.model.manifest.terms == RESEARCH_ONLY


def test_each_box_is_named_by_its_class(rows):
    _, *events = Captioner("vsa", "ort", threads=1).caption(rows)
    said = {(each.boxes[0].top, each.boxes[0].left): each.sentence for each in events}
    for thing, (_, phrase) in zip(THINGS, sorted(said.items()), strict=True):
        assert phrase.startswith("a") and phrase.endswith(thing)


def test_a_phrase_does_not_say_its_noun_twice(rows, monkeypatch):
    kind = open_kind("vsa", Runtime("ort", "cpu", None, 1))
    twice = Caption(kind.model.vocabulary.encode("keyboard keyboard"), 0.0, 1.0)
    monkeypatch.setattr(kind.model_runner, "caption", lambda own, _: [twice] * len(own[0]))
    (found,) = kind.caption([kind.read(rows)], SearchOptions())
    assert {each.sentence for each in found[1:]} == {"keyboard"}


def test_a_box_whose_class_is_unsure_gets_no_phrase(rows):
    unsure = rows.copy()
    unsure[1, SCORE] = 0.7
    said = [each.sentence for each in Captioner("vsa", "ort", threads=1).caption(unsure)[1:]]
    assert len(said) == len(THINGS) - 1 and "a cup" not in said


def found(rows, sentence, min_confidence=MATCH, likeness=0):
    """With a stand-in for the text tower, whose sentence is this like the whole picture."""
    kind, whole = open_kind("vsa", Runtime("ort", "cpu", None, 1)), rows[0, EXTRA:][:768]
    direction = likeness * whole / np.linalg.norm(whole)
    query = Query(sentence, kind.model.vocabulary.known(sentence), direction)
    return kind.find(kind.read(rows), query, 1, min_confidence)


def test_only_what_the_picture_or_the_detector_shows_is_found(rows):
    assert found(rows, "a dog") == found(rows, "a bear") == found(rows, "a blue bus") == []
    assert found(rows, "a dog", likeness=0.2) and found(rows, "The buses")
    unsure = rows.copy()
    unsure[1, SCORE] = 0.7
    assert found(rows, "a cup") and not found(unsure, "a cup")
    assert not any(text_settings(open_model("vsa")).trust)  # or its alignment would overrule both


def test_unknown_words_stay_in_their_phrase_and_what_is_denied_gets_no_box(rows):
    def boxes(sentence):
        (event,) = found(rows, sentence, 0)
        return [(each.phrase, each.right - each.left == 1) for each in event.boxes]

    assert boxes("zorbly laptop zorb") == [("zorbly laptop zorb", False)]
    for sentence in ("zorb", "a laptop without a cup"):
        assert boxes(sentence) == [(sentence, True)]


def test_a_typed_word_takes_the_box_of_its_class(rows):
    (event,) = found(rows, "a laptop next to a mug", 0)
    places = {box.phrase.split()[-1]: (box.left, box.top) for box in event.boxes}
    (laptop,) = [box for box in event.boxes if "laptop" in box.phrase]
    assert places["mug"] == (0, 0) and (laptop.left, laptop.top) == pytest.approx((1 / 3, 1 / 3))
