"""Makes the shipped `densevidcap`: the starter model, taught to read the cells of a grid.

A captioner that learns from MSR-VTT's sentences describes the whole clip from any cell of it. The
starter model learned from literal captions, of rooms and things as well as people. So its decoder
and its concepts are kept as they are, and only the way from cells to them is fitted.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from engine.kernels.ops import resize
from engine.kinds.densevidcap.sequences import contrasted
from engine.kinds.registry import DENSEVIDCAP
from engine.model.folder import STARTER
from engine.model.manifest import Manifest, RegionSpec, Sequences, Tracking, Tuning
from export.folder import new_folder, require_free
from export.model import write_model
from training.data.lexicon import concept_table
from training.models.densevidcap import DenseVidCap
from training.models.ecsl import Ecsl
from training.papers.msrvtt_frames import CELLS, MsrvttFrames
from training.recipes.starter.synthetic_frames import ridge, unit
from training.run.checkpoint import Trained, load_trained

_FRAMES = 30
# Chosen by eye, on development vlogs and fixed cameras.
_TRACKING = Tracking(contrast=0.4, least_cosine=0.5, growth=0.4, least_gain=0.2)
_RIDGE = 3.0
_ENOUGH_DETAIL = 8.0  # grey levels a pixel, in a picture of 112 x 112
_BLANK_PENALTY = 5.0  # on every concept's logit, in a cell without any detail


def detail(picture: np.ndarray) -> np.ndarray:
    """For each cell, from 0 if it is blank to 1."""
    slopes = np.hypot(*np.gradient(resize(picture, 112).mean(2)))
    return np.minimum(slopes.reshape(4, 28, 4, 28).mean((1, 3)).ravel() / _ENOUGH_DETAIL, 1)


@torch.no_grad()
def copy_starter(starter: Ecsl, model: DenseVidCap, to_picture: Tensor) -> None:
    """The model then says of a cell x what the starter says of the picture x @ `to_picture`.

    The starter's first LSTM has no memory, so each direction of the encoder can be half of it.
    """
    theirs, ours, concepts = starter.captioner, model.captioner, starter.concepts
    model.project.weight.copy_(starter.project.weight @ to_picture.T)
    model.project.bias.copy_(starter.project.bias)
    for name, weight in theirs.lstm1.named_parameters():
        halves = weight.unflatten(0, (4, -1)).chunk(2, 1)
        for way, half in zip(("", "_reverse"), halves, strict=True):
            own = model.encoder.get_parameter(f"{name}_l0{way}")
            own.zero_() if name == "weight_hh" else own.copy_(half.flatten(0, 1))
    from_words, from_video = theirs.lstm2.weight_ih.chunk(2, 1)
    model.summary.weight.copy_(from_video)
    model.summary.bias.copy_(theirs.lstm2.bias_ih + theirs.lstm2.bias_hh)
    ours.word_gates.weight.copy_(from_words)
    ours.state_gates.weight.copy_(theirs.lstm2.weight_hh)
    for part in ("embed", "output", "evidence"):
        ours.get_submodule(part).load_state_dict(theirs.get_submodule(part).state_dict())
    ours.evidence_penalty.copy_(theirs.evidence_penalty)
    # The starter's biases lift its inputs clear of the ReLUs, so its concepts are linear too.
    through = concepts.classify.weight @ concepts.embed.weight @ concepts.hidden.weight
    model.lexical.weight.copy_(through @ to_picture.T)
    model.lexical.bias.copy_(concepts.classify(concepts.embed(concepts.hidden.bias)))


def fit(starter: Trained[Ecsl], frames: np.ndarray, details: np.ndarray) -> Trained[DenseVidCap]:
    """From (pictures, 1 + CELLS, width) embeddings, and the `detail` of their cells."""
    wanted, own = Sequences(tracking=_TRACKING, checked=True), starter.manifest
    manifest = Manifest(
        replace(own.sizes, max_frames=_FRAMES),
        DENSEVIDCAP,
        precision=own.precision,
        backbone=own.backbone,
        tuning=Tuning(min_words=own.tuning.min_words),
        regions=RegionSpec(CELLS),
        sequences=wanted,
        terms=own.terms,
    )
    model, cells = DenseVidCap(manifest.sizes).eval(), frames[:, 1:]
    pictures = unit(frames[:, 0] - starter.model.feature_mean.numpy())
    means = unit(unit(cells - cells.mean((0, 1))).mean(1))
    to_picture = ridge(means, pictures - pictures.mean(0), _RIDGE)[0]
    copy_starter(starter.model, model, torch.from_numpy(to_picture).float())

    # The backbone keeps its summary of a picture in blank patches, so a wall beside a woman reads
    # as "woman". A cell's features also tell whether it is blank, and such a cell loses its words.
    cells = contrasted(cells, wanted).reshape(-1, cells.shape[2])
    model.feature_mean.copy_(torch.from_numpy(cells.mean(0)))
    scaled = unit(cells - cells.mean(0)) * cells.shape[1] ** 0.5
    blankness = Ridge(100).fit(scaled, 1 - details.ravel())
    model.lexical.weight.data -= _BLANK_PENALTY * torch.from_numpy(blankness.coef_)
    model.lexical.bias.data -= _BLANK_PENALTY * float(blankness.intercept_)
    table = tuple(concept_table(starter.vocabulary).tolist())
    return Trained(model, manifest, replace(starter.vocabulary, concept_of=table))


def make_shipped(data: MsrvttFrames, output: Path) -> None:
    require_free(output)
    frames = np.concatenate(list(data.training().values()))
    names = [name for own in data.training_stills().values() for name in own]
    details = np.stack([detail(data.read_still(each)) for each in names])
    with new_folder(output) as folder:
        write_model(fit(load_trained(STARTER), frames, details), folder, half=True)
