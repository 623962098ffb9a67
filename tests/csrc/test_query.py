"""Reading a sentence, and judging frames by it: csrc/query.h."""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.base.constants import EC
from engine.graphs.pretrained import SIGLIP
from engine.graphs.text import packaged
from engine.kernels.ops import split_words
from engine.kernels.query import Judge, Lexicon, denies
from engine.kinds.queries import Query
from training.recipes.matching import judge as fitting
from training.recipes.matching.lexicon_file import LexiconData
from training.recipes.starter.synthetic_frames import unit

SAMPLES = Path(__file__).parents[1] / "formats"
WIDTH = 24
TERMS = {"dog": (0, -1), "sofa": (1, -1), "lying": (2, 2), "lies": (2, 2), "is": (-1, -1)}


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon(packaged(SIGLIP, ".lexicon").read_bytes(), 768)


def claims(lexicon, sentence):
    return [each for each in Judge(lexicon, sentence).texts if not each.startswith("a photo of")]


@pytest.mark.parametrize(
    ("sentence", "present", "absent"),
    [
        ("a parking lot without any cars", "a parking lot", ["a car"]),
        ("A Street With NO Cars.", "a street", ["a car"]),
        ("a street without cars, bikes or people", "a street", ["a car", "a bike", "a person"]),
        ("a room with no people in it", "a room", ["a person"]),
        ("there is no one at the door", "a door", ["a person"]),
        ("a man without a helmet rides a bike", "a man rides a bike", ["a helmet"]),
        ("a woman who isn\u2019t smiling", "a woman", ["a woman smiling"]),
        ("a kitchen with nobody cooking", "a kitchen", ["a person cooking"]),
        ("a road with no stop sign", "a road", ["stop sign"]),
        ("the room is empty", "the room is empty", ["a person"]),
        ("an empty street", "an empty street", ["a person", "a vehicle"]),
        ("an empty glass", "an empty glass", ["a full glass"]),
    ],
)
def test_what_is_denied_is_looked_for_apart(lexicon, sentence, present, absent):
    assert claims(lexicon, sentence) == [present, *absent] and denies(sentence, False)


@pytest.mark.parametrize(
    "sentence",
    [
        "no-bake cookies",
        "a no parking sign",
        "no smoking sign",
        'a sign that says "do not enter"',
        "not only a dog but a cat",
        "men empty a bin",
        "a sugar-free drink",
        "bus no. 5",
        "a knot in a notebook",
    ],
)
def test_what_only_looks_like_a_denial_is_taken_as_it_is(lexicon, sentence):
    assert claims(lexicon, sentence)[0] == sentence and not denies(sentence, False)


@pytest.mark.parametrize(
    "sentence",
    [
        "a dog that never barks",
        "a room that is not empty",
        "a man without a hat and a woman",
        "not all the cars",
        "the car is not moving",
        "any animal except a dog",
        "a car-free street",
        "an almost empty street",
        "no smoking",
        "the person is gone",
        "a room -people",
        "a peopleless room",
        "without",
    ],
)
def test_a_denial_that_could_be_misread_is_refused(lexicon, sentence):
    with pytest.raises(ValueError, match="not certain"):
        Judge(lexicon, sentence)


@pytest.mark.parametrize(
    ("sentence", "wanted"),
    [
        ("a man is lying on the floor", ["man", "lying", "floor"]),
        ("a vase is sitting on a table", ["vase", "table"]),
        ("a hot dog next to a sea lion", ["hot dog", "sea lion"]),
        ("a camera", ["camera"]),
    ],
)
def test_a_sentence_is_divided_into_what_a_frame_must_show(lexicon, sentence, wanted):
    words = split_words(sentence)
    assert [" ".join(words[each.first : each.stop]) for each in lexicon.parts(sentence)] == wanted


def embed(texts):
    seeds = (zlib.crc32(each.encode()) for each in texts)
    return unit(np.array([np.random.default_rng(s).normal(size=WIDTH) for s in seeds], "f"))


@pytest.fixture
def made_up():
    """A small lexicon's data, and statistics to go with it."""
    random = np.random.default_rng(0)
    rows = 0.05 * random.normal(size=(40, WIDTH)).astype(np.float32)
    traits = np.zeros((3, EC.TRAITS), np.float32)
    traits[:, :3], traits[2, 3], traits[0, 5] = random.normal(size=(3, 3)), 1, 1
    rivals = np.array([[(at + 1) % 3, (at + 2) % 3] * 4 for at in range(3)])
    data = LexiconData(TERMS, 60 * rows[:3], traits, rivals, rows[3:33], rows[:0], *rows[33:37])
    return data, (np.vstack([data.taken_off, unit(rows[37]), rows[38:]]), 0.001)


def test_the_kernels_judge_as_the_fit_did(made_up):
    (data, statistics), sentence = made_up, "a dog lies on a zorbing sofa"
    torch.manual_seed(0)
    model, witness = fitting.Judge(), fitting.Witness(data, statistics, embed)
    frames = unit(
        embed(list("abcdefgh")) * 0.3 + embed([sentence]) * np.linspace(0, 0.1, 8)[:, None]
    )
    frames = frames.astype(np.float32)
    scores = (frames - data.mean_frame) @ data.probes.T
    evidence = witness(sentence, frames, scores, witness.phrases(sentence))
    wanted = model(fitting.Batch.of([evidence])).detach().numpy()

    judge = Judge(Lexicon(data.stored(model.arrays()), WIDTH), sentence)
    found = Query(sentence, (), judge.prepare(embed, statistics), judge=judge).match(frames)
    assert np.ptp(wanted) > 2
    np.testing.assert_allclose(np.log(found / (1 - found)), wanted, atol=0.1)


def test_a_lexicon_that_is_cut_short_or_of_another_width_is_refused(made_up):
    stored = made_up[0].stored(fitting.Judge().arrays())
    for length in (3, 20, 500, len(stored) // 2, len(stored) - 1):
        with pytest.raises(ValueError, match="damaged"):
            Lexicon(stored[:length], WIDTH)
    with pytest.raises(ValueError, match="another backbone"):
        Lexicon(stored, WIDTH + 1)


def test_a_lexicon_of_the_first_format_opens():
    lexicon = Lexicon((SAMPLES / "lexicon-1.bin").read_bytes(), WIDTH)
    assert [each.concept_id for each in lexicon.parts("a dog lies on a sofa")] == [0, 2, 1]
