"""What `vsa` is taught to write on a box, its loss, and Flickr8k's files."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import cross_entropy

from engine.kernels.abi import END, START
from engine.kinds.vsa.reference import ReferenceVsa
from engine.model.manifest import Sizes
from engine.model.vocabulary import pad_words
from tests.support import media, scenes
from training.models.cell import CellCaptioner
from training.recipes.shipped_vsa.box_phrases import mentions
from training.recipes.shipped_vsa.colours import box_colours
from training.recipes.vsa.captioning import WordTables, captioning_loss
from training.recipes.vsa.flickr8k import Flickr8k, anchor_boxes
from training.recipes.vsa.labels import classes_named, plain_phrases
from training.recipes.vsa.phrases import named_by_class, with_class
from training.recipes.vsa.word_vectors import in_space_of
from training.run.checkpoint import load_trained

LABELS = "N/A", "person", "orange", "dining table"


def test_the_packed_loss_is_that_of_one_step_after_another():
    torch.manual_seed(0)
    captioner = CellCaptioner(Sizes(1, 400, 1, 8), 1, 0.5).eval()
    sentences, (context, hidden) = [(5, 399), (7, 8, 9, 7), (6,)], torch.randn(2, 3, 8)
    logits = []
    for words, own, state in zip(sentences, context, hidden[:, None], strict=True):
        for previous in (START, *words):
            found, state = captioner.step(own, torch.tensor(previous), tuple(state))
            logits.append(found)
    targets = torch.tensor([each for words in sentences for each in (*words, END)])
    tokens = torch.from_numpy(pad_words(sentences, 4))
    torch.testing.assert_close(
        captioning_loss(captioner, context, hidden, tokens, WordTables()),
        cross_entropy(torch.stack(logits), targets),
    )


def test_a_box_loses_a_phrase_of_another_class_and_gets_its_own_name():
    assert plain_phrases(LABELS) == {1: "a person", 2: "an orange", 3: "a table"}
    man, tables, forklift = 0, 1, 2
    names = classes_named(["man", "tables", "forklift"], LABELS)
    runs = [(1, (man,)), (2, (man,)), (3, (man, tables)), (4, (forklift,))]
    found = named_by_class(runs, {1: 1, 2: 2, 3: 3, 4: 3}, names, {2: (7, 8)})
    assert found == [runs[0], runs[2], runs[3], (2, (7, 8))]


def test_a_class_that_no_sentence_names_is_written_on_its_box(
    eventcap, tiny_siglip, tiny_detr, tmp_path
):
    detector = shutil.copytree(tiny_detr.folder, tmp_path / "detr")
    config = json.loads((detector / "config.json").read_text())
    config["id2label"] = dict(enumerate(LABELS[1:]))
    (detector / "config.json").write_text(json.dumps(config))
    (tmp_path / "images").mkdir()
    for at, frame in enumerate(media.moving_frames(4)):
        Image.fromarray(frame).save(tmp_path / "images" / f"{at}.png")
    captions = {f"{at}.png": [scenes.PHRASES[at]] for at in range(4)}
    (tmp_path / "captions.json").write_text(json.dumps(captions))
    flags = "--kind vsa --width 16 --detections 2 --hold-out 0 --dropout 0 --learning-rate 2e-2"
    result = eventcap(
        *("train", *flags.split(), "--alignment-steps", 2, "--captioner-steps", 150),
        *("--annotations", tmp_path / "captions.json", "--images", tmp_path / "images"),
        *("--backbone", tiny_siglip.folder, "--detector", detector, "--output", tmp_path / "run"),
        *("--word-vectors", scenes.write_word_vectors(tmp_path / "words")),
    )
    assert result.status == 0
    trained, rows = load_trained(tmp_path / "run"), np.load(tmp_path / "run/features/0.npy")[0]
    assert trained.manifest.regions.labels == LABELS[1:]
    assert rows[:, -3:].sum(1).tolist() == [0, 1, 1]
    boxes = with_class(rows[[1, 1], 5:], trained.model.visual, np.array([1, 2]))
    _, *said = ReferenceVsa(trained.model, trained.manifest).caption(
        [np.vstack([rows[0, 5:], boxes])], 3
    )
    assert [trained.vocabulary.decode(each.words) for each in said] == ["an orange", "a table"]


def test_new_words_are_mapped_into_the_models_own_vectors():
    random = np.random.default_rng(0)
    table = random.normal(size=(210, 6)).astype(np.float32)
    own = table @ random.normal(size=(6, 4)).astype(np.float32)
    found = in_space_of(own[:200], table)
    np.testing.assert_array_equal(found[:200], own[:200])
    np.testing.assert_allclose(found[200:], own[200:], atol=0.15)


def test_only_what_two_sentences_say_of_a_person_or_dog_is_taught():
    sentences = [
        "a guy in a red t shirt walks a white and black dog",
        "a man in a blue boat and a woman with a dog",
        "a man in a blue boat",
    ]
    assert list(mentions(sentences)) == [
        ("person", "a man in red"),
        ("dog", "a black and white dog"),
    ]


def test_a_box_has_a_colour_only_if_that_fills_it():
    stripes = np.array([[200, 20, 30], [30, 60, 200], [128, 128, 128], [250, 250, 250]], np.uint8)
    boxes = np.array(
        [[0, 0, 0.3, 1], [0.25, 0, 0.5, 1], [0.5, 0, 0.75, 1], [0.8, 0, 1, 1], [0, 0, 1, 1]]
    )
    found = box_colours(np.tile(stripes.repeat(14, 0), (56, 1, 1)), boxes)
    assert found == ["red", "blue", None, "white", None]


def test_a_stray_name_in_a_split_is_left_out_with_a_warning(tmp_path, caplog):
    (tmp_path / "Flickr8k.token.txt").write_text("a.jpg#0\tA dog .\r\na.jpg#1\tA cat .\r\n")
    (tmp_path / "Flickr_8k.testImages.txt").write_text("a.jpg\nstray.jpg\n")
    (example,) = Flickr8k(tmp_path, tmp_path, 1).split("test")
    assert example.sentences == ["A dog .", "A cat ."] and "stray.jpg" in caplog.text


@pytest.mark.parametrize("name", ["a.jpg", "b.jpg"])
def test_anchors_lie_inside_the_picture_after_the_whole(name):
    boxes = anchor_boxes(name)
    assert boxes.shape == (20, 5) and boxes[0].tolist() == [0, 0, 1, 1, 1]
    assert boxes.min() >= 0 and boxes.max() <= 1 and (boxes[:, :2] < boxes[:, 2:4]).all()
    np.testing.assert_array_equal(boxes, anchor_boxes(name))
