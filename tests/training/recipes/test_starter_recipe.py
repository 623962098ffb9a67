"""The starter's recipe, in a small world where a sentence's embedding is a sum of random words."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.search.interface import Proposal, Span
from tests.support.planted import SENTENCES
from training.recipes.ecsl.calibration import logistic_regression
from training.recipes.ecsl.teacher_forcing import append_eos, token_losses, unroll_video_gates
from training.recipes.starter import unrolled
from training.recipes.starter.batches import Batcher, padded
from training.recipes.starter.calibration import is_correct
from training.recipes.starter.corpus import Corpus, read_paragraphs, read_recipes
from training.recipes.starter.recipe import CONFIG, DistillationRecipe, SupervisedRecipe
from training.recipes.starter.rewriting import from_story
from training.recipes.starter.synthetic_frames import RealClip
from training.recipes.starter.synthetic_videos import SyntheticVideos
from training.recipes.starter.teacher import RewardWeights, Teacher
from training.recipes.starter.word_vectors import Terms, WordVectors, unit
from training.run import loop

WIDTH = 48
FILMED = 7  # of the sentences. The others are known from their text alone
SMALL = replace(
    CONFIG,
    width=32,
    max_words=6,
    steps=90,
    batch=12,
    learning_rate=3e-2,
    precision="fp32",
)
_RANDOM = np.random.default_rng(0)
_WORDS = {word: _RANDOM.normal(size=WIDTH) for word in sorted(set(" ".join(SENTENCES).split()))}
_GAP = _RANDOM.normal(size=WIDTH)


def embedded(sentences):
    return unit(np.float32([sum(_WORDS[word] for word in each.split()) for each in sentences]))


def filmed(sentence, random):
    return np.float32(embedded([sentence]) + _GAP + random.normal(0, 0.05, (2, WIDTH)))


@pytest.fixture(scope="module")
def scenes():
    random, sentences = np.random.default_rng(1), list(SENTENCES)
    stories = [random.permutation(sentences)[:3].tolist() for _ in range(30)]
    corpus = Corpus([[each] for each in sentences], stories, stories[:2])
    vectors = WordVectors(Terms(corpus.sentences), sentences, embedded(sentences))
    clips = [RealClip(filmed(each, random), [each]) for each in sentences[:FILMED] * 6]
    black = RealClip(np.float32([_GAP + unit(random.normal(size=WIDTH))]), ["the screen is black"])
    return SyntheticVideos(corpus, vectors, clips, [black])


@pytest.fixture
def first(scenes):
    return SupervisedRecipe(scenes, SMALL).init_model()


def test_it_learns_to_describe_footage_that_it_knows_only_from_text(scenes, tmp_path):
    trained, random = (
        loop.train(SupervisedRecipe(scenes, SMALL), tmp_path),
        np.random.default_rng(2),
    )
    engine, unfilmed = (
        ReferenceModelRunner(trained.model, trained.manifest),
        list(SENTENCES[FILMED:]),
    )
    engine.encode([np.concatenate([filmed(each, random) for each in unfilmed])])
    captions = engine.caption([Proposal(0, Span(at, at + 2)) for at in (0, 2, 4)], 3)
    assert [trained.vocabulary.decode(each.words) for each in captions] == unfilmed
    curves = engine.localize([[each.words for each in captions]])[0].frame_weights
    assert (curves.argmax(1) // 2).tolist() == [0, 1, 2]


def test_the_events_of_a_batch_cover_their_videos_and_keep_their_sentences(scenes, first):
    batch = Batcher(scenes, first.vocabulary, 6)(20, np.random.default_rng(0))
    covered = torch.zeros(batch.features.shape[:2])
    for scene, tokens, video, (start, stop) in zip(
        batch.scenes, batch.tokens, batch.video, batch.spans, strict=True
    ):
        covered[video, start:stop] += 1
        assert first.vocabulary.decode(tokens[tokens > 0].tolist()) in scene.sentences
        shown = batch.features[video, start:stop].numpy() - scenes.feature_mean
        assert shown == pytest.approx(unit(scene.frames), abs=1e-5)
    assert (covered == 1).all()


def test_the_quick_captioner_is_the_plain_one(first):
    captioner, frames = first.model.captioner.eval(), torch.randn(3, 4, SMALL.width)
    tokens = padded([(5, 6, 7, 8), (9, 5), (6,)])
    rows, active = torch.arange(3), unrolled.steps_of(tokens)
    plain = unroll_video_gates(captioner, frames, rows, torch.tensor([[0, 4]] * 3), 5)
    wanted = token_losses(captioner, plain, tokens, rows[:, None])[:, 0].T[active]
    video_gates = torch.cat(list(unrolled.unroll_lstm1(captioner, frames, active.sum(1).tolist())))
    hidden = unrolled.unroll_lstm2(captioner, captioner.video_gates(video_gates), tokens)
    losses = unrolled.sampled_losses(captioner, hidden, append_eos(tokens).T[active])
    torch.testing.assert_close(losses, wanted)


def test_a_sampled_softmax_is_near_the_whole_one(first):
    torch.manual_seed(0)
    captioner = first.model.captioner
    captioner.output = torch.nn.Linear(SMALL.width, 5000)
    hidden, targets = torch.randn(50, SMALL.width), torch.randint(5000, (50,))
    whole = cross_entropy(captioner.output(hidden), targets, reduction="none")
    sampled = unrolled.sampled_losses(captioner, hidden, targets)
    torch.testing.assert_close(sampled, whole, atol=0.1, rtol=0)


def test_the_teacher_names_what_the_frames_show_though_its_captioner_is_untrained(scenes, first):
    teacher, random = Teacher(first, scenes, RewardWeights(most_words=6)), np.random.default_rng(3)
    features = torch.tensor(np.stack([filmed(each, random) for each in SENTENCES]))
    seen = first.model.encode(features, torch.full((len(SENTENCES),), 2))
    written = map(first.vocabulary.decode, teacher(seen.values.detach(), seen.unit.mean(1)))
    nearest = (embedded(written) @ embedded(SENTENCES).T).argmax(1)
    assert nearest.tolist() == list(range(len(SENTENCES)))


def test_the_teachers_lessons_change_the_captioner_and_spare_the_localizer(scenes, first, tmp_path):
    taught = loop.train(DistillationRecipe(scenes, replace(SMALL, steps=3), first), tmp_path)
    before, after = first.model.state_dict(), taught.model.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert "captioner.lstm2.weight_ih" in changed
    assert all(name.startswith("captioner.") and "embed" not in name for name in changed)


def test_a_sentence_is_right_if_the_references_have_most_of_its_verbs_and_nouns():
    references = ["The dogs ran.", "a ball rolls"]
    assert is_correct("a dog is running with a ball in a park", references)
    assert not is_correct("a cat is running", references)
    assert not is_correct("it is", references)


def test_logistic_regression_recovers_known_weights():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(20_000, 2))
    outcomes = random.random(len(inputs)) < 1 / (1 + np.exp(-0.5 - inputs @ [2, -1]))
    assert logistic_regression(inputs, outcomes) == pytest.approx([0.5, 2, -1], abs=0.1)


def test_a_storys_sentences_are_made_to_stand_alone():
    story = [" A boy is seen holding a kayak.", "Then he continues to paddle it.", "It ends."]
    assert from_story(story) == ["a boy is holding a kayak", "a boy is paddling it"]


def test_only_training_text_is_read_and_measured_videos_are_left_out(tmp_path):
    def recipe(subset, step):
        return {"subset": subset, "annotations": [{"sentence": step}]}

    database = {
        "x": recipe("training", "chop and fry the onion"),
        "y": recipe("validation", "peel the pear"),
        "b": recipe("training", "boil the rice"),
    }
    stories = {"v_a": {"sentences": ["A dog runs."]}, "v_b": {"sentences": ["Rice boils."]}}
    (tmp_path / "a.json").write_text(json.dumps(stories))
    (tmp_path / "y.json").write_text(json.dumps({"database": database}))
    assert read_paragraphs(tmp_path / "a.json", {"v_b"}) == [["a dog runs"]]
    ((step,),) = read_recipes(tmp_path / "y.json", {"v_b"})
    assert step.startswith("a person is chopping and") and step.endswith("the onion")
