"""The whole step as one kernel, against float64."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from engine import EventcapError
from engine.devices.cpu import CpuDevice
from engine.kernels import abi
from engine.kernels.fused import Decoder, has_decoder
from tests.support import decoding
from tests.support.oracles import Rules

KERNELS = {name: each for name, each in abi.cpu_kernels().items() if has_decoder(each)}
PRECISIONS = pytest.mark.parametrize("int8", [False, True], ids=["fp32", "int8"])
EVIDENCE = pytest.mark.parametrize("evidence", [False, True], ids=["plain", "evidence"])
RULES, WIDTH = Rules(5, 1100), 136


@pytest.fixture(params=KERNELS)
def open_decoder(request):
    return partial(Decoder, KERNELS[request.param])


def stepper(open_decoder, int8=True, threads=3, weights=None, rules=RULES):
    weights = weights or decoding.with_evidence(decoding.screenable(WIDTH, rules.vocabulary))
    decoder = open_decoder(list(weights.values()), int8, threads)
    return partial(decoding.run_step, CpuDevice(), decoder, rules)


@PRECISIONS
@pytest.mark.parametrize(
    ("width", "vocabulary", "proposals", "beams"),
    [(8, 5, 1, 1), (24, 37, 4, 2), (136, 1201, 7, 5), (256, 64, 13, 16)],
)
@EVIDENCE
def test_a_step_matches_float64(open_decoder, int8, width, vocabulary, proposals, beams, evidence):
    sizes = width, vocabulary, proposals, beams
    decoding.check_step(CpuDevice(), open_decoder, int8, *sizes, evidence)


@pytest.mark.parametrize("spread", [1, 2, 8, 17])
def test_sixteen_bit_sums_hold_when_inputs_and_weights_line_up(open_decoder, spread):
    """The worst case, in which every product has the same sign and the norms' bound is reached."""
    rules, weights = Rules(1, 6), decoding.random_weights(WIDTH, 6)
    pattern = (np.arange(WIDTH) % spread == 0).astype(np.float32)
    weights["output.weight"][:] = np.outer([1, -1, 3, -3, 0, 1e-3], pattern)
    weights["lstm2.bias_ih"][:] = 50  # every gate is open, so h2 = tanh(c2 + 1)
    x = decoding.midway(rules, WIDTH, 2)
    x["c2"][:] = np.stack([pattern, -pattern])[:, None] * 20 - 1
    found = stepper(open_decoder, weights=weights, rules=rules)(x)["logits"]
    np.testing.assert_allclose(found, decoding.step_oracle(weights, x)["logits"], 0.05, 1e-3)


@pytest.mark.parametrize(
    "rules", [Rules(5, 1201), Rules(1, 1024), Rules(16, 2003, no_repeat=1)], ids=str
)
@EVIDENCE
def test_screening_finds_the_best_words(open_decoder, rules, evidence):
    weights = decoding.screenable(WIDTH, rules.vocabulary)
    weights = decoding.with_evidence(weights) if evidence else weights
    assert decoding.check_screen(CpuDevice(), open_decoder, rules, weights).mean() > 0.8


@EVIDENCE
def test_the_words_that_are_screened_out_still_count_in_the_softmax(open_decoder, evidence):
    rules, weights = Rules(1, 4000), decoding.screenable(WIDTH, 4000, noise=0.02)
    weights["output.weight"][:, : WIDTH // 8] /= 12
    weights["output.bias"][:] = 0
    weights["output.bias"][40] = 6  # the best by far, but with a tenth of the probability
    if evidence:  # it is the best by its evidence alone, and the others all lose a little
        weights = decoding.with_evidence(weights)
        weights["evidence.weight"] /= 8
        weights["evidence.bias"][:] = weights["output.bias"] - 1
        weights["output.bias"][:] = 0
    assert decoding.check_screen(CpuDevice(), open_decoder, rules, weights).all()


def test_screening_looks_past_words_that_may_not_be_repeated(open_decoder):
    rules, weights = Rules(1, 1201, no_repeat=1), decoding.screenable(WIDTH, 1201)
    x = decoding.midway(rules, WIDTH, 1)
    x["history"][0, 0, :2] = 50, 51
    weights["output.bias"][50:53] = 90, 80, 70
    assert stepper(open_decoder, weights=weights, rules=rules)(x)["tokens"].item() == 52


@pytest.mark.parametrize("hard", ["no few directions", "all words alike"])
def test_words_are_scored_in_full_where_screening_cannot_tell_them_apart(open_decoder, hard):
    rules, weights = Rules(5, 1201), decoding.random_weights(WIDTH, 1201)
    if hard == "all words alike":
        weights = decoding.screenable(WIDTH, 1201)
        weights["output.weight"][:], weights["output.bias"][:] = weights["output.weight"][0], 0
    assert not decoding.check_screen(CpuDevice(), open_decoder, rules, weights).any()


@PRECISIONS
def test_a_proposal_depends_on_neither_its_neighbours_nor_the_threads(open_decoder, int8):
    x = decoding.midway(RULES, WIDTH, 9)
    together, alone = stepper(open_decoder, int8)(x), stepper(open_decoder, int8, threads=1)
    for at in np.flatnonzero(x["done"] == 0):
        found = alone(x | {"done": (np.arange(9) != at).astype(np.int32)})
        for name in (*decoding.COMPUTED, "scores"):
            np.testing.assert_array_equal(found[name][at], together[name][at], name)


@PRECISIONS
def test_every_instruction_set_gives_the_same_bits(open_decoder, int8):
    best = partial(Decoder, next(iter(KERNELS.values())))
    for found, wanted in zip(
        *(decoding.some_steps(CpuDevice(), each, int8) for each in (open_decoder, best)),
        strict=True,
    ):
        np.testing.assert_equal(found, wanted)


@PRECISIONS
@pytest.mark.parametrize(
    "name", ["lstm1.weight_hh", "output.weight", "output.bias", "evidence.weight", "evidence.bias"]
)
def test_damaged_weights_are_not_rounded_into_an_answer(open_decoder, int8, name):
    weights = decoding.with_evidence(decoding.screenable(WIDTH, RULES.vocabulary))
    weights[name].flat[700] = np.nan
    found = stepper(open_decoder, int8, weights=weights)(decoding.midway(RULES, WIDTH, 2))
    assert found["done"].all() and not np.isfinite(found["best_scores"]).any()


@PRECISIONS
def test_matrices_of_zeros_give_their_biases(open_decoder, int8):
    rules, weights = Rules(5, 37), decoding.with_evidence(decoding.random_weights(24, 37))
    for name in ("lstm1.weight_hh", "attention.query.weight", "evidence.weight"):
        weights[name][:] = 0
    x = decoding.midway(rules, 24, 1)
    found = stepper(open_decoder, int8, weights=weights, rules=rules)(x)["logits"]
    np.testing.assert_allclose(found, decoding.step_oracle(weights, x)["logits"], 0, 0.1)


def test_callers_can_share_a_decoder(open_decoder):
    step = stepper(open_decoder)
    searches = [decoding.midway(RULES, WIDTH, 1 + at % 9) for at in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(searches, list(pool.map(step, searches)), strict=True):
            np.testing.assert_array_equal(found["scores"], step(x)["scores"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_without_the_threads(open_decoder):
    step, x = stepper(open_decoder), decoding.midway(RULES, WIDTH, 6)
    wanted = step(x)["scores"]
    if not (child := os.fork()):
        same = False
        try:
            signal.alarm(60)
            found = step(x)["scores"]
            del step  # which closes the decoder
            same = np.array_equal(found, wanted)
        finally:
            os._exit(not same)
    assert os.waitpid(child, 0)[1] == 0


def test_buffers_of_another_model_are_refused(open_decoder):
    with pytest.raises(EventcapError, match="step"):
        stepper(open_decoder)(decoding.midway(RULES, WIDTH + 8, 2))
