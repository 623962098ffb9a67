"""The reference round on a GPU, for one video and for a batch, and `attend` by itself."""

from functools import partial

import numpy as np
import pytest
import torch

from benchmarks.batched_torch import batched_round
from benchmarks.reference_model import SIZES
from benchmarks.reference_round import BEAMS, PROPOSALS, engine_round, fresh_features
from engine.base.errors import Unavailable
from engine.base.options import Runtime
from engine.kinds.loading import open_kind
from tests.support.gpu import has_gpu
from training.models.captioner import MaskedAttention
from training.models.fused_attend import attend
from training.models.masks import span_mask
from training.run.checkpoint import load_model_folder

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")]
cuda_torch = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA build of torch")
ENGINES = pytest.mark.parametrize("engine", ["trt", "torch", "ort"])
PRECISIONS = pytest.mark.parametrize("precision", ["fp16", "fp32"])
VIDEOS = 64


def on_gpu(model, engine, precision):
    try:
        return open_kind(model, Runtime(engine, "cuda", precision)).model_runner
    except Unavailable as error:
        pytest.skip(str(error))


@cuda_torch
@PRECISIONS
def test_batched_pytorch(time_on_gpu, check, reference_model, precision):
    model = load_model_folder(reference_model).model.cuda()
    run = partial(batched_round, model.half() if precision == "fp16" else model, beams=BEAMS)
    check(run, precision)
    time_on_gpu(f"GPU round, {precision}", "batched PyTorch", run, fresh_features, 30)


@ENGINES
@PRECISIONS
def test_one_video(time_on_gpu, check, reference_model, engine, precision):
    run = partial(engine_round, on_gpu(reference_model, engine, precision))
    check(run, precision)
    time_on_gpu(f"GPU round, {precision}", f"eventcap {engine}", run, fresh_features, 100)


@ENGINES
def test_a_batch(time_on_gpu, reference_model, engine):
    opened = on_gpu(reference_model, engine, "fp16")
    proposals = [each._replace(video=video) for video in range(VIDEOS) for each in PROPOSALS]

    def run(videos):
        opened.encode(videos)
        return [each.score for each in opened.caption(proposals, BEAMS)]

    def fresh():
        return [fresh_features() for _ in range(VIDEOS)]

    videos = fresh()
    together = run(videos)[-len(PROPOSALS) :]
    opened.encode(videos[-1:])
    np.testing.assert_allclose(
        together, [each.score for each in opened.caption(PROPOSALS, BEAMS)], rtol=0.03
    )
    time_on_gpu(f"{VIDEOS} GPU rounds at once, fp16", f"eventcap {engine}", run, fresh, 20)


@cuda_torch
@pytest.mark.parametrize("videos", [1, 267])
@pytest.mark.parametrize("name", ["unfused operators", "attend"])
@torch.inference_mode()
def test_attend(time_on_gpu, videos, name):
    """Twenty calls replayed from a CUDA graph, so that neither side is timed for its Python."""
    attention = MaskedAttention(SIZES.width).cuda().half()
    keys, values = torch.randn(2, videos, 1, SIZES.max_frames, SIZES.width, device="cuda").half()
    query = torch.randn(videos, len(PROPOSALS), SIZES.width, device="cuda").half()
    spans = torch.tensor([each.span for each in PROPOSALS], device="cuda")
    joined = (
        (spans + SIZES.max_frames * torch.arange(videos, device="cuda")[:, None, None])
        .flatten(0, 1)
        .int()
    )
    plain = partial(attention, values, keys, span_mask(spans, SIZES.max_frames), query)
    fused = partial(
        attend,
        query.flatten(0, 1),
        keys.flatten(0, 2),
        values.flatten(0, 2),
        attention.weight,
        joined,
        SIZES.max_frames,
    )
    torch.testing.assert_close(fused(), plain().flatten(0, 1), atol=2e-2, rtol=0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(20):
            fused() if name == "attend" else plain()

    def run(_):
        graph.replay()
        torch.cuda.synchronize()

    time_on_gpu(
        f"20 x attention, {len(joined)} proposals, fp16",
        name,
        run,
        lambda: None,
        30,
        5 if name == "attend" else None,
    )
