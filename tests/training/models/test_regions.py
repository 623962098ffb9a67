"""The losses and scores, against the equations written out."""

import numpy as np
import pytest
import torch

from engine.model.manifest import Sizes
from tests.support.planted import SENTENCES
from training.models.densevidcap import noisy_or_loss
from training.models.vsa import Brnn, image_sentence_scores, ranking_loss
from training.recipes.vsa.grounding import Naming, grounding, named_boxes, naming, objects_at
from training.scoring.diversity import Diversity
from training.scoring.ngrams import ConstantCider, best_constant, cider
from training.scoring.retrieval import retrieval


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_noisy_or_loss_is_the_negative_log_likelihood():
    logits, labels = torch.randn(5, 16, 7).double() * 2 - 4, torch.rand(5, 7).round().double()
    p = 1 - (1 - logits.sigmoid()).prod(1)
    wanted = -(labels * p.log() + (1 - labels) * (1 - p).log()).sum(1).mean()
    torch.testing.assert_close(noisy_or_loss(logits, labels), wanted)


@pytest.mark.parametrize(
    ("logit", "label", "loss"), [(-200.0, 1.0, 200 - np.log(16)), (200.0, 0.0, 3200)]
)
def test_it_still_learns_where_probabilities_underflow(logit, label, loss):
    logits = torch.full((1, 16, 1), logit, requires_grad=True)
    found = noisy_or_loss(logits, torch.tensor([[label]]))
    found.backward()
    assert found.item() == pytest.approx(loss) and (logits.grad * logit > 0).all()


def test_the_ranking_loss_has_both_directions():
    regions, words = torch.randn(4, 5, 8) / 3, torch.randn(4, 6, 8) / 3
    s = [
        [sum(max(v @ w for v in image) for w in sentence) for sentence in words]
        for image in regions
    ]
    pairs = [(k, other) for k in range(4) for other in range(4) if other != k]
    wanted = sum((s[k][o] - s[k][k] + 1).relu() + (s[o][k] - s[k][k] + 1).relu() for k, o in pairs)
    torch.testing.assert_close(ranking_loss(image_sentence_scores(regions, words)), wanted / 4)


def test_a_words_vector_has_both_neighbours_in_it_and_no_padding():
    brnn = Brnn(Sizes(1, 12, 1, 32), 6, 0)
    brnn.table.normal_()
    found = brnn(torch.tensor([[4, 5, 6, 0, 0], [7, 5, 6, 0, 0], [4, 5, 7, 0, 0]]))
    torch.testing.assert_close(found[0, :3], brnn(torch.tensor([[4, 5, 6]]))[0])
    assert not found[:, 3:].any()
    assert all((found[0, 1] - found[other, 1]).abs().max() > 1e-3 for other in (1, 2))


def test_ranks_count_ties_against_the_query():
    scores = np.array([np.arange(20), np.arange(20), np.zeros(20)])
    right = np.zeros((3, 20), bool)
    right[0, [3, 19]] = right[1, 13] = right[2, 0] = True
    found = retrieval(scores, right)
    assert (found.recall_at_1, found.recall_at_5, found.recall_at_10) == pytest.approx(
        (100 / 3, 100 / 3, 200 / 3)
    )
    assert found.median_rank == 7
    assert found.chance_at_10 == pytest.approx(100 * (0.5 + 0.5 + 1 - 10 * 9 / (20 * 19)) / 3)


def test_the_quick_cider_of_a_constant_is_the_evaluators():
    references = [[*SENTENCES[at : at + 2 + at % 2], "a dog, a dog!"] for at in range(7)]
    candidates = [
        *SENTENCES,
        "a a a dog",
        "zebra",
        "a man plays the guitar and the chef bakes bread",
    ]
    wanted = [cider([each] * 7, references) for each in candidates]
    assert list(map(ConstantCider(references), candidates)) == pytest.approx(wanted)
    assert best_constant(candidates, references) == candidates[np.argmax(wanted)]


def test_diversity_is_a_mean_over_pairs():
    diversity = Diversity(SENTENCES)
    one, other = "a woman slices an onion", "the cat drinks milk"
    assert [
        diversity(each) for each in ([one], [one, one], [one, other], [one, one, other])
    ] == pytest.approx([0, 0, 1, 2 / 3])


def test_words_that_go_together_are_near_in_the_latent_space():
    corpus = [f"left{at} right{at}" for at in range(90)] * 3 + [f"rare{at}" for at in range(40)]
    diversity = Diversity(corpus)
    assert diversity(["left3", "right3"]) < 0.01 and diversity(["left3", "right4"]) > 0.99


def test_a_word_lands_on_its_box_at_half_overlap():
    dog, person = np.array([[0, 0, 0.4, 0.4]]), np.array([[0.25, 0.25, 0.75, 0.75]])
    named = list(named_boxes(["two", "men", "walk", "dogs"], {"dog": dog, "person": person}))
    assert [at for at, _ in named] == [1, 3]
    boxes = np.array([[0, 0, 1, 1], [0, 0, 0.4, 0.19], [0, 0, 0.4, 0.21]])
    found = grounding([(boxes, 2, dog), (boxes, 1, dog), (boxes, 2, dog), (boxes, 0, person)])
    assert (found.aligned, found.centre_box, found.surest_detection, found.any_candidate) == (
        50,
        25,
        0,
        75,
    )


def test_a_phrase_names_the_object_that_its_box_is_on():
    objects = {"dog": np.array([[0, 0, 0.4, 0.4]]), "cup": np.array([[0.5, 0.5, 1, 1]])}
    dog, cup = (objects_at(each[0], objects) for each in objects.values())
    cases = [("two dogs", dog), ("a cup", dog), ("a man", dog), ("a red cup", cup)]
    assert naming(cases) == Naming(4, 50, 75)
