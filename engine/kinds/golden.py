"""Golden outputs, by which any engine can be checked without torch."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from engine.base.errors import GoldenMismatch
from engine.kinds.base import AnyModelRunner, Tensors
from engine.kinds.registry import kind_of
from engine.model.folder import GOLDEN, ModelFolder
from engine.model.vocabulary import pad_words

_BEAMS = 5
# Per precision: the largest error in a score, the largest in a fit, and the least share of
# sentences that are word for word the same.
_TOLERANCES = {"fp32": (1e-3, 1e-3, 0.8), "fp16": (0.1, 0.05, 0.4), "int8": (0.3, 1e-3, 0.4)}
# Tighter than the tolerances that a model folder stores.
_FP16_SAME_SENTENCE, _FP16_FITS = 0.02, 0.01
_INT8_FITS = 0.1  # the largest error in a fit that is itself computed in int8


def _outputs(model_runner: AnyModelRunner, inputs: Tensors) -> Tensors:
    kind = kind_of(model_runner.manifest)
    captions, fits = kind.run_golden(model_runner, inputs, _BEAMS)
    return {
        "words": pad_words(
            [each.words for each in captions], model_runner.manifest.sizes.max_words
        ),
        "scores": np.array([each.score for each in captions], np.float32),
        kind.fits: fits,
    }


def write_golden(oracle: AnyModelRunner, inputs: Tensors, path: Path) -> None:
    tensors = _outputs(oracle, inputs) | inputs
    for precision, limits in _TOLERANCES.items():
        tensors[f"tolerance_{precision}"] = np.array(limits, np.float32)
    if any(not each.startswith("step") for each in kind_of(oracle.manifest).layout.in_int8):
        tensors["tolerance_int8"][1] = _INT8_FITS
    path.write_bytes(save({name: np.ascontiguousarray(each) for name, each in tensors.items()}))


def check_golden(model_runner: AnyModelRunner, model: ModelFolder, precision: str) -> None:
    known, fits = load_file(model.path / GOLDEN), kind_of(model.manifest).fits
    found = _outputs(model_runner, known)
    # The file's own threshold for matching sentences may be 0 for int8, so ours is used.
    (score_limit, fit_limit, _), least_same = (
        known[f"tolerance_{precision}"],
        _TOLERANCES[precision][2],
    )
    errors, alike = np.abs(found["scores"] - known["scores"]), found["words"] == known["words"]
    if precision == "fp16":  # a near tie may lead to another sentence, with another score
        score_limit = np.where(alike.all(axis=1), _FP16_SAME_SENTENCE, score_limit)
        fit_limit = _FP16_FITS
    fit = np.abs(found[fits] - known[fits]).max()
    score, same = errors.max(), alike.all(axis=1).mean()
    if not (
        np.all(errors <= score_limit) and fit <= fit_limit and same >= least_same
    ):  # NaN fails too
        raise GoldenMismatch(
            f"{model_runner.description} fails the model's known answers: "
            f"scores are off by {score:.2g}, "
            f"the {fits.replace('_', ' ')} by {fit:.2g}, and {same:.0%} of the sentences match"
        )
