"""The MSR-VTT table's splits and scores, and how the shipped `densevidcap` is made."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from engine.kernels.abi import END, START
from engine.model.folder import STARTER
from engine.model.manifest import Sizes
from engine.model.vocabulary import pad_words
from tests.support import media
from training.models.densevidcap import DenseVidCap
from training.papers.msrvtt_frames import MsrvttFrames
from training.papers.msrvtt_shipped import copy_starter, detail
from training.papers.msrvtt_teacher import Teacher
from training.recipes.densevidcap.cider import Cider, consensus
from training.run.checkpoint import load_trained
from training.scoring.ngrams import cider

REFERENCES = [
    ["a dog runs on the grass", "a dog is running", "a brown dog runs and runs", "hello"],
    ["a man cooks rice", "someone cooks rice in a pot"],
    ["a man is running on the road", "a runner"],
]


def test_each_clip_stays_in_its_official_split(tmp_path, monkeypatch):
    for clip, shot in [(6512, 2), (6512, 10), (6513, 0), (7009, 0), (7020, 0)]:
        folder = tmp_path / "pairs" / f"set_video{clip}-shot{shot}_0"
        folder.mkdir(parents=True)
        Image.new("RGB", (16, 8), (10 * shot,) * 3).save(folder / "both.jpg")
    named = {f"video{clip}": [f"clip {clip}"] for clip in (1, 6512, 6513, 7009)}
    (tmp_path / "text_only.json").write_text(json.dumps(named))
    (tmp_path / "clips.json").write_text('{"video7020": {"split": "train", "captions": ["a"]}}')
    (tmp_path / "clips").mkdir()
    media.write_video(tmp_path / "clips" / "video7020.mp4", media.moving_frames(8))
    monkeypatch.setattr(
        MsrvttFrames, "_embedded", lambda _, pictures: np.array([each.mean() for each in pictures])
    )
    data = MsrvttFrames(tmp_path, tmp_path / "pairs", tmp_path / "work", 1)
    assert data.training() == {"video6512": pytest.approx([20], abs=2)}  # shot 2 is before 10
    clips, sentences = data.validation()
    assert list(clips) == ["video6513", "video7009"] and sentences == [["clip 6513"], ["clip 7009"]]
    assert len(data.test()[0]["video7020"]) == 4


def test_the_sparse_cider_is_the_evaluators():
    written = ["a dog runs and runs and runs", "rice", "a man is on the moon"]
    found = Cider(REFERENCES)([*written, written[0]], [0, 1, 2, 0])
    assert found[:3].mean() == pytest.approx(cider(written, REFERENCES), rel=1e-5)
    assert found[3] == found[0]


def test_ciders_factors_nearly_give_its_scores():
    scorer, written = Cider(REFERENCES), ["a dog runs", "someone cooks rice", "a man on the moon"]
    said, wanted = scorer.factors(written)
    exact = [scorer([each] * 3, [0, 1, 2]) for each in written]
    np.testing.assert_allclose((said @ wanted.T).toarray(), exact, rtol=0.15)


def test_the_teacher_says_what_similar_clips_agree_on():
    common = ["a dog runs", "someone cooks rice"]
    references = [[f"clip {at}", common[at % 2]] for at in range(8)]
    features = np.eye(8, dtype=np.float32) + np.eye(8, dtype=np.float32)[[0, 1] * 4]
    assert Teacher(features, references)(np.eye(2, 8, dtype=np.float32)) == common


def test_consensus_favours_the_sentences_that_agree():
    assert consensus(REFERENCES, 0)[0].tolist() == [0.25] * 4
    chances = consensus(REFERENCES, 2)[0]
    assert chances.sum() == pytest.approx(1) and chances[3] < chances[:3].min() / 4


@pytest.mark.parametrize("evidence", [False, True])
def test_the_loss_is_that_of_the_steps(evidence):
    torch.manual_seed(0)
    model = DenseVidCap(Sizes(6, 12, 2, 8, copy_concepts=evidence)).eval()
    for each in model.parameters():
        each.data.normal_()
    sentences, features, losses = [(4, 5), (6, 7, 8, 4), (9,)], torch.randn(3, 2, 6), []
    for own, words in zip(features, sentences, strict=True):
        context, state = model.start(own[None])
        for previous, word in zip((START, *words), (*words, END), strict=True):
            logits, state = model.captioner.step(context, torch.tensor([previous]), state)
            losses.append(-logits.log_softmax(1)[0, word])
    found = model.captioner.loss(*model.start(features), torch.from_numpy(pad_words(sentences, 4)))
    torch.testing.assert_close(found, torch.stack(losses).mean())


@torch.no_grad()
def test_the_copy_says_of_a_cell_what_the_starter_says_of_a_picture():
    starter = load_trained(STARTER)
    theirs, model = starter.model, DenseVidCap(starter.manifest.sizes).eval()
    copy_starter(theirs, model, torch.eye(768))
    cell = torch.randn(1, 1, 768, generator=torch.manual_seed(0))
    video = theirs.encode(cell + theirs.feature_mean, torch.tensor([1]))
    torch.testing.assert_close(
        model.concept_logits(cell)[0], video.concept_logits, atol=0.01, rtol=0
    )
    (context, state), their_state = model.start(cell), theirs.captioner.initial_state(1)
    keys = theirs.captioner.attention.key(video.values)
    for word in torch.tensor([[START], [4], [9]]):
        found, state = model.captioner.step(context, word, state)
        wanted, their_state = theirs.captioner.step(
            video.values, keys, video.present, word, their_state
        )
        torch.testing.assert_close(found, wanted, atol=0.01, rtol=0)


def test_only_a_cell_with_something_in_it_has_detail():
    picture = np.full((224, 224, 3), 200, np.uint8)
    picture[60:108, 116:164] = np.random.default_rng(0).integers(256, size=(48, 48, 1))
    assert np.flatnonzero(detail(picture) > 0.1).tolist() == [6]
