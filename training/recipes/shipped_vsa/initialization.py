"""Starts the model where SigLIP leaves off, so that a rare word needs few sentences."""

import numpy as np
import torch
from torch import Tensor, nn

from engine.kernels.abi import FIRST_WORD, PAD
from engine.kinds.regions.rows import FEATURES
from engine.model.vocabulary import pad_words
from training.models.cell import CellCaptioner
from training.models.vsa import Vsa
from training.recipes.shipped_vsa.dataset import ShippedSet
from training.recipes.starter.batches import FIRST_TEXT, PLAIN
from training.recipes.starter.initialization import frame_space, principal
from training.recipes.vsa.captioning import WordTables
from training.recipes.vsa.labels import classes_named

_SHARED = 192  # directions of the words' embeddings that the tables read
_EVIDENCE = 1.5  # the spread of a word's logit over real pictures, were the RNN linear
_CONTEXT, _REGION, _WORD = 0.6, 0.15, 0.1  # the spread of each one's entries
_CLASS_PRODUCT = 2.0  # of a word with a box of the class that it names; the margin is 1


class SharedTables(WordTables):
    """As in the starter model, the word tables are functions of the text tower's embeddings.

    The captioner's own tables hold only each word's residual, until `merge_into`.
    """

    shared: Tensor
    directions: Tensor

    def __init__(self, dataset: ShippedSet, width: int) -> None:
        super().__init__(is_content := torch.from_numpy(dataset.is_content))
        words = torch.from_numpy(dataset.word_embeddings)
        shared = words @ principal(dataset.word_embeddings, count=_SHARED - 1)
        shared = torch.cat([shared / shared[is_content].std(), 3.0 * is_content[:, None]], 1)
        for_frames, for_words = frame_space(dataset, width)
        seen = torch.from_numpy(dataset.centred(dataset.corpus.pictures.features)) @ for_frames
        directions = words @ for_words
        spreads = (directions @ seen.T.cov() * directions).sum(1, keepdim=True).sqrt()
        self.register_buffer("shared", shared, persistent=False)
        self.register_buffer("directions", directions / spreads.clamp(min=1e-6), persistent=False)
        self.to_embed = nn.Parameter(torch.randn(_SHARED, width) * 0.3 / _SHARED**0.5)
        self.to_output = nn.Parameter(torch.randn(_SHARED, width) * 0.03 / _SHARED**0.5)
        self.gain = nn.Parameter(torch.full([1], _EVIDENCE))
        # Flat, so that the optimizer does not take it for a hidden matrix.
        self.styles = nn.Parameter(torch.zeros((FIRST_TEXT + len(dataset.corpus.texts)) * width))

    def embed(self, captioner: CellCaptioner, words: Tensor) -> Tensor:
        return super().embed(captioner, words) + self.shared[words] @ self.to_embed

    def output(self, captioner: CellCaptioner, words: Tensor) -> Tensor:
        learned = super().output(captioner, words) + self.shared[words] @ self.to_output
        return learned + self.gain * self.directions[words]

    def style(self, styles: Tensor) -> Tensor:
        """What each data set of people's sentences adds to the context. It is then dropped."""
        return self.styles.view(-1, self.to_embed.shape[1])[styles] * (styles != PLAIN)[:, None]

    @torch.no_grad()
    def merge_into(self, captioner: CellCaptioner) -> None:
        words = torch.arange(len(self.shared))
        captioner.embed.weight.copy_(self.embed(captioner, words))
        captioner.output.weight.copy_(self.output(captioner, words))


@torch.no_grad()
def start_from_siglip(model: Vsa, dataset: ShippedSet) -> None:
    """Before any training, words already match the pictures that SigLIP says they do."""
    width, visual = model.region.out_features, model.visual
    for_frames, for_words = frame_space(dataset, width)
    box_mean = dataset.rows[:, 1:, FEATURES].mean((0, 1), dtype=np.float64)
    model.feature_mean[0, :visual] = torch.from_numpy(dataset.feature_mean)
    model.feature_mean[1] = torch.from_numpy(box_mean)

    is_content = torch.from_numpy(dataset.is_content)
    table = torch.from_numpy(dataset.word_embeddings) @ for_words
    table /= table[is_content].std()
    table[~is_content] = 0.3 * torch.randn_like(table[~is_content])
    brnn = model.brnn
    brnn.table.copy_(_WORD * table)
    for layer, scale in (
        (brnn.embed, 1),
        (brnn.onward, 0.1),
        (brnn.backward, 0.1),
        (brnn.merge, 0.5),
    ):
        layer.weight.copy_(scale * torch.eye(width))
        layer.bias.zero_()
    model.region.weight[:, :visual] = _REGION * for_frames.T
    model.region.bias.zero_()

    model.glimpse.weight[:, :visual] = _CONTEXT * for_frames.T / visual**0.5
    model.captioner.embed.weight.normal_(std=0.15)
    model.captioner.output.weight.normal_(std=0.02)
    model.captioner.output.bias.sub_(2 * is_content)


@torch.no_grad()
def align_classes(model: Vsa, dataset: ShippedSet) -> None:
    """Gives each class the region vector that the words which name it match, and no others.

    No picture that the model learned from has classes, so this is a ridge regression over words.
    """
    vocabulary, classes = dataset.vocabulary, len(dataset.labels)
    names = torch.zeros(len(vocabulary), classes)
    for word, own in enumerate(classes_named(vocabulary.words, dataset.labels), FIRST_WORD):
        names[word, sorted(own)] = 1
    sentences = [*dataset.corpus.texts[0][:4000], *(f"a {each}" for each in vocabulary.words)]
    tokens = torch.from_numpy(pad_words(list(map(vocabulary.encode, sentences)), 12))
    vectors = torch.cat([model.brnn(each)[each != PAD] for each in tokens.split(500)])
    wanted = names[tokens[tokens != PAD]]
    moments = vectors.T @ vectors
    moments += 0.1 * moments.diagonal().mean() * torch.eye(len(moments))
    fitted = torch.linalg.solve(moments, vectors.T @ wanted)
    # The regression shrinks a rare class most, so each is scaled until its words reach the mark.
    reached = (vectors @ fitted * wanted).sum(0) / wanted.sum(0).clamp(min=1)
    model.region.weight[:, model.visual :] = _CLASS_PRODUCT * fitted / reached.clamp(min=1e-3)
