"""Starts the model where SigLIP leaves off: frames and words in one space of meanings."""

import numpy as np
import torch

from engine.kernels.abi import FIRST_WORD
from training.data.lexicon import concept_table
from training.models.ecsl import Ecsl
from training.recipes.starter.synthetic_videos import SyntheticVideos
from training.run.checkpoint import Trained

_LIFT = 2.0  # standard deviations, so that the ReLU after the first layers cuts off little
_FLATTEN = 0.2  # 0 keeps the directions' own sizes, and 0.5 makes them all equal


def _space(source: SyntheticVideos, width: int) -> tuple[np.ndarray, np.ndarray]:
    """(features, width) twice: from centred frames, and from meanings."""
    reader, stand_ins = source.stand_ins.reader(source.meanings), source.stand_ins
    random = np.random.default_rng(0)
    meanings = source.meanings[random.integers(len(source.meanings), size=8192)]
    frames = np.concatenate(stand_ins.frames(meanings, [1] * len(meanings), 0, random))
    sizes, directions = np.linalg.eigh(np.cov((stand_ins.signal(meanings) @ reader).T))
    # A random turn gives every unit the same share.
    turn = np.linalg.qr(random.standard_normal((width, width))).Q
    basis = (directions[:, -width:] * sizes[-width:] ** -_FLATTEN) @ turn
    return reader @ basis / (frames @ reader @ basis).std(), basis


@torch.no_grad()
def start_from_siglip(trained: Trained[Ecsl], source: SyntheticVideos) -> None:
    model, vocabulary, sizes = trained.model, trained.vocabulary, trained.manifest.sizes
    from_frames, from_meanings = map(torch.from_numpy, _space(source, sizes.width))
    for layer in (model.project, model.concepts.hidden):
        layer.weight.copy_(from_frames.T / sizes.features**0.5)
        layer.bias.fill_(_LIFT)
    identity = torch.eye(sizes.width)
    for layer in (model.concepts.embed, model.localizer.embed):
        layer.weight.copy_(identity)
    model.concepts.embed.bias.fill_(-_LIFT)

    words = torch.from_numpy(source.vectors(vocabulary.words)).double() @ from_meanings
    words = (words / words.std()).float()
    model.captioner.embed.weight[FIRST_WORD:].mul_(0.3).add_(0.4 * words)
    model.captioner.output.weight[FIRST_WORD:].add_(0.1 * words)
    concept_of = concept_table(vocabulary)[FIRST_WORD:].tolist()
    commonest = [concept_of.index(concept) for concept in range(sizes.concepts)]
    model.concepts.classify.weight.copy_(0.02 * words[commonest])
