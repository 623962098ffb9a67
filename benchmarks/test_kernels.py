"""Each CPU kernel at the reference round's shapes, beside the library call that it replaces."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.harness import Contender, Schedule
from benchmarks.reference_model import SIZES
from benchmarks.reference_round import BEAMS, PROPOSALS, engine_round
from benchmarks.results import KERNELS_TABLE, Workload
from engine.devices.cpu import CpuDevice, view
from engine.graphs.files import GraphFiles
from engine.kernels import ops
from engine.kernels.abi import FIRST_WORD, chosen_cpu_kernels
from engine.kernels.fused import has_decoder
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.runners.ort import OrtRunner
from tests.support import oracles
from tests.support.kernels import boundaries, duplicates, pick_events
from training.models.masks import mask_logits, span_mask

FRAMES, WIDTH = SIZES.max_frames, SIZES.width
UNITS = {"resize": "720p frame", "duplicate_frames": "two frames"}


class Replay(CpuDevice):
    """Keeps the buffers and the call that a test harness makes, so as to make that call again."""

    def __init__(self):
        super().__init__()
        self.buffers = []

    def empty(self, shape, dtype):
        self.buffers.append(super().empty(shape, dtype))
        return self.buffers[-1]

    def attend(self, args):
        self.again = super().attend(args)
        return self.again

    def advance(self, args):
        call = super().advance(args)
        # Restoring the beam state takes only a few small copies.
        beam_state = [
            each
            for each in self.buffers
            if each.shape[-1] <= SIZES.max_words or len(each.shape) == 1
        ]
        before = [(view(each), self.read(each)) for each in beam_state]

        def again():
            for array, values in before:
                array[...] = values
            call()

        self.again = again
        return again


def compare_step(compare, name, in_torch, replayed, check):
    sizes = {1: 1, 4: 1}
    compare(
        Workload(KERNELS_TABLE, name, "video"),
        [
            Contender("PyTorch operators", lambda: lambda _, n: in_torch(n), sizes, peer=True),
            Contender("eventcap", lambda: lambda _, n: replayed(n).again(), sizes),
        ],
        Schedule(10, lambda _, batch: (None, batch), check, processes=False, repeats=4),
    )


def test_attend(compare, threads):
    spans = np.array([each.span for each in PROPOSALS])
    mask = span_mask(torch.from_numpy(spans), FRAMES)

    @cache
    def inputs(videos):
        return oracles.attend_inputs(WIDTH, np.vstack([spans + v * FRAMES for v in range(videos)]))

    def in_torch(videos):
        query, keys, values = (
            torch.from_numpy(inputs(videos)[name]).view(videos, -1, WIDTH)
            for name in ("query", "keys", "values")
        )
        hidden = (keys[:, None] + query[:, :, None]).tanh_()
        relevance = hidden @ torch.from_numpy(inputs(videos)["weight"])
        return (mask_logits(relevance, mask).softmax(-1) @ values).flatten(0, 1)

    replayed = cache(lambda _: Replay())

    def check(contender, batch, run):
        found = run(None) if contender.peer else oracles.run_attend(replayed(batch), inputs(batch))
        np.testing.assert_allclose(found, oracles.attend_oracle(**inputs(batch)), 0, 1e-4, False)

    compare_step(compare, "attend", in_torch, replayed, check)


def test_advance(compare, threads):
    rules = oracles.Rules(BEAMS, SIZES.vocabulary, SIZES.max_words, SIZES.max_words)

    @cache
    def inputs(videos):
        random, rows = np.random.default_rng(0), videos * len(PROPOSALS)
        state = oracles.first_state(rules, rows)
        state["scores"][:] = -random.random((rows, BEAMS))  # every beam is alive
        shapes = (rows, BEAMS, SIZES.vocabulary), (rows, BEAMS, 2 * WIDTH), (rows, 2 * WIDTH)
        return state, *(4 * random.standard_normal(shape, np.float32) for shape in shapes)

    def in_torch(videos):
        state, logits, carried, _ = inputs(videos)
        totals = torch.from_numpy(logits).log_softmax(-1)
        totals += torch.from_numpy(state["scores"])[..., None]
        totals[..., :FIRST_WORD] = -torch.inf
        best = totals.flatten(1).topk(BEAMS).indices
        rows = torch.arange(len(best))[:, None]
        return best % SIZES.vocabulary, torch.from_numpy(carried)[rows, best // SIZES.vocabulary]

    replayed = cache(lambda _: Replay())

    def check(contender, batch, run):
        state, logits, carried, _ = inputs(batch)
        wanted, parents = oracles.advance_oracle(rules, state, logits)
        if contender.peer:
            tokens, moved = run(None)
        else:
            after, moved, _ = oracles.run_advance(replayed(batch), rules, *inputs(batch))
            tokens = after["tokens"]
        np.testing.assert_array_equal(tokens, wanted["tokens"])
        np.testing.assert_array_equal(moved, np.take_along_axis(carried, parents[..., None], 1))

    compare_step(compare, "advance", in_torch, replayed, check)


def test_decoder(compare, check, reference_model, threads):
    """A whole step as one kernel, and as the three calls that CPUs without that kernel make."""
    if not has_decoder(chosen_cpu_kernels()):
        pytest.skip("these CPU kernels have no decoder")

    def opened(precision, fused):
        files = GraphFiles(reference_model, precision)
        # A runner that is given only a way to find graphs cannot read the decoder's weights.
        runner = OrtRunner(files if fused else files.__call__, CpuDevice(), precision, threads)
        assert bool(runner.decoder()) == fused
        engine = GraphModelRunner(runner, reference_model.manifest)
        # The check encodes a video, and the timed calls only search it again.
        return lambda x, _: (
            engine.caption(PROPOSALS, BEAMS) if x is None else engine_round(engine, x)
        )

    compare(
        Workload(KERNELS_TABLE, "decoder", "step"),
        [
            Contender(f"{name}, {each}", partial(opened, each, fused), precision=each)
            for each in ("fp32", "int8")
            for name, fused in (("attend, step graph and advance", False), ("one kernel", True))
        ],
        Schedule(
            8,
            lambda *_: (None, SIZES.max_words),
            lambda contender, _, run: check(run, contender.precision),
            processes=False,
        ),
    )


@cache
def host_cases():
    """Each kernel's call, its answer, and a library's name and call where one does the same."""
    random = np.random.default_rng(0)
    scenes = [ops.Span(first, first + 32) for first in range(0, FRAMES, 32)]
    scene_of = np.arange(FRAMES) // 32
    features = (np.eye(4, WIDTH)[scene_of] + random.normal(0, 0.01, (FRAMES, WIDTH))).astype("f4")
    fit = np.eye(4, dtype="f4")[:, scene_of]
    spans = [*scenes, *(each.span for each in PROPOSALS)]
    sentences = [each.first // 32 for each in spans]
    long = features.repeat(10, 0)
    picture = random.integers(0, 256, (720, 1280, 3), np.uint8)
    sentence = "A man, in a red shirt, is riding a horse."

    def pillow():
        return np.asarray(Image.fromarray(picture).resize((224, 224), Image.Resampling.BICUBIC))

    small = pillow()

    return {
        "duplicate_frames": (partial(duplicates, [small, small]), (0, 1), {}),
        "fixed_proposals": (lambda: ops.fixed_proposals(FRAMES)[-1], (112, 128), {}),
        "tag": (lambda: ops.tag(fit[1], 2)[0], scenes[1], {}),
        "change_points": (partial(ops.change_points, features, 3), scenes, {}),
        "boundaries": (
            partial(boundaries, features / np.linalg.norm(features, axis=1)[:, None], 3),
            scenes,
            {},
        ),
        "pick_events": (
            partial(pick_events, spans, sentences, fit, 1),
            range(4),
            {},
        ),
        "pool_frames": (
            partial(ops.pool_frames, long, FRAMES),
            features,
            {"NumPy": lambda: long.reshape(FRAMES, 10, -1).mean(1)},
        ),
        "resize": (partial(ops.resize, picture, 224), pillow(), {"Pillow": pillow}),
        "split_words": (lambda: len(ops.split_words(sentence)), 10, {}),
    }


@pytest.mark.parametrize("kernel", host_cases())
def test_host_kernel(compare, kernel):
    call, wanted, peers = host_cases()[kernel]
    compare(
        Workload(KERNELS_TABLE, kernel, UNITS.get(kernel, "call")),
        [
            Contender(name, lambda own=own: lambda *_: own(), peer=name in peers)
            for name, own in (peers | {"eventcap": call}).items()
        ],
        Schedule(
            10,
            lambda *_: (None, 1),
            lambda _, __, run: np.testing.assert_allclose(run(None), wanted, 0, 1e-5, False),
            processes=False,
            repeats=5,
        ),
    )
