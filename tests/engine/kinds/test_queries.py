"""Finding any words, or a picture, in one video."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.cli.demo import demo_videos
from engine.kernels.query import query_direction
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.media.files.video import VideoReader
from tests.support import planted
from tests.support.reading import SENTENCES, footage
from training.recipes.starter.embedding_statistics import statistics_json


@pytest.fixture(scope="module")
def captioner(reading_model):
    return Captioner(reading_model.folder, backbone=reading_model.backbone)


def times(events):
    return [(each.start, each.end) for each in events]


@pytest.mark.parametrize("engine", ["ort", "torch", "reference"])
def test_words_that_the_model_does_not_know_are_found(reading_model, captioner, engine):
    video = footage(captioner, (12, None), (9, 0), (20, 2), (7, 1))
    own = Captioner(reading_model.folder, engine, backbone=reading_model.backbone)
    found = [own.locate(video, each, top_k=3, min_confidence=0.5) for each in SENTENCES]
    assert list(map(times, found)) == [[(12, 21)], [(41, 48)], [(21, 41)], []]


def test_without_a_threshold_the_nearest_place_is_given_as_unlikely(captioner):
    (place,) = captioner.locate(footage(captioner, (12, None), (9, 0)), SENTENCES[1])
    assert place.confidence < 0.1


def test_places_in_a_long_video_come_best_first_without_the_localizer(captioner, monkeypatch):
    scenes = [(100, None)] * 40
    scenes[5], scenes[30] = (100, 2, 0.1), (100, 2, 0.13)
    video, encoded, encode = footage(captioner, *scenes), [], GraphModelRunner.encode
    monkeypatch.setattr(
        GraphModelRunner,
        "encode",
        lambda self, videos: (encoded.extend(videos), encode(self, videos)),
    )
    found = captioner.locate(video, SENTENCES[2], top_k=5, min_confidence=0.5)
    assert times(found) == [(3000, 3100), (500, 600)]
    assert found[0].confidence > found[1].confidence
    assert not encoded


def test_features_need_not_be_of_unit_length(captioner):
    video = footage(captioner, (12, None), (9, 0, 0.08), (20, None))
    (scaled,), (unit,) = (captioner.locate(each, SENTENCES[0]) for each in (17 * video, video))
    assert times([scaled]) == times([unit])
    assert scaled.confidence == pytest.approx(unit.confidence, abs=1e-4)


def test_a_taught_word_counts_though_the_tower_makes_nothing_of_it(reading_model, tmp_path):
    video = planted.videos(1, seed=3)[0]
    folder = shutil.copytree(reading_model.folder, tmp_path / "tuned")
    manifest = json.loads((folder / "manifest.json").read_text())
    taught = list(range(4, manifest["sizes"]["vocabulary"]))
    manifest["fine_tuning"] = {"first_added": 4, "taught": taught}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    tuned = Captioner(folder, backbone=reading_model.backbone)
    for sentence, segment in zip(video.sentences, video.segments, strict=True):
        query = replace(pipeline_of(tuned).query(sentence), judge=None)
        query.direction[:] = 0
        assert times(tuned.locate(video.features, query, min_confidence=0.5)) == [segment]


def test_the_tower_loads_only_for_a_sentence(reading_model, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENTCAP_CACHE", str(tmp_path))
    own = Captioner(reading_model.folder, backbone=reading_model.backbone)
    own.caption(video := planted.videos(1, seed=3)[0].features)
    assert not list(tmp_path.rglob("text.onnx"))
    own.locate(video, "forklift")
    assert list(tmp_path.rglob("text.onnx"))


def test_a_backbone_without_a_tokenizer_says_what_is_left(eventcap, video_model, features_file):
    result = eventcap("locate", features_file, "a dog and a forklift", *video_model)
    assert result.status == 0 and result.out
    assert "spiece.model" in result.err and "does not know: and, forklift" in result.err


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ("?!", "no word"),
        ("犬が走る", "no word"),
        (" ", "no word"),
        (7, "a sentence is text"),
        (np.zeros((8, 8, 3)), "uint8"),
        (Path("missing.png"), "missing.png"),
    ],
)
def test_what_cannot_be_a_query_is_refused(captioner, wanted, cause):
    with pytest.raises(EventcapError, match=cause):
        captioner.locate(np.ones((4, planted.WIDTH), np.float32), wanted)


def test_the_starter_model_tells_present_from_absent(real_siglip, eventcap, tmp_path):
    videos = demo_videos()
    with VideoReader(Path(videos[1]), 0.5) as frames:
        Image.fromarray(list(frames)[1]).crop((150, 0, 1200, 700)).save(tmp_path / "this.jpg")
    # Only the best of each, since a man in a necktie is a weaker hit for the first.
    asked = ["--top-k", 1, "--sentence", "a bow tie", "--sentence", "A motherboard!", "--picture"]
    result = eventcap("locate", *videos, *asked, tmp_path / "this.jpg", "--format", "jsonl")
    hits = [json.loads(line) for line in result.out.splitlines()]
    assert [(Path(each["sentence"]).name, each["video"]) for each in hits] == [
        ("a bow tie", "carphone_pristine"),
        ("this.jpg", "bigbuckbunny"),
    ]
    assert "nothing matches 'A motherboard!'" in result.err


def test_every_sentence_is_put_on_one_scale():
    random = np.random.default_rng(0)
    frames = 5 + random.normal(size=(4000, 40)) * ([3] * 4 + [0.3] * 36)
    sentences = 1 + random.normal(size=(30, 40)) * random.uniform(0.2, 3, (30, 1))
    rest, *typical = json.loads(statistics_json(sentences, frames))
    found = np.array(
        [frames @ query_direction(each, (np.array(typical), rest)) for each in sentences]
    )
    np.testing.assert_allclose(found.mean(axis=1), 0, atol=1e-3)
    np.testing.assert_allclose(found.std(axis=1), 0.03, rtol=0.05)
