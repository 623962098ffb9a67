"""The packaged `densevidcap`, on made-up cells that show what its lexical model looks for."""

import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from engine import Captioner, SearchOptions
from engine.graphs.text import text_settings
from engine.kinds.queries import MATCH, Query, QueryEncoder
from engine.kinds.regions.rows import FEATURES, grid
from engine.kinds.registry import open_model
from engine.model.manifest import RESEARCH_ONLY
from tests.support.events import assert_same_events
from training.run.checkpoint import load_trained


@pytest.fixture(scope="module")
def rows():
    """A dog crosses the third row in frames 2 to 5 of 8, and a bed fills the top left two cells."""
    model = open_model("densevidcap")
    weights, concepts = load_file(model.path / "weights.safetensors"), model.vocabulary.concepts
    blank = -weights["lexical.weight"].mean(0)  # lowers every word
    dog, bed = (weights["lexical.weight"][concepts.index(each)] + blank for each in ("dog", "bed"))
    cells = np.tile(0.1 * blank / np.linalg.norm(blank), (8, 16, 1))
    cells[:, :2] = 0.4 * bed / np.linalg.norm(bed)
    cells[range(2, 6), range(8, 12)] = 0.4 * dog / np.linalg.norm(dog)
    cells += np.random.default_rng(0).normal(0, 0.001, cells.shape)
    cells += weights["feature_mean"] / (1 - model.manifest.sequences.tracking.contrast)
    return np.concatenate([np.tile(grid(16), (8, 1, 1)), cells], 2).astype(np.float32)


@pytest.fixture(autouse=True)
def seen(rows, monkeypatch):
    """Stands in for the text tower: how like a sentence with each word its thing's cells are."""
    likeness, cells = {"bed": 1, "dog": 1, "hound": 1}, rows[2][:, FEATURES]
    inverse = np.linalg.pinv(cells[[0, 8, 15]])  # of the bed, the dog, and a blank
    directions = {"bed": inverse[:, 0], "dog": inverse[:, 1], "hound": inverse[:, 1]}

    def query(encoder, sentence):
        own = (likeness[each] * directions[each] for each in sentence.split() if each in likeness)
        words = encoder._model.vocabulary.known(sentence)
        return Query(sentence, words, 2 * sum(own, 0 * inverse[:, 2]))

    monkeypatch.setattr(QueryEncoder, "_sentence", query)
    monkeypatch.setattr(QueryEncoder, "has_tower", True)
    return likeness


def test_each_thing_gets_its_own_time_boxes_and_sentence(rows):
    captioner = Captioner("densevidcap")
    bed, dog = captioner.caption(rows)
    assert "bed" in bed.sentence and (bed.start, bed.end) == (0, 8)
    assert {(box.left, box.right, box.bottom) for box in bed.boxes} == {(0, 0.5, 0.25)}
    assert "dog" in dog.sentence and (dog.start, dog.end) == (2, 6)
    assert [(box.time, box.left) for box in dog.boxes] == [(2.5 + at, at / 4) for at in range(4)]
    assert captioner.locate(rows, "a dog")[0].boxes == dog.boxes
    assert len(captioner.caption(rows, options=SearchOptions(no_overlaps=True))) == 1


def test_a_sentence_that_its_frames_do_not_show_goes_unless_it_is_the_best(rows, seen):
    captioner, apart = Captioner("densevidcap"), SearchOptions(no_overlaps=True)
    seen["bed"] = 0
    (dog,) = captioner.caption(rows)
    assert "dog" in dog.sentence and dog.confidence > MATCH
    assert captioner.caption(rows, options=apart) == [dog]
    assert captioner.describe(rows, [(0, 8)])[0].sentence == dog.sentence
    seen["dog"] = 0.1
    (doubtful,) = captioner.caption(rows)
    assert doubtful.sentence == dog.sentence and doubtful.confidence < MATCH


def test_without_a_text_tower_every_sentence_stays_and_a_note_says_so(
    rows, seen, monkeypatch, caplog
):
    seen["bed"] = 0
    monkeypatch.setattr(QueryEncoder, "has_tower", False)
    with caplog.at_level("INFO", "eventcap"):
        events = Captioner("densevidcap").caption(rows)
    assert len(events) == 2 and all(event.confidence > 0 for event in events)
    assert "no sentence is checked" in caplog.text


def test_a_search_finds_any_word_that_is_there_and_nothing_else(rows):
    locate = Captioner("densevidcap").locate
    assert locate(rows, "a cat", min_confidence=MATCH) == []
    (hound,) = locate(rows, "a hound", min_confidence=MATCH)  # a word that the model lacks
    assert [(box.time, box.left) for box in hound.boxes] == [(2.5 + at, at / 4) for at in range(4)]
    assert locate(rows[:1].repeat(8, 0), "a hound", min_confidence=MATCH) == []


def test_it_is_not_exported_without_its_text_tower(eventcap, tmp_path):
    flags = "--self-contained", "--no-text", "--output", tmp_path / "out"
    assert "needs the text tower" in eventcap.refused("export", "densevidcap", *flags)


def test_its_graphs_equal_the_reference(rows):
    found, wanted = (Captioner("densevidcap", each, "fp32") for each in ("ort", "reference"))
    assert_same_events([found.caption(rows)], [wanted.caption(rows)], 1e-4)


def test_fine_tuning_keeps_its_search_and_terms_and_learns_a_word(rows, eventcap, tmp_path):
    (tmp_path / "features").mkdir()
    for name in "ab":
        np.save(tmp_path / "features" / f"{name}.npy", rows)
    (tmp_path / "said.json").write_text(json.dumps({"a": ["a dingo runs"], "b": ["a bed"]}))
    flags = "--annotations", tmp_path / "said.json", "--features", tmp_path / "features"
    flags += "--lexical-steps", 1, "--captioner-steps", 1, "--hold-out", 0
    start = "--kind", "densevidcap", "--from", "densevidcap"
    assert eventcap("train", *start, *flags, "--output", tmp_path / "run").status == 0
    tuned, shipped = load_trained(tmp_path / "run"), open_model("densevidcap").manifest
    assert tuned.vocabulary.words[-1] == "dingo" and tuned.manifest.terms == RESEARCH_ONLY
    assert tuned.manifest.sequences == replace(shipped.sequences, checked=None)
    assert tuned.manifest.sizes.copy_concepts
    own = replace(open_model("densevidcap"), vocabulary=tuned.vocabulary)
    own = replace(own, manifest=replace(tuned.manifest, backbone=shipped.backbone))
    trusted = np.flatnonzero(text_settings(own).trust).tolist()
    assert tuned.vocabulary.decode(trusted) == "dingo"
