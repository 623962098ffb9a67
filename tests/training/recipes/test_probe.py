"""What keeps a new model from overfitting: the concept probe, and the localizer's shortlist."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.annotations.reading import read_annotations
from tests.support import planted
from training.data.dataset import AnnotatedVideos
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.losses import proposal_losses, training_losses
from training.recipes.ecsl.probe import ConceptProbe
from training.recipes.ecsl.recipe import EcslRecipe
from training.run.checkpoint import CHECKPOINT, read_checkpoint, write_checkpoint
from training.run.distributed import init_distributed

CONFIG = TrainConfig(width=32, dropout=0)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    planted.write_training_set(folder := tmp_path_factory.mktemp("probe"), 80)
    return AnnotatedVideos(read_annotations(folder / "sentences.json"), folder / "features", 8)


@torch.no_grad()
def peaks_inside(trained):
    """The share of unseen videos' sentences whose best frame lies in their event."""
    inside = []
    for video in planted.videos(20, seed=1):
        features = torch.tensor(video.features)[None]
        encoded = trained.model.encode(features, torch.tensor([features.shape[1]]))
        for sentence, (first, stop) in zip(video.sentences, video.segments, strict=True):
            tokens = torch.tensor([[trained.vocabulary.encode(sentence)]])
            located = trained.model.localize(encoded.concept_frames, encoded.present, tokens)
            inside.append(first <= located.similarity.argmax() < stop)
    return np.mean(inside)


def test_a_new_localizer_finds_events_before_its_first_step(source):
    probed = EcslRecipe(source, CONFIG).init_model()
    plain = EcslRecipe(source, replace(CONFIG, probe_weight=0)).init_model()
    assert peaks_inside(probed) > 0.9 > 0.6 > peaks_inside(plain)


@torch.no_grad()
def test_the_probes_loss_ignores_level_scale_and_padding(source):
    trained = EcslRecipe(source, CONFIG).init_model()
    probe = ConceptProbe(source, trained.vocabulary)
    batch = Batcher(source, trained.vocabulary, CONFIG)(0)
    _, _, similarity, video = training_losses(trained.model, batch, CONFIG, True)
    loss = probe.loss(similarity, video, batch.tokens)
    assert loss < 0.1 and probe.loss(-similarity, video, batch.tokens) > 1.9
    changed = torch.where(video.present[:, None], 3 * similarity + 1, 99)
    assert not video.present.all()
    torch.testing.assert_close(probe.loss(changed, video, batch.tokens), loss)


@torch.no_grad()
def test_the_captioner_picks_among_the_localizers_best(source):
    trained = EcslRecipe(source, CONFIG).init_model()
    model, batch = trained.model, Batcher(source, trained.vocabulary, CONFIG)(0)
    losses = proposal_losses(model.captioner, model.encode(*batch[:2]).values, batch).sum(-1)
    one, three, every = (
        losses.gather(1, training_losses(model, batch, config, False).chosen[:, None])[:, 0]
        for config in (replace(CONFIG, shortlist=count) for count in (1, 3, 15))
    )
    torch.testing.assert_close(every, losses.amin(1))
    assert one.sum() > three.sum() > every.sum()


def test_fine_tuning_has_neither(source):
    start, totals = EcslRecipe(source, CONFIG).init_model(), []
    for settings in ({}, {"probe_weight": 0, "shortlist": 15}):
        recipe = EcslRecipe(source, replace(CONFIG, warmup=0, rehearsal=0, **settings), start)
        (stage,) = recipe.stages(recipe.init_model(), init_distributed("cpu"))
        totals.append(stage.loss(0).total)
    assert torch.equal(*totals)


def test_a_run_from_before_them_resumes_only_without_them(eventcap, flags, tmp_path):
    flags, without = [*flags, "--output", tmp_path / "run"], ["--probe-weight=0", "--shortlist=15"]
    assert eventcap("train", *flags, *without).status == 0
    saved = read_checkpoint(path := tmp_path / "run" / CHECKPOINT)
    del saved.progress.settings["probe_weight"], saved.progress.settings["shortlist"]
    write_checkpoint(saved, path)
    assert "shortlist 15, not 3" in eventcap.refused("train", *flags)
    assert "already finished" in eventcap("train", *flags, *without).err
