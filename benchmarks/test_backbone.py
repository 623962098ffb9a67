"""One frame through the backbone, under each runtime."""

from functools import partial

import numpy as np
import pytest

from benchmarks import backbones, ours
from benchmarks.floor import backbone_gflop
from benchmarks.harness import Contender, Schedule
from benchmarks.peers.runtimes import onnx_runtime
from benchmarks.quality import centred_cosine
from benchmarks.results import BACKBONE, COSINE, FRAME_TABLE, INT8, Workload
from engine.graphs.pretrained import SIGLIP, backbone_graph
from engine.kernels.ops import resize


def plain_runtime(threads):
    session = onnx_runtime(backbone_graph(SIGLIP, None, "int8"), threads)

    def run(pictures, batch):
        groups = np.split(pictures, range(batch, len(pictures), batch))
        return np.concatenate([session({"pixels": each})["features"] for each in groups])

    return run


def contenders(work, threads, headline):
    swept = {4: 1} if headline else {1: 1, 4: 1, 8: 1}
    for name, precision, opened in backbones.peers(work, threads):
        yield Contender(name, opened, swept if "transformers" in name else {1: 1}, precision, True)
    onednn = partial(backbones.transformers, threads, "int8")
    yield Contender("transformers, oneDNN int8", onednn, swept, "int8", peer=True, extra=True)
    plain = partial(plain_runtime, threads)
    yield Contender("our int8 graph on ONNX Runtime", plain, swept, "int8", peer=True)
    yield Contender("eventcap, fp32", partial(ours.extractor, "fp32", threads), extra=True)
    shared = partial(ours.backbone_graph, "int8", threads)
    yield Contender("eventcap, int8, threads sharing a frame", shared, precision="int8", extra=True)
    yield Contender(INT8, partial(ours.extractor, "int8", threads), precision="int8", default=True)


@pytest.mark.headline
def test_backbone(compare, pictures, golden, work, quick, headline, threads):
    small = np.stack([resize(each, SIGLIP.size) for each in pictures[: 1 if quick else 8]])

    def check(contender, _, run):
        given = np.stack([resize(each, SIGLIP.size) for each in golden.pictures])
        backbones.assert_features(run(given), golden.features, contender)

    exact = []  # the first contender's

    def score(_, outputs):
        exact.append(outputs[0])
        return {COSINE: centred_cosine(outputs[0], exact[0])}

    sample = "SigLIP, on pictures already at its size"
    compare(
        Workload(FRAME_TABLE, BACKBONE, "frame", sample, gflop=backbone_gflop()),
        contenders(work, threads, headline),
        Schedule(3, lambda *_: (small, len(small)), check, score, processes=False),
    )
