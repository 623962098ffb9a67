"""The model that ships in the package."""

import pytest

from engine.base.options import Runtime
from engine.graphs.pretrained import SIGLIP
from engine.kinds.ecsl.model_runner import GraphModelRunner
from engine.kinds.golden import check_golden
from engine.kinds.loading import open_kind
from engine.kinds.registry import open_model
from engine.runners.torch import TorchRunner
from tests.support.halves import WideningDevice
from training.recipes.starter.config import CONFIG, PRECISION, TUNING
from training.run.checkpoint import load_model_folder


def test_it_is_small_and_is_what_the_recipe_describes():
    model = open_model()
    assert sum(path.stat().st_size for path in model.path.iterdir()) <= 25_000_000
    assert (model.manifest.backbone, model.manifest.tuning) == (SIGLIP, TUNING)
    assert model.manifest.precision == PRECISION and model.manifest.calibration
    assert (model.manifest.sizes.width, len(model.vocabulary.words)) == (CONFIG.width, CONFIG.words)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_it_gives_its_known_answers(precision):
    model = open_model()
    check_golden(open_kind(model, Runtime("ort", "cpu", precision)).model_runner, model, precision)


def test_its_fp16_tolerance_admits_real_fp16_arithmetic():
    model = open_model()
    runner = TorchRunner(load_model_folder(model).model, WideningDevice(), "fp16", capture=False)
    check_golden(GraphModelRunner(runner, model.manifest), model, "fp16")
