"""`--rehearsal`: distillation on synthetic videos, against catastrophic forgetting."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus

from engine.kernels.abi import END, PAD, START
from training.models.captioner import EventCaptioner, lstm_update
from training.models.ecsl import Ecsl
from training.models.masks import length_mask, span_mask
from training.recipes.ecsl.batches import Batch
from training.recipes.ecsl.synthetic import scene_spans, synthetic_videos
from training.recipes.ecsl.teacher_forcing import VideoSteps, unroll_video_gates

_VIDEOS = 12
_TEMPERATURE = 0.6  # close to beam search, with some variety


def _sample_captions(teacher: Ecsl, values: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    """Samples a caption for each span: its tokens (S, L) with EOS, and their distributions."""
    captioner, mask = teacher.captioner, span_mask(spans, values.shape[1])
    keys, state = captioner.attention.key(values), captioner.initial_state(len(values))
    word, tokens, log_probs = torch.full_like(spans[:, 0], START), [], []
    for _ in range(teacher.sizes.max_words):
        logits, state = captioner.step(values, keys, mask, word, state)
        log_probs.append(logits.float().log_softmax(-1))
        cdf = (log_probs[-1] / _TEMPERATURE).softmax(-1).cumsum(-1)
        drawn = torch.searchsorted(cdf, torch.rand_like(cdf[:, :1]) * cdf[:, -1:])[:, 0]
        word = drawn.masked_fill((word == END) | (word == PAD), PAD)
        tokens.append(word)
        if ((word == END) | (word == PAD)).all():
            break
    return torch.stack(tokens, 1), torch.stack(log_probs, 1)


def _word_logits(captioner: EventCaptioner, video: VideoSteps, tokens: Tensor) -> Tensor:
    """Teacher-forced logits for each token that is not padding."""
    previous = pad(tokens[:, :-1], (1, 0), value=START)
    h2, c2, states = *captioner.initial_state(len(tokens))[2:], []
    word_gates = captioner.word_gates(captioner.embed(previous)).unbind(1)
    for from_words, from_video in zip(word_gates, video.gates, strict=True):
        h2, c2 = lstm_update(from_words + from_video + captioner.state_gates(h2), c2)
        states.append(h2)
    real = tokens != PAD
    return captioner.logits(torch.stack(states, 1)[real], torch.stack(video.contexts, 1)[real])


def _bernoulli_kl(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """KL(teacher || student) for each sigmoid output."""
    logits, teacher_logits = logits.float(), teacher_logits.float()
    cross, entropy = (
        binary_cross_entropy_with_logits(each, teacher_logits.sigmoid(), reduction="none")
        for each in (logits, teacher_logits)
    )
    return cross - entropy


def _frame_logits(model: Ecsl, frames: Tensor, present: Tensor, tokens: Tensor) -> Tensor:
    with torch.autocast(frames.device.type, enabled=False):
        return model.localize(frames.float(), present, tokens[None]).frame_logits


def distillation_loss(model: Ecsl, teacher: Ecsl, batch: Batch) -> Tensor:
    """The KL divergence of the model's words, concepts and W^v from those of `teacher`.

    A last term makes the synthetic videos negatives for the new sentences, as other real videos
    are.
    """
    new = batch.features[length_mask(batch.lengths, batch.features.shape[1])]
    videos = synthetic_videos(teacher, _VIDEOS, new)
    lengths = batch.lengths.new_full((_VIDEOS,), videos.shape[1])
    video_indices, spans = scene_spans(_VIDEOS, videos.device)
    with torch.no_grad():
        old_encoded = teacher.encode(videos, lengths)
        tokens, old_words = _sample_captions(teacher, old_encoded.values[video_indices], spans)
        sentences, old_words = tokens.masked_fill(tokens == END, PAD), old_words[tokens != PAD]
        old_frame_logits = _frame_logits(
            teacher, old_encoded.concept_frames, old_encoded.present, sentences
        )

    was_training = model.training
    model.eval()  # with dropout, a model would differ even from itself
    new_encoded = model.encode(videos, lengths)
    video_gates = unroll_video_gates(
        model.captioner, new_encoded.values, video_indices, spans, tokens.shape[1]
    )
    words = _word_logits(model.captioner, video_gates, tokens).float().log_softmax(-1)
    frame_logits, new_sentence_logits = (
        _frame_logits(model, new_encoded.concept_frames, new_encoded.present, each)
        for each in (sentences, batch.tokens)
    )
    model.train(was_training)

    concepts = _bernoulli_kl(
        new_encoded.concept_logits[:, : teacher.sizes.concepts], old_encoded.concept_logits
    )
    return (
        (old_words.exp() * (old_words - words[:, : teacher.sizes.vocabulary])).sum(-1).mean()
        + concepts.sum() / old_encoded.concept_logits.sigmoid().sum().clamp(min=1)
        + _bernoulli_kl(frame_logits, old_frame_logits).sum(0).mean()
        + 0.1 * softplus(new_sentence_logits).mean()
    )
