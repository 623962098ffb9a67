"""Fine-tuning with the evidence head: ties taught words to their videos, keeps the rest.

A new word's evidence is set from the videos whose sentences have it: positive on footage like
theirs, and negative elsewhere. A model trained without --from has no evidence head.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from engine.kernels.ops import fixed_proposals, pool_frames
from training.data.protocols import Example, ValidationSet
from training.models.ecsl import Ecsl
from training.recipes.ecsl.synthetic import scene_spans, synthetic_videos
from training.recipes.ecsl.teacher_forcing import unroll_video_gates
from training.run.checkpoint import Trained

_SYNTHETIC_VIDEOS = 64
_SENTENCES_FOR_LSTMS = 50
_MOST_EVIDENCE = 4.0  # in logits, on a word's own videos. Elsewhere it averages as much below zero


def _contexts(model: Ecsl, videos: Tensor, video_indices: Tensor, spans: Tensor) -> Tensor:
    """(spans, H): the evidence head's input at the first step."""
    values = model.encode(videos, torch.full((len(videos),), videos.shape[1])).values
    (contexts,) = unroll_video_gates(model.captioner, values, video_indices, spans, 1).contexts
    return layer_norm(contexts, contexts.shape[1:])


def _thirds(model: Ecsl, videos: ValidationSet) -> Iterator[tuple[Example, Tensor, Tensor]]:
    """Each video, its middle frame, and the contexts of its three thirds."""
    for at in range(len(videos)):
        (example,) = videos.examples([at])
        frames = torch.tensor(pool_frames(example.features, model.sizes.max_frames))
        spans = torch.tensor(fixed_proposals(len(frames))[4:7])
        contexts = _contexts(model, frames[None], torch.zeros(len(spans), dtype=torch.long), spans)
        yield example, frames[len(frames) // 2].clone(), contexts


@torch.no_grad()
def init_new_evidence(new: Trained[Ecsl], start: Trained[Ecsl], videos: ValidationSet) -> None:
    """Makes a new word's evidence the log-likelihood ratio of its own videos to all others.

    The others are the rest of `videos`, and synthetic videos of all that `start` knows. Both are
    taken as Gaussians of one variance, along the line between their means.
    """
    first, model = len(start.vocabulary), start.model
    sums = torch.zeros(len(new.vocabulary), model.sizes.width)
    counts, frames, contexts = torch.zeros(len(sums), 1), [], []
    for example, frame, own in _thirds(model, videos):
        words = list({word for each in example.sentences for word in new.vocabulary.encode(each)})
        sums[words] += own.sum(0)
        counts[words] += len(own)
        frames.append(frame)
        contexts.append(own)
    synthetic = synthetic_videos(model, _SYNTHETIC_VIDEOS, torch.stack(frames))
    contexts.append(_contexts(model, synthetic, *scene_spans(len(synthetic), synthetic.device)))

    every, sums, counts = torch.cat(contexts), sums[first:], counts[first:]
    inside, outside = sums / counts, (every.sum(0) - sums) / (len(every) - counts)
    direction = inside - outside
    gap = direction.square().sum(1)
    variance = (direction @ every.T.cov() * direction).sum(1)
    slope = torch.minimum(gap / variance, 2 * _MOST_EVIDENCE / gap).nan_to_num()

    captioner = new.model.captioner
    captioner.evidence.weight[first:] = slope[:, None] * direction
    captioner.evidence.bias[first:] = -slope * (direction * (inside + outside) / 2).sum(1)
    captioner.output.bias[first:] -= slope * gap / 2  # it keeps its usual logit on its own videos


def _train_only(table: Tensor, rows: set[int]) -> None:
    mask = table.new_zeros(len(table), *[1] * (table.dim() - 1))
    mask[list(rows)] = 1
    table.register_hook(mask.mul)


def freeze_untaught(trained: Trained[Ecsl], sentences: Sequence[str]) -> None:
    """Of the captioner, only the rows of the words in `sentences` are left to train.

    Adam and Muon move a weight at full speed however small its gradient is, so all that is left
    to train drifts. Only a large set has enough to teach the LSTMs as well.
    """
    model, captioner = trained.model, trained.model.captioner
    for part in (model.project, model.isab):
        part.requires_grad_(False)
    for layer in (captioner.attention, captioner.lstm1, captioner.lstm2):
        layer.requires_grad_(len(set(sentences)) >= _SENTENCES_FOR_LSTMS)
    said = {word for each in sentences for word in trained.vocabulary.encode(each)}
    for weight in captioner.output.parameters():
        _train_only(weight, said)
    # Not those of function words: the embedding and the evidence of "a" steer every sentence.
    record = trained.manifest.fine_tuning
    for table in (captioner.embed.weight, *captioner.evidence.parameters()):
        _train_only(table, said.intersection(record.taught if record else ()))


def freeze_all_but_decoder(trained: Trained[Ecsl], sentences: Sequence[str]) -> None:
    """Leaves LSTM 2 and the output rows of the words in `sentences`. The evidence stays put."""
    captioner = trained.model.requires_grad_(False).captioner
    captioner.lstm2.requires_grad_()
    said = {word for each in sentences for word in trained.vocabulary.encode(each)}
    for weight in captioner.output.parameters():
        _train_only(weight.requires_grad_(), said)
