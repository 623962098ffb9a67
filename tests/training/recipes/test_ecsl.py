import json

import numpy as np
import pytest
import torch

from engine.annotations.reading import read_annotations
from engine.kernels.abi import END, START
from tests.support import planted
from training.data.dataset import AnnotatedVideos
from training.data.lexicon import build_vocabulary
from training.models.masks import span_mask
from training.recipes.ecsl.batches import Batcher
from training.recipes.ecsl.config import TrainConfig
from training.recipes.ecsl.losses import training_losses
from training.recipes.ecsl.recipe import EcslRecipe
from training.recipes.ecsl.teacher_forcing import token_losses, unroll_video_gates
from training.run.checkpoint import load_trained


@pytest.fixture
def source(flags, tmp_path):
    return AnnotatedVideos(read_annotations(tmp_path / "sentences.json"), tmp_path / "features", 4)


def test_concepts_are_the_lemmas_of_verbs_and_nouns():
    vocabulary = build_vocabulary(
        ["Two men are quickly slicing the onions", "he slices his onion in a tall"], 99, 99
    )
    assert {"man", "slice", "onion"} <= set(vocabulary.concepts)
    assert not {"be", "quickly", "the", "he", "his", "in", "tall", "onions"} & set(
        vocabulary.concepts
    )


def test_a_concept_is_a_verb_or_a_noun_by_its_use():
    sentences = ["a man plays with the dog", "two dogs are running in a park", "slice the onion"]
    verbs, nouns = (
        build_vocabulary(sentences, 99, 99, each).concepts for each in ("verbs", "nouns")
    )
    assert set(verbs) == {"play", "run", "slice"}
    assert set(nouns) >= {"man", "dog", "park", "onion"} and not set(verbs) & set(nouns)


@torch.no_grad()
def test_shared_teacher_forcing_equals_the_plain_equations(either_model, source):
    trained = load_trained(either_model)
    batch, captioner = (
        Batcher(source, trained.vocabulary, TrainConfig())(0),
        trained.model.captioner,
    )
    values = trained.model.encode(batch.features, batch.lengths).values
    keys, masks = captioner.attention.key(values), span_mask(batch.proposals, values.shape[1])
    video_gates = unroll_video_gates(
        captioner,
        values,
        torch.arange(60) // 15,
        batch.proposals.flatten(0, 1),
        batch.tokens.shape[1] + 1,
    )
    found = token_losses(
        captioner, video_gates, batch.tokens, batch.video_index[:, None] * 15 + torch.arange(15)
    )
    for losses, tokens, video in zip(found, batch.tokens, batch.video_index, strict=True):
        words, state, wanted = tokens[tokens > 0].tolist(), captioner.initial_state(15), 0
        for previous, word in zip([START, *words], [*words, END], strict=True):
            logits, state = captioner.step(
                values[video], keys[video], masks[video], torch.full((15,), previous), state
            )
            wanted -= logits.log_softmax(-1)[:, word]
        torch.testing.assert_close(losses.sum(-1), wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("warming_up", [True, False])
def test_a_trained_model_chooses_proposals_inside_the_event(planted_run, source, warming_up):
    trained, videos = load_trained(planted_run), planted.videos(6, seed=0)
    batch = Batcher(source, trained.vocabulary, TrainConfig())(0)
    chosen = training_losses(trained.model, batch, TrainConfig(), warming_up).chosen
    for tokens, video_index, proposal in zip(batch.tokens, batch.video_index, chosen, strict=True):
        video = next(
            each for each in videos if each.features[0, 0] == batch.features[video_index, 0, 0]
        )
        start, end = video.segments[
            video.sentences.index(trained.vocabulary.decode(tokens[tokens > 0].tolist()))
        ]
        first, stop = batch.proposals[video_index, proposal].tolist()
        assert min(end, stop) - max(start, first) >= (stop - first) / 2


def test_each_loss_trains_its_own_parts(source):
    config = TrainConfig(width=16)
    trained = EcslRecipe(source, config).init_model()
    losses, *_ = training_losses(
        trained.model, Batcher(source, trained.vocabulary, config)(0), config, False
    )
    names, parameters = zip(*trained.model.named_parameters(), strict=True)
    reached = {}
    for name, loss in losses._asdict().items():
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        reached[name] = {n for n, g in zip(names, gradients, strict=True) if g is not None}
    assert set().union(*reached.values()) == set(names)
    assert {"isab.gather.query.weight", "concepts.classify.weight"} <= reached["captioning"]
    assert {"localizer.scale", "localizer.importance.weight"} <= reached["localization"]
    assert {"localizer.embed.weight", "concepts.embed.weight"} <= reached["contrastive"]
    assert all(name.startswith("concepts.") for name in reached["mil"])


def test_timestamps_change_nothing(eventcap, flags, tmp_path):
    eventcap("train", *flags, "--output", tmp_path / "plain")
    plain = json.loads((tmp_path / "sentences.json").read_text())
    timed = {
        f"v_{name}": {"sentences": own, "timestamps": [[9, 1]] * len(own)}
        for name, own in plain.items()
    }
    (tmp_path / "sentences.json").write_text(json.dumps(timed), "utf-8-sig")
    eventcap("train", *flags, "--output", tmp_path / "timed")
    first, second = (
        (tmp_path / run / "checkpoint.safetensors").read_bytes() for run in ("plain", "timed")
    )
    assert first == second


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "features" / "clip2.npy").unlink(), "'clip2'"),
        (lambda folder: np.save(folder / "features" / "clip2.npy", np.ones((3, 5))), "clip2.npy"),
        (
            lambda folder: np.save(folder / "features" / "clip2.npy", np.full((3, 24), np.nan)),
            "NaN",
        ),
        (
            lambda folder: (folder / "sentences.json").write_text('{"clip1": ["..."]}'),
            "no sentence",
        ),
        (
            lambda folder: (folder / "sentences.json").write_text('{"a": ["x"], "a": ["y"]}'),
            "twice",
        ),
        (lambda folder: (folder / "sentences.json").write_text("{"), "JSON"),
    ],
)
def test_bad_training_data_gets_one_line(eventcap, flags, tmp_path, spoil, cause):
    spoil(tmp_path)
    assert cause in eventcap.refused("train", *flags, "--output", tmp_path / "run")


def test_another_run_is_never_overwritten(eventcap, flags, planted_run):
    assert "already holds a checkpoint of a run with steps 200, not 4" in eventcap.refused(
        "train", *flags, "--output", planted_run
    )
