"""Self-critical training of `densevidcap` on CIDEr (Rennie et al., 2017), for the table alone.

It teaches the phrases that CIDEr rewards, true or not, so the shipped model has none of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from engine.kernels.abi import END, PAD, START, UNKNOWN
from engine.kernels.regions import Lexical
from engine.kinds.densevidcap.sequences import contrasted, find_sequences, pooled
from training.models.densevidcap import DenseVidCap
from training.recipes.densevidcap.cider import Cider
from training.recipes.densevidcap.config import DenseVidCapConfig
from training.recipes.densevidcap.recipe import DenseVidCapRecipe
from training.recipes.regions.recipe import Batches
from training.run.checkpoint import Trained, with_dropout
from training.run.config import setting
from training.run.distributed import DistributedContext
from training.run.recipe import Stage

_SAMPLES = 4  # for each region. Their mean reward is the baseline


@dataclass(frozen=True, kw_only=True)
class SelfCriticalConfig(DenseVidCapConfig):
    lexical_steps: int = setting(0, "the lexical model stays as it is", 0, 0)


def sample(model: DenseVidCap, features: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """`_SAMPLES` sentences for each region sequence, and their log-probabilities."""
    context = model.start(features)[0].repeat_interleave(_SAMPLES, 0)
    state: tuple[Tensor, ...] = (context.new_zeros(len(context), model.captioner.width),) * 2
    tokens, totals = torch.full((len(context), most), END), context.new_zeros(len(context))
    live, words = torch.arange(len(context)), torch.full([len(context)], START)
    for at in range(most):
        logits, state = model.captioner.step(context[live], words, state)
        chances = logits.index_fill(1, torch.tensor([PAD, START, UNKNOWN]), -1e9).log_softmax(1)
        below = chances.detach().exp().cumsum(1)  # torch.multinomial is ten times as slow
        words = torch.searchsorted(below, torch.rand(len(live), 1) * below[:, -1:])[:, 0]
        tokens[live, at] = words
        totals = totals.index_add(0, live, chances.gather(1, words[:, None])[:, 0])
        going = words != END
        live, words, state = live[going], words[going], tuple(each[going] for each in state)
    return tokens, totals


class SelfCriticalRecipe(DenseVidCapRecipe):
    def init_model(self) -> Trained[DenseVidCap]:
        assert self.start
        manifest = replace(self.start.manifest, sequences=self.config.wanted)
        return with_dropout(replace(self.start, manifest=manifest), self.config.dropout)

    def stages(self, trained: Trained[DenseVidCap], dist: DistributedContext) -> Iterator[Stage]:
        model, config, data = trained.model, self.config, self.dataset
        batches = Batches(data, trained, config, dist)
        cider = Cider([each.sentences for each in data.train_split])

        @torch.no_grad()
        def regions(video: int) -> list[np.ndarray]:
            frames = contrasted(batches.features(video), config.wanted)
            read = model.read(batches.tensor(frames).flatten(0, 1))
            lexical = Lexical(*(each.numpy() for each in read))
            found = find_sequences(lexical, data.regions.count, config.wanted)
            return [pooled(frames, each) for each in found]

        found = list(map(regions, range(len(data.train_split))))

        def loss(random: np.random.Generator) -> Tensor:
            videos, length = batches.sample_indices(random), random.integers(config.max_frames) + 1
            # The first region's sentence is also the clip's, so it is drawn most often.
            chosen = (found[at][max(int(random.integers(-2, len(found[at]))), 0)] for at in videos)
            features = np.stack([own[len(own) * np.arange(length) // length] for own in chosen])
            tokens, log_probabilities = sample(model, batches.tensor(features), config.max_words)
            written = [
                trained.vocabulary.decode(takewhile(END.__ne__, row)) for row in tokens.tolist()
            ]
            rewards = cider(written, np.repeat(videos, _SAMPLES).tolist()).reshape(-1, _SAMPLES)
            advantages = (rewards - rewards.mean(1, keepdims=True)).ravel() / 100
            return -(batches.tensor(advantages).float() * log_probabilities).mean()

        parts = model.project, model.encoder, model.summary, model.captioner
        yield batches.stage("self-critical", config.captioner_steps, loss, trained, *parts)
