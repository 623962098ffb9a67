"""`--rehearsal`: distillation on synthetic videos, against catastrophic forgetting.

Each step synthesizes features that the starting model recognizes, and distills its outputs on them
into the new model. With an evidence head, half of them are hard negatives: the new frames, with
most of what the starting model's own sentence does not describe replaced. It then also distills
along the new sentences, so that one cannot run on from its first words on other footage.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus

from engine.kernels.abi import END, PAD, START, UNKNOWN
from training.models.captioner import EventCaptioner, lstm_update
from training.models.ecsl import Ecsl
from training.models.masks import length_mask, span_mask
from training.recipes.ecsl.batches import Batch
from training.recipes.ecsl.synthetic import (
    FRAMES,
    SCENES,
    near_misses,
    scene_spans,
    synthetic_videos,
)
from training.recipes.ecsl.teacher_forcing import VideoSteps, unroll_video_gates

_VIDEOS = 12
_TEMPERATURE = 0.6  # close to beam search, with some variety
_CONTINUATION_WEIGHT = 0.2
_DRIFT_WEIGHT = 0.05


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


@torch.no_grad()
def _near_misses(teacher: Ecsl, videos: Tensor, new: Tensor) -> Tensor:
    """Turns each scene of `videos` into a near miss of one of the frames `new`."""
    scenes = videos.flatten(0, 1).unflatten(0, (-1, FRAMES))
    frames = new[torch.randint(len(new), (len(scenes), 1), device=new.device)]
    spans = torch.tensor([0, 1], device=new.device).expand(len(frames), 2)
    tokens, _ = _sample_captions(teacher, teacher.encode(frames, spans[:, 1]).values, spans)
    return near_misses(teacher, frames, tokens, scenes).view_as(videos)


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


def _log_probs(model: Ecsl, values: Tensor, tokens: Tensor, vocabulary: int) -> Tensor:
    """Teacher-forced on one sentence for each scene, and cut to the first `vocabulary` ids."""
    scenes = scene_spans(len(values), values.device)
    video = unroll_video_gates(model.captioner, values, *scenes, tokens.shape[1])
    return _word_logits(model.captioner, video, tokens).float().log_softmax(-1)[:, :vocabulary]


def _kl(log_probs: Tensor, teacher_log_probs: Tensor) -> Tensor:
    return (teacher_log_probs.exp() * (teacher_log_probs - log_probs)).sum(-1).mean()


def _continuation_loss(
    model: Ecsl, teacher: Ecsl, values: Tensor, old_values: Tensor, taught: Tensor
) -> Tensor:
    """The KL divergence along the `taught` sentences, on scenes that do not show them.

    Beam search prefers a sentence that is certain after its first words, however unlikely those.
    """
    known = teacher.sizes.vocabulary
    tokens = taught[torch.randint(len(taught), (len(values) * SCENES,), device=taught.device)]
    with torch.no_grad():
        old = _log_probs(teacher, old_values, tokens.masked_fill(tokens >= known, UNKNOWN), known)
    return _kl(_log_probs(model, values, tokens, known), old)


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
    if teacher.sizes.copy_concepts:
        videos[::2] = _near_misses(teacher, videos[::2], new)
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
    words = _log_probs(model, new_encoded.values, tokens, teacher.sizes.vocabulary)
    captioning = _kl(words, old_words)
    if teacher.sizes.copy_concepts:
        captioning = captioning + _CONTINUATION_WEIGHT * _continuation_loss(
            model, teacher, new_encoded.values, old_encoded.values, batch.tokens
        )
        # The KL divergence overlooks a taught word's rise wherever that word is still unlikely.
        taught = batch.tokens[(batch.tokens != PAD) & (batch.tokens < words.shape[1])].unique()
        unrelated = (video_indices % 2 == 1)[:, None].expand_as(tokens)[tokens != PAD]
        drift = (words - old_words)[unrelated][:, taught].square().mean(0)
        captioning = captioning + _DRIFT_WEIGHT * drift.sum() / max(len(taught), 1)
    frame_logits, new_sentence_logits = (
        _frame_logits(model, new_encoded.concept_frames, new_encoded.present, each)
        for each in (sentences, batch.tokens)
    )
    model.train(was_training)

    concepts = _bernoulli_kl(
        new_encoded.concept_logits[:, : teacher.sizes.concepts], old_encoded.concept_logits
    )
    return (
        captioning
        + concepts.sum() / old_encoded.concept_logits.sigmoid().sum().clamp(min=1)
        + _bernoulli_kl(frame_logits, old_frame_logits).sum(0).mean()
        + 0.1 * softplus(new_sentence_logits).mean()
    )
