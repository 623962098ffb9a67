"""The starter's recipe, in a small world where a sentence's embedding is a sum of random words."""

import json
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from engine.base.errors import EventcapError
from engine.kernels.abi import END, START
from engine.kinds.ecsl.reference import ReferenceModelRunner
from engine.search.interface import Proposal, Span
from tests.support.planted import SENTENCES
from training.recipes.ecsl.calibration import caption_and_localize, logistic_regression
from training.recipes.ecsl.confidence import calibrated
from training.recipes.starter import corpus, recipe
from training.recipes.starter.backoff import less_detailed
from training.recipes.starter.batches import FRAMES, PLAIN, Batcher, padded
from training.recipes.starter.calibration import Marked, fit_calibration, is_correct, read_marks
from training.recipes.starter.config import CONFIG
from training.recipes.starter.corpus import read_paragraphs, read_recipes
from training.recipes.starter.dataset import Captioned, Corpus, StarterSet
from training.recipes.starter.embeddings import ShardedStore, read_picture
from training.recipes.starter.losses import captioning_loss, read_frames
from training.recipes.starter.recipe import StarterRecipe
from training.recipes.starter.rewriting import from_story
from training.recipes.starter.sources import is_held_out
from training.recipes.starter.synthetic_frames import ridge, unit
from training.run import loop

WIDTH = 48
FILMED = 7  # of the sentences. The others are known from their text alone
SMALL = replace(CONFIG, width=32, steps=90, batch=32, learning_rate=3e-2, report_every=30)
_RANDOM = np.random.default_rng(0)
_WORDS = defaultdict(lambda: _RANDOM.normal(size=WIDTH))
_GAP = _RANDOM.normal(size=WIDTH)


def embedded(sentences):
    return unit(np.float32([sum(_WORDS[word] for word in each.split()) for each in sentences]))


def filmed(sentences, random):
    noise = random.normal(0, 0.05, (len(sentences), WIDTH))
    return Captioned(np.float32(embedded(sentences) + _GAP + noise), [[s] for s in sentences])


@pytest.fixture(scope="module")
def dataset():
    random, sentences = np.random.default_rng(1), list(SENTENCES)
    pictures = filmed(sentences[:FILMED] * 12, random)
    titles = filmed(["words on black"] * 3, random).features
    held_out = filmed(sentences, random)
    own = Corpus(pictures, titles, held_out, pictures, pictures, sentences, [sentences])
    return StarterSet(own, embedded, 100, 50)


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    return loop.train(StarterRecipe(dataset, SMALL), tmp_path_factory.mktemp("run"))


def test_it_learns_to_describe_and_find_footage_that_it_knows_only_from_text(trained):
    runner, unfilmed = ReferenceModelRunner(trained.model, trained.manifest), SENTENCES[FILMED:]
    runner.encode([filmed(np.repeat(unfilmed, 2), np.random.default_rng(2)).features])
    captions = runner.caption([Proposal(0, Span(at, at + 2)) for at in (0, 2, 4)], 3)
    assert [trained.vocabulary.decode(each.words) for each in captions] == list(unfilmed)
    curves = runner.localize([[each.words for each in captions]])[0].frame_weights
    assert (curves.argmax(1) // 2).tolist() == [0, 1, 2]


def test_a_stopped_run_ends_with_the_same_weights(dataset, trained, tmp_path, monkeypatch):
    losses, calls = recipe.training_losses, iter(range(45))

    def stopping(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return losses(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recipe, "training_losses", stopping)
        loop.train(StarterRecipe(dataset, SMALL), tmp_path)
    resumed = loop.train(StarterRecipe(dataset, SMALL), tmp_path)
    torch.testing.assert_close(resumed.model.state_dict(), trained.model.state_dict())


def test_each_frame_of_a_batch_keeps_its_sentence(dataset):
    clean = replace(
        SMALL, brevity=0, noise=0, overlay_share=0, everyday_share=0.25, spread=0, text_share=0
    )
    batch = Batcher(dataset, clean)(np.random.default_rng(0))
    assert batch.features.shape[:2] == (SMALL.batch // FRAMES, FRAMES)
    frames = dataset.centred(batch.features.flatten(0, 1).numpy())
    nearest = (frames @ dataset.centred(np.float32(embedded(SENTENCES) + _GAP)).T).argmax(1)
    said = [dataset.vocabulary.decode(each[each > 0].tolist()) for each in batch.tokens]
    assert said == [SENTENCES[at] for at in nearest]


def test_the_merged_model_is_the_one_that_was_trained(dataset):
    own = StarterRecipe(dataset, replace(SMALL, evidence_penalty=0))
    first, features = own.init_model(), torch.from_numpy(dataset.corpus.held_out.features[:2])
    for parameter in (*own.adapter.parameters(), first.model.captioner.evidence.weight):
        parameter.data += 0.1 * torch.randn_like(parameter)
    words = dataset.vocabulary.encode(SENTENCES[0])
    context = read_frames(first.model.eval(), features)[0].mean(0, keepdim=True)
    quick = captioning_loss(
        first.model, own.adapter, context, padded([words]), torch.tensor([PLAIN])
    )

    model = own.finalize(first).model
    video, state, total = model.encode(features[None], torch.tensor([2])), None, 0
    keys, state = model.captioner.attention.key(video.values), model.captioner.initial_state(1)
    for previous, word in zip([START, *words], [*words, END], strict=True):
        step = video.values, keys, video.present, torch.tensor([previous]), state
        logits, state = model.captioner.step(*step)
        total -= logits.log_softmax(-1)[0, word]
    torch.testing.assert_close(quick, total / (len(words) + 1), atol=1e-3, rtol=0)


def test_confidence_is_fitted_to_the_marks(trained):
    footage = filmed(SENTENCES, np.random.default_rng(3)).features[:, None]
    marks = [
        Marked(str(shown), sentence, at == shown)
        for shown in range(len(SENTENCES))
        for at, sentence in enumerate(SENTENCES)
    ]
    calibration = fit_calibration(trained, marks, lambda source: footage[int(source)])
    runner = ReferenceModelRunner(trained.model, trained.manifest)
    ((event, curve),) = caption_and_localize(runner, footage[0], [Span(0, 1)])
    assert calibrated(event, curve, calibration).caption.confidence > 0.7
    unsure = event._replace(caption=event.caption._replace(confidence=0.1))
    assert calibrated(unsure, curve / 20, calibration).caption.confidence < 0.3


def test_ridge_gives_each_rows_error_when_left_out():
    random = np.random.default_rng(0)
    x, y = np.float32(random.normal(size=(2, 400, 30)))
    others = ridge(x[1:], y[1:], 2.0)[0]
    assert ridge(x, y, 2.0)[1][0] == pytest.approx(y[0] - x[0] @ others, abs=2e-3)


def test_embeddings_are_computed_once_and_outlast_a_failure(tmp_path):
    asked, keys = [], [str(at) for at in range(250)]

    def embed(shard):
        if "200" in shard and len(asked) < 250:
            asked.extend(shard)
            raise EventcapError("stopped")
        asked.extend(shard)
        return np.float32([[int(key)] for key in shard])

    with pytest.raises(EventcapError):
        ShardedStore(tmp_path, 1)(keys, embed)
    assert ShardedStore(tmp_path, 2)(keys[::-1], embed)[:, 0].tolist() == list(range(250))[::-1]
    assert sorted(asked) == sorted(keys + keys[200:])


def test_a_pair_of_frames_is_cut_in_half(tmp_path):
    Image.fromarray(np.uint8([[0, 0, 9, 9]])).save(tmp_path / "pair.png")
    assert [read_picture(tmp_path, f"pair.png#{half}").max() for half in (0, 1)] == [0, 9]
    with pytest.raises(EventcapError, match=r"gone\.png"):
        read_picture(tmp_path, "gone.png")


@pytest.mark.parametrize(
    ("sentence", "shorter"),
    [
        ("a man is cutting a loaf on a table", "a man is cutting a loaf"),
        ("two girls are dancing in a hall", "two girls are dancing"),
        ("a young man is putting a cup of tea on a table", "a man is holding a cup"),
        ("a woman is looking at a phone", None),
        ("a girl is putting on a coat", None),
        ("a red apple is on a table", None),
    ],
)
def test_a_sentence_loses_only_what_it_can_do_without(sentence, shorter):
    assert less_detailed(sentence) == (shorter or sentence)


def test_what_a_picture_cannot_show_is_left_out():
    captions = ["A man talks about his car.", "A dog runs!", "she shows how to knit"]
    assert corpus.visible(captions) == ["a dog runs"]


def test_the_packaged_text_is_plain_and_spares_what_is_measured():
    captions = corpus.read_model_captions()
    sentences = [*corpus.read_everyday(), *(each for own in captions.values() for each in own)]
    assert all(each and each == corpus.plain(each) for each in sentences)
    assert not [name for name in captions if any(f"_g0{n}_" in name for n in range(1, 5))]
    marked = {each.source for each in read_marks()} & captions.keys()
    assert marked and all(map(is_held_out, marked))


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
