"""Features to events with the starter model, over the stitched set."""

from functools import partial
from importlib.util import find_spec

import pytest

from benchmarks import ours
from benchmarks.harness import Contender, Schedule
from benchmarks.peers import runtimes, search
from benchmarks.peers.pytorch import BatchedTorch
from benchmarks.quality import assert_alike, event_quality
from benchmarks.results import BASELINE, FEATURES, FEATURES_TABLE, Workload
from engine import Captioner
from engine.extraction.files import read_features
from tests.support.events import assert_same_events

PARTS = 4  # each round takes one, so the rounds together are the whole set


@pytest.fixture
def videos(request, plan, work, quick):
    if not (folder := request.config.getoption("--features") or work / "stitched").is_dir():
        pytest.skip("needs --features, or the --work folder of benchmarks.natural")
    return {
        name: read_features(folder / f"{name}.npy") for name in list(plan)[: 3 if quick else None]
    }


def contenders(default_precision, threads):
    def peer(name, engine, *arguments, every=PARTS):
        opened = partial(search.features_to_events, partial(engine, *arguments, None, threads))
        return Contender(name, opened, {1: 1, 4: every}, peer=True, extra=name != BASELINE)

    yield peer(BASELINE, BatchedTorch, every=1)
    yield peer("plain ONNX Runtime", runtimes.PlainRuntime, runtimes.onnx_runtime)
    if find_spec("openvino"):
        yield peer("OpenVINO", runtimes.PlainRuntime, runtimes.openvino)
    for precision in ("fp32", "int8"):
        yield Contender(
            f"eventcap, {precision}",
            partial(ours.features_to_events, precision, threads),
            {1: 1, 32: 1},
            precision,
            default=precision == default_precision,
            extra=precision != default_precision,
        )


@pytest.mark.headline
def test_features_to_events(compare, videos, plan, msrvtt, default_precision, quick, threads):
    count = 1 if quick else PARTS
    parts = [list(videos)[at::count] for at in range(count)]
    known = list(videos.values())[:3]
    wanted = Captioner(None, "reference", "fp32", threads=threads).caption_many(known)
    Captioner(None, "ort", "int8", threads=threads).caption(known[0])  # fills the cache

    def check(contender, _, run):
        (assert_same_events if contender.precision == "fp32" else assert_alike)(run(known), wanted)

    def score(_, outputs):
        found = {}
        for names, events in zip(parts, outputs.values(), strict=True):
            found.update(zip(names, events, strict=True))
        return event_quality(found, plan, msrvtt.val)

    def inputs(round_, _):
        return [videos[name] for name in parts[round_]], len(parts[round_])

    sample = (
        f"{len(videos)} videos, {sum(map(len, videos.values())):,} frames, "
        "a part of them in each round"
    )
    compare(
        Workload(FEATURES_TABLE, FEATURES, "video", sample, varied=True),
        contenders(default_precision, threads),
        Schedule(count, inputs, check, score),
    )
