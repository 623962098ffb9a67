"""Starts the model where SigLIP leaves off: frames and words in one space."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from training.models.ecsl import Ecsl
from training.recipes.starter.dataset import StarterSet

_LIFT = 4.0  # standard deviations, so that the ReLU after the first layers cuts off next to nothing
_WHITENING = 0.15  # 0 keeps the directions' own variances, and 0.5 makes them all equal
_EVIDENCE_SCALE = 1.5  # logits for each standard deviation of a word's cosine with the frames
_THRESHOLD = 1.5  # in those deviations. Below it a word has no evidence
_SHARED = 192  # directions of the words' embeddings that the adapter reads
_RESIDUAL = 0.125  # the learning rate of a word's own evidence, as a share of the others'


def principal(*sets: np.ndarray, count: int) -> Tensor:
    """(features, count). Each set weighs the same."""
    moments = sum(torch.from_numpy(rows.T @ rows / np.square(rows).sum()) for rows in sets)
    return torch.linalg.eigh(moments)[1][:, -count:]


def frame_space(dataset: StarterSet, width: int) -> tuple[Tensor, Tensor]:
    """(features, width) twice: for centred frames, and its dual for words' embeddings."""
    frames = dataset.centred(dataset.corpus.pictures.features)
    synthetic = dataset.text_to_frame.expected(dataset.everyday)
    basis = principal(frames, synthetic, dataset.word_embeddings, count=width)
    scale = (torch.from_numpy(frames) @ basis).var(0) ** -_WHITENING
    # A random rotation gives every unit the same share.
    rotation = torch.linalg.qr(torch.randn(width, width, generator=torch.manual_seed(0))).Q
    forward = basis * scale @ rotation
    return forward / (torch.from_numpy(frames) @ forward).std(), basis / scale @ rotation


class WordAdapter(nn.Module):
    """Builds the captioner's word tables from the text tower's embeddings of the words.

    What it learns from one word then carries over to similar words, so a rare word needs few
    sentences. The captioner's own tables hold only each word's residual, until `merge_into`.
    """

    embeddings: Tensor
    directions: Tensor
    is_content: Tensor

    def __init__(self, dataset: StarterSet, width: int, styles: int) -> None:
        super().__init__()
        words, is_content = map(torch.from_numpy, (dataset.word_embeddings, dataset.is_content))
        shared = words @ principal(dataset.word_embeddings, count=_SHARED)
        for_frames, for_words = frame_space(dataset, width)
        frames = torch.from_numpy(dataset.centred(dataset.corpus.pictures.features))
        # Dividing by its spread over real frames keeps a word that fits everything from winning.
        seen, directions = layer_norm(frames @ for_frames, [width]), words @ for_words
        spreads = (directions @ seen.T.cov() * directions).sum(1, keepdim=True).sqrt()
        buffers = {
            "embeddings": shared / shared[is_content].std(),
            "directions": _EVIDENCE_SCALE * directions / spreads.clamp(min=1e-6),
            "is_content": is_content,
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        rank = shared.shape[1]
        self.to_embed = nn.Parameter(torch.randn(rank, width) * 0.3 / rank**0.5)
        self.to_output = nn.Parameter(torch.randn(rank, width) * 0.03 / rank**0.5)
        self.to_evidence = nn.Parameter(torch.zeros(width, width))
        self.gain = nn.Parameter(torch.ones(1))
        self.styles = nn.Parameter(torch.zeros(styles * 4 * width))  # added to LSTM 2's gates

    def embed(self, model: Ecsl, words: Tensor) -> Tensor:
        return model.captioner.embed(words) + self.embeddings[words] @ self.to_embed

    def output(self, model: Ecsl, words: Tensor) -> Tensor:
        return model.captioner.output.weight[words] + self.embeddings[words] @ self.to_output

    def evidence(self, model: Ecsl, words: Tensor, contexts: Tensor) -> Tensor:
        """(contexts, words). It is linear in the `contexts`, which have been layer-normalized."""
        turned = self.gain * contexts + contexts @ self.to_evidence / 2
        own = model.captioner.evidence.weight[words]
        return turned @ self.directions[words].T + _RESIDUAL * contexts @ own.T

    def style_gates(self, styles: Tensor) -> Tensor:
        return self.styles.view(-1, 4 * len(self.to_evidence))[styles]

    @torch.no_grad()
    def merge_into(self, model: Ecsl, style: int, penalty: float) -> None:
        captioner, words = model.captioner, torch.arange(len(self.embeddings))
        captioner.embed.weight.copy_(self.embed(model, words))
        captioner.output.weight.copy_(self.output(model, words))
        captioner.evidence.weight.copy_(self.evidence(model, words, torch.eye(captioner.width)).T)
        captioner.lstm2.bias_ih.add_(self.style_gates(torch.tensor(style)))
        # The penalty begins where the evidence crosses zero, which a function word's never does.
        sizes = captioner.evidence.weight.norm(dim=1)
        limit = sizes * captioner.width**0.5
        shift = torch.where(self.is_content, -_THRESHOLD * _EVIDENCE_SCALE * self.gain, limit)
        captioner.evidence.bias.copy_(shift)
        captioner.output.bias.sub_(shift)
        captioner.evidence_penalty.fill_(penalty)


@torch.no_grad()
def start_from_siglip(model: Ecsl, dataset: StarterSet) -> None:
    sizes, captioner = model.sizes, model.captioner
    for_frames = frame_space(dataset, sizes.width)[0]
    for layer in (model.project, model.concepts.hidden):
        layer.weight.copy_(for_frames.T / sizes.features**0.5)
        layer.bias.fill_(_LIFT)
    model.concepts.embed.weight.copy_(torch.eye(sizes.width))
    model.concepts.embed.bias.fill_(-_LIFT)
    captioner.embed.weight.normal_(std=0.15)
    captioner.output.weight.normal_(std=0.02)
    captioner.output.bias.sub_(2 * torch.from_numpy(dataset.is_content))
    captioner.evidence.weight.zero_()

    # A picture has no neighbours in time, and shows the same at every step of its sentence. So
    # the parts that look across frames start out neutral, and are left to fine-tuning on videos.
    model.isab.disable()
    captioner.attention.weight.zero_()
    captioner.lstm1.weight_hh.zero_()
    captioner.lstm1.bias_hh.zero_()
    captioner.lstm1.weight_ih.chunk(4)[1].zero_()
    captioner.lstm1.bias_ih.chunk(4)[1].fill_(-20)  # the forget gate


def freeze_neutral_parts(model: Ecsl) -> None:
    captioner = model.captioner
    for part in (model.project, model.concepts.hidden, model.isab, captioner.attention):
        part.requires_grad_(False)
    for parameter in (captioner.lstm1.weight_hh, captioner.lstm1.bias_hh, captioner.evidence.bias):
        parameter.requires_grad_(False)
