"""`--from`: new sentences are learned, and what the model knew is kept."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from engine.annotations.reading import read_annotations
from engine.kernels.abi import END, PAD
from engine.kernels.ops import Span, fixed_proposals
from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.model.manifest import Calibration, Tuning
from tests.support import planted
from tests.support.runs import stopping_at
from training.data.dataset import AnnotatedVideos
from training.recipes.ecsl import calibration
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.confidence import calibrated
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.distillation import distillation_loss
from training.recipes.ecsl.evidence import freeze_untaught
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.ecsl.synthetic import near_misses
from training.run.checkpoint import CHECKPOINT, Checkpoint, load_trained, write_checkpoint
from training.run.folder import BEST
from training.run.trainer import Trainer

NEW = "a robot welds the gate"
TUNING, CALIBRATION = Tuning(length_penalty=0.7, event_penalty=0.6), Calibration(2, 3, 1)


def write_new_kind(folder, count=4):
    """Videos of one new kind of event alone, in words that the model has never seen."""
    random = np.random.default_rng(11)
    clips = random.normal(size=planted.WIDTH) + random.normal(0, 0.4, (count + 1, 8, planted.WIDTH))
    (folder / "features").mkdir(exist_ok=True)
    for number in range(count):
        np.save(folder / "features" / f"{number}.npy", clips[number])
    (folder / "sentences.json").write_text(json.dumps({at: [NEW] for at in range(count)}))
    return clips[-1].astype(np.float32)


def command(run, folder):
    start = load_trained(run)
    manifest = replace(start.manifest, tuning=TUNING, calibration=CALIBRATION)
    old = Checkpoint(replace(start, manifest=manifest), None, {})
    write_checkpoint(old, folder / "old" / CHECKPOINT)
    data = "--annotations", folder / "sentences.json", "--features", folder / "features"
    return "train", *data, "--from", folder / "old"


def described(trained, features, segments):
    engine = ReferenceModelRunner(trained.model, trained.manifest)
    said = calibration.caption_and_localize(engine, features, [Span(*each) for each in segments])
    captions = (calibrated(*each, trained.manifest.calibration).caption for each in said)
    return [(trained.vocabulary.decode(each.words), each.confidence) for each in captions]


def share_kept(trained):
    right = [
        said == wanted
        for video in planted.videos(6, seed=9)
        for (said, _), wanted in zip(
            described(trained, video.features, video.segments), video.sentences, strict=True
        )
    ]
    return np.mean(right)


def test_a_model_keeps_every_weight_and_id_when_it_gains_words(planted_run, tmp_path):
    write_new_kind(tmp_path)
    videos = AnnotatedVideos(
        read_annotations(tmp_path / "sentences.json"), tmp_path / "features", 4
    )
    start = load_trained(planted_run)
    grown = EcslRecipe(videos, TrainConfig(width=32), start).init_model()
    assert grown.vocabulary.words == (*start.vocabulary.words, "gate", "robot", "welds")
    assert grown.vocabulary.concepts == (*start.vocabulary.concepts, "gate", "robot", "weld")
    for name, old in start.model.state_dict().items():
        assert torch.equal(grown.model.state_dict()[name][: len(old)], old), name


def test_the_manifest_says_which_words_every_round_added_and_taught(planted_run, tmp_path):
    write_new_kind(tmp_path)
    first = trained = load_trained(planted_run)
    assert first.manifest.fine_tuning is None
    for sentence in ("a robot welds the gate", "the dog welds a hinge"):
        videos = AnnotatedVideos({"0": [sentence], "1": [sentence]}, tmp_path / "features", 4)
        trained = EcslRecipe(videos, TrainConfig(width=32), trained).init_model()
    record, vocabulary = trained.manifest.fine_tuning, trained.vocabulary
    assert vocabulary.decode(range(record.first_added, len(vocabulary))) == "gate robot welds hinge"
    assert vocabulary.decode(record.taught) == "dog gate robot welds hinge"


def test_one_video_is_learned_and_only_rehearsal_keeps_the_rest(eventcap, planted_run, tmp_path):
    unseen = write_new_kind(tmp_path, 1)
    flags = *command(planted_run, tmp_path), "--steps", 50, "--learning-rate", 1e-2
    result = eventcap(*flags, "--output", tmp_path / "run")
    assert "3 new words: gate robot welds" in result.err and "nan" not in result.err
    tuned = load_trained(tmp_path / "run")
    assert described(tuned, unseen, [(0, 8)])[0][0] == NEW
    old = planted.videos(1, seed=9)[0]
    before, after = (
        [confidence for _, confidence in described(each, old.features, old.segments)]
        for each in (load_trained(tmp_path / "old"), tuned)
    )
    np.testing.assert_allclose(after, before, atol=0.15)
    assert share_kept(tuned) >= 0.9
    assert tuned.manifest.tuning == TUNING
    assert tuned.manifest.calibration not in (None, CALIBRATION)

    flags += "--rehearsal", 0, "--output", tmp_path / "plain"
    assert "at least two" in eventcap.refused(*flags)
    write_new_kind(tmp_path, 2)
    assert eventcap(*flags).status == 0
    assert share_kept(load_trained(tmp_path / "plain")) < 0.5


@torch.no_grad()
def new_words_evidence(trained, features):
    """(frames, the 3 new words)."""
    values = trained.model.encode(
        torch.tensor(features)[None], torch.tensor([len(features)])
    ).values
    return trained.model.captioner.word_bias(values[0])[:, -3:]


def test_with_the_evidence_head_new_words_stay_with_their_subject(
    eventcap, evidence_model, tmp_path
):
    unseen = write_new_kind(tmp_path, 2)
    # A word's logit moves by the width times the rate, and this model is an eighth of the starter.
    flags = *command(evidence_model, tmp_path), "--steps", 80, "--learning-rate", 4e-2
    assert eventcap(*flags, "--output", tmp_path / "run").status == 0
    tuned = load_trained(tmp_path / "run")
    for own in (tmp_path / "features").iterdir():
        frames = np.load(own).astype(np.float32)
        assert NEW in dict(described(tuned, frames, fixed_proposals(len(frames))))
    assert share_kept(tuned) >= share_kept(load_trained(evidence_model)) - 0.1
    for video in planted.videos(6, 9):
        for sentence, _ in described(tuned, video.features, video.segments):
            assert not {"robot", "welds", "gate"} & set(sentence.split())

    videos = AnnotatedVideos({"0": [NEW], "1": [NEW]}, tmp_path / "features", 2)
    tied = EcslRecipe(videos, TrainConfig(width=32), load_trained(evidence_model)).init_model()
    assert new_words_evidence(tied, unseen).min() > 0.5
    elsewhere = torch.cat(
        [new_words_evidence(tied, each.features) for each in planted.videos(6, 9)]
    )
    assert elsewhere.mean() < -3 and (elsewhere < 0).float().mean() > 0.8

    said, weights = set(tuned.vocabulary.encode(NEW)), tuned.model.captioner.state_dict()
    for name, old in load_trained(evidence_model).model.captioner.state_dict().items():
        moved = (weights[name][: len(old)] != old).reshape(len(old), -1).any(1)
        assert set(moved.nonzero()[:, 0].tolist()) <= (said if "output" in name else set()), name


@pytest.mark.parametrize(("count", "trains"), [(49, False), (50, True)])
def test_only_a_large_set_trains_the_lstms(evidence_model, count, trains):
    trained = load_trained(evidence_model)
    freeze_untaught(trained, [f"a dog {number}" for number in range(count)] * 2)
    assert trained.model.captioner.lstm2.weight_hh.requires_grad == trains


@torch.no_grad()
def test_a_near_miss_shares_only_its_frames_evidence_for_the_caption(evidence_model):
    model = load_trained(evidence_model).model
    torch.manual_seed(0)
    own, scenes = (normalize(torch.randn(64, count, planted.WIDTH), dim=-1) for count in (1, 2))
    tokens, mean = torch.tensor([[5, 6, 5, END, PAD]] * 64), model.feature_mean
    misses = near_misses(model, mean + own, tokens, mean + scenes) - mean
    words = (model.captioner.evidence.weight[[5, 6]] @ model.project.weight).T
    torch.testing.assert_close(misses @ words, own.expand_as(misses) @ words, atol=1e-4, rtol=0)
    assert 0.3 < (normalize(misses, dim=-1) * own).sum(-1).mean() < 0.6


def test_a_model_has_nothing_to_rehearse_from_itself(evidence_model, tmp_path):
    write_new_kind(tmp_path)
    start = load_trained(evidence_model)
    videos = AnnotatedVideos({"0": ["a dog"], "1": ["the ball"]}, tmp_path / "features", 2)
    batch = Batcher(videos, start.vocabulary, TrainConfig())(0)
    start.model.localizer.bias.data.fill_(-50)  # so that the new sentences match nothing
    assert abs(distillation_loss(start.model, start.model, batch).item()) < 1e-4


def test_a_stopped_run_keeps_its_length_and_ends_as_an_unbroken_one(
    eventcap, planted_run, tmp_path, monkeypatch
):
    write_new_kind(tmp_path)
    monkeypatch.setattr(calibration, "_SYNTHETIC_VIDEOS", 2)
    flags = *command(planted_run, tmp_path), "--hold-out", 0.25, "--report-every", 2
    assert eventcap(*flags, "--steps", 4, "--output", tmp_path / "whole").status == 0
    monkeypatch.setattr(Trainer, "step", stopping_at(2))
    assert eventcap(*flags, "--steps", 4, "--output", tmp_path / "run").status == 130
    monkeypatch.setattr(Trainer, "step", stopping_at(None))
    assert "after step 2 of 4" in eventcap(*flags, "--output", tmp_path / "run").err
    for file in ("checkpoint.safetensors", BEST):
        found, wanted = (load_trained(tmp_path / each / file) for each in ("run", "whole"))
        assert found.manifest == wanted.manifest and found.manifest.calibration != CALIBRATION
        weights = found.model.state_dict(), wanted.model.state_dict()
        torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_the_widths_must_be_the_models(eventcap, flags, planted_run, tmp_path):
    flags = "train", *flags[:4], "--output", tmp_path / "run", "--from"
    assert "24 wide, and the model to fine-tune takes 768" in eventcap.refused(*flags, "starter")
    assert "keeps the model's width" in eventcap.refused(*flags, planted_run, "--width", 64)
