"""Features to boxes and sentences, for the two region kinds."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import region_workload
from benchmarks.harness import Contender, Schedule
from benchmarks.peers.regions import batched_torch
from benchmarks.results import BASELINE, FP32, INT8, REGIONS_TABLE, Workload, region_workload_name
from engine.base.options import Runtime
from engine.kinds.registry import DENSEVIDCAP, KINDS, VSA, open_model
from tests.support.events import assert_same_events

ROUNDS, EACH = 9, 16  # inputs in a round
kinds = pytest.mark.parametrize("kind", [VSA, DENSEVIDCAP])


def contenders(model, threads):
    batches = {1: 1, 4: 2, EACH: 2}
    yield Contender(BASELINE, partial(batched_torch, model.path, threads), batches, peer=True)
    for name, precision in ((FP32, "fp32"), (INT8, "int8")):
        opened = partial(
            region_workload.eventcap, model.path, Runtime("ort", "cpu", precision, threads)
        )
        yield Contender(name, opened, batches, precision)


def checker(model, known, threads):
    wanted = region_workload.eventcap(model.path, Runtime("reference", threads=threads))(known, 1)

    def confidence(inputs):
        return np.mean([event.confidence for own in inputs for event in own])

    def boxes(inputs):
        return {(at, box) for at, own in enumerate(inputs) for event in own for box in event.boxes}

    def check(contender, _, run):
        found = run(known)
        if contender.precision == "fp32":
            assert_same_events(found, wanted)
        # Rounding changes some words and regions, but the sentences must be as likely.
        assert len(boxes(found) & boxes(wanted)) > 0.6 * len(boxes(wanted))
        assert confidence(found) == pytest.approx(confidence(wanted), rel=0.1)

    return check


@kinds
def test_random_weights(compare, kind, threads, quick, tmp_path):
    region_workload.write_random_model(kind, tmp_path / "model")
    model, random = open_model(tmp_path / "model"), np.random.default_rng(0)

    def fresh(count):
        return [region_workload.random_rows(model.manifest, random) for _ in range(count)]

    count = 2 if quick else EACH
    compare(
        Workload(
            REGIONS_TABLE, region_workload_name(kind, trained=False), KINDS[kind].layout.takes
        ),
        contenders(model, threads),
        Schedule(ROUNDS, lambda *_: (fresh(count), count), checker(model, fresh(4), threads)),
    )


@kinds
def test_trained(compare, request, kind, threads):
    folder, features = request.config.getoption(f"--{kind}") or pytest.skip(f"needs --{kind}")
    model, files = open_model(folder), sorted(Path(features).glob("*.npy"))
    assert model.manifest.kind == kind and files
    files = np.random.default_rng(0).choice(files, (ROUNDS, EACH))
    inputs = [list(map(np.load, own)) for own in files]
    sizes, takes = model.manifest.sizes, KINDS[kind].layout.takes
    frames = f", of {np.mean([len(x) for own in inputs for x in own]):.1f} frames on average"
    sample = (
        f"width {sizes.width} and {sizes.vocabulary:,} words, on {EACH} real {takes}s in each "
        f"round{frames * (kind != VSA)}"
    )
    compare(
        Workload(
            REGIONS_TABLE, region_workload_name(kind, trained=True), takes, sample, varied=True
        ),
        contenders(model, threads),
        Schedule(ROUNDS, lambda at, _: (inputs[at], EACH), checker(model, inputs[0], threads)),
    )
