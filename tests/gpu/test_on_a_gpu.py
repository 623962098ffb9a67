"""What needs a real GPU. It uses only the starter model, so it needs no training and no network."""

import numpy as np
import pytest

from engine import Captioner, SearchOptions
from engine.base.errors import Unavailable
from engine.base.options import Runtime
from engine.devices.cuda import CudaDevice
from engine.kinds.golden import check_golden
from engine.kinds.loading import open_kind
from engine.kinds.registry import open_model
from tests.support import oracles
from tests.support import scenes as region_scenes
from tests.support.gpu import has_gpu

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")]
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float16])
ENGINES = pytest.mark.parametrize("engine", ["trt", "ort", "torch"])


def scenes(count):
    random = np.random.default_rng(0)
    made = (
        random.normal(size=(4, 768)).repeat(random.integers(2, 30, 4), axis=0) for _ in range(count)
    )
    return [(each + random.normal(0, 0.3, each.shape)).astype(np.float32) / 30 for each in made]


def or_skip(make):
    try:
        return make()
    except Unavailable as error:
        pytest.skip(str(error))


@DTYPES
@pytest.mark.parametrize("copies", [1, 100])  # split over frames, and not
@pytest.mark.parametrize("width", [8, 136, 512, 1032])
def test_kernel_attend(width, copies, dtype):
    oracles.check_attend(CudaDevice(), width, oracles.SPANS * copies, dtype)


@DTYPES
@pytest.mark.parametrize("logits", [oracles.peaked, oracles.tied])
@pytest.mark.parametrize("rules", oracles.RULES, ids=str)
def test_kernel_advance(rules, logits, dtype):
    oracles.check_search(CudaDevice(), rules, logits, 3, dtype, 8 if dtype == np.float16 else 5)


@ENGINES
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("graphs", ["1", "0"])
def test_known_answers(engine, precision, graphs, monkeypatch):
    monkeypatch.setenv("EVENTCAP_CUDA_GRAPHS", graphs)
    model = open_model()
    check_golden(
        or_skip(lambda: open_kind(model, Runtime(engine, "cuda", precision))).model_runner,
        model,
        precision,
    )


@ENGINES
@pytest.mark.parametrize("search", ["dense", "paper"])
def test_a_batch_matches_the_cpu(engine, search):
    videos, options = scenes(40), SearchOptions(search=search)
    on_gpu = or_skip(lambda: Captioner(engine=engine, precision="fp32", device="cuda"))
    found, wanted = (
        {
            (at, e.start, e.end, e.sentence)
            for at, own in enumerate(each.caption_many(videos, options=options))
            for e in own
        }
        for each in (on_gpu, or_skip(lambda: Captioner(engine="ort", precision="fp32")))
    )
    assert len(found & wanted) >= 0.97 * len(wanted)  # near ties may fall the other way


def test_a_torch_tensor_on_the_gpu_is_taken():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    captioner, (video,) = Captioner(engine="torch", device="cuda"), scenes(1)
    assert captioner.caption(torch.tensor(video).cuda()[::2]) == captioner.caption(video[::2])


@ENGINES
@region_scenes.KINDS
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_kinds_that_say_where_give_their_known_answers(engine, kind, precision, region_model):
    model = open_model(region_model(kind))
    opened = or_skip(lambda: open_kind(model, Runtime(engine, "cuda", precision)))
    check_golden(opened.model_runner, model, precision)
