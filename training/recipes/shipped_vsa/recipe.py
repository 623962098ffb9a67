"""The two stages of `vsa`, on pictures of which most have no regions but the whole."""

import logging
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from engine.graphs.pretrained import DETR, SIGLIP
from engine.kinds.regions.rows import FEATURES
from engine.kinds.registry import VSA
from engine.model.manifest import (
    RESEARCH_ONLY,
    Alignment,
    FineTuning,
    Manifest,
    RegionSpec,
    Sizes,
    Tuning,
)
from engine.model.vocabulary import Words
from training.models.vsa import Vsa, image_sentence_scores, ranking_loss
from training.recipes.shipped_vsa.box_phrases import BoxPhrases
from training.recipes.shipped_vsa.dataset import ShippedSet
from training.recipes.shipped_vsa.initialization import SharedTables, start_from_siglip
from training.recipes.starter.batches import PLAIN, Batcher, padded
from training.recipes.starter.config import StarterConfig
from training.recipes.vsa.captioning import WordTables, captioning_loss
from training.run.checkpoint import Trained
from training.run.config import setting
from training.run.distributed import DistributedContext
from training.run.recipe import Loss, Recipe, Stage

_log = logging.getLogger("eventcap")

_WITH_BOXES, _WHOLE = 48, 96  # pictures in an update of the ranking loss
_BETA, _TUNING = 0.2, Tuning(length_penalty=0.85)  # chosen on held-out pictures


@dataclass(frozen=True, kw_only=True)
class ShippedConfig(StarterConfig):
    """`steps` is the captioner's, and `clip_share` is Flickr8k's."""

    alignment_steps: int = setting(200, "updates of the ranking loss", 1)
    phrases: int = setting(112, "on boxes, in an update of the captioner", 1)


CONFIG = ShippedConfig(
    width=384,
    words=3296,
    steps=1000,
    batch=256,
    learning_rate=6e-3,
    weight_decay=0.2,
    dropout=0.2,
    everyday_share=0.27,
    clip_share=0.06,
    text_share=0.12,
    overlay_share=0.08,
    brevity=0.25,
    report_every=100,
)


def _sentence_loss(
    model: Vsa,
    tables: WordTables,
    features: np.ndarray,
    sentences: Sequence[Words],
    is_box: Tensor,
    style: Tensor | float = 0.0,
) -> Tensor:
    context, (hidden,) = model.start(torch.from_numpy(features), is_box)
    return captioning_loss(model.captioner, context + style, hidden, padded(sentences), tables)


class ShippedRecipe(Recipe[ShippedSet, ShippedConfig]):
    kind = VSA

    @cached_property
    def _tables(self) -> SharedTables:
        torch.manual_seed(self.config.seed)
        return SharedTables(self.dataset, self.config.width)

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self.dataset, self.config)

    def init_model(self) -> Trained[Vsa]:
        config, data, vocabulary = self.config, self.dataset, self.dataset.vocabulary
        counts = data.rows[..., FEATURES].shape[2], len(vocabulary), len(vocabulary.concepts)
        manifest = Manifest(
            Sizes(*counts, config.width, max_frames=1, max_words=config.max_words),
            VSA,
            precision="int8",
            backbone=SIGLIP,
            tuning=_TUNING,
            regions=RegionSpec(data.rows.shape[1], DETR, labels=data.labels),
            alignment=Alignment(config.width, _BETA, image_at_every_step=True),
            fine_tuning=FineTuning(len(vocabulary), ()),  # the text tower knows all its words
            terms=RESEARCH_ONLY,
        )
        torch.manual_seed(config.seed)
        model = Vsa(manifest.sizes, config.width, config.dropout, len(data.labels), True)
        start_from_siglip(model, data)
        return Trained(model, manifest, vocabulary)

    def _wholes(self, random: np.random.Generator) -> tuple[np.ndarray, list[Words], np.ndarray]:
        frames, sentences, styles = self._batcher.draw(random)
        return self.dataset.with_no_class(frames + self.dataset.feature_mean), sentences, styles

    def _ranking(self, model: Vsa, random: np.random.Generator) -> Tensor:
        """Boxes and whole pictures are ranked apart. Together, every word would take the whole."""

        def ranked(regions: Tensor, sentences: Sequence[Words]) -> Tensor:
            return ranking_loss(image_sentence_scores(regions, model.brnn(padded(sentences))))

        data, (features, sentences, _) = self.dataset, self._wholes(random)
        some = random.permutation(len(features))[:_WHOLE]
        wholes = model.region_vectors(torch.from_numpy(features[some, None]))
        images = random.permutation(len(data.rows))[:_WITH_BOXES]
        boxes = model.region_vectors(torch.from_numpy(data.rows[images, :, FEATURES]))[:, 1:]
        captions = (data.captions[at][random.integers(len(data.captions[at]))] for at in images)
        encoded = [data.vocabulary.encode(each)[: self.config.max_words] for each in captions]
        return ranked(wholes, [sentences[at] for at in some]) + ranked(boxes, encoded)

    def _captioning(self, model: Vsa, boxes: BoxPhrases, random: np.random.Generator) -> Tensor:
        wholes, sentences, styles = self._wholes(random)
        regions, phrases = boxes.draw(self.config.phrases, random)
        is_box = torch.tensor([0] * len(sentences) + [1] * len(phrases))
        style = self._tables.style(torch.tensor([*styles, *[PLAIN] * len(phrases)]))
        features = np.vstack([wholes, regions])
        return _sentence_loss(model, self._tables, features, sentences + phrases, is_box, style)

    def stages(self, trained: Trained[Vsa], dist: DistributedContext) -> Iterator[Stage]:
        model, config, data = trained.model, self.config, self.dataset

        def stage(
            name: str, steps: int, loss: Callable[[np.random.Generator], Tensor], *parts: nn.Module
        ) -> Stage:
            model.requires_grad_(False)
            nn.ModuleList(parts).requires_grad_(True)

            def seeded(step: int) -> Loss:
                total = loss(np.random.default_rng([config.seed, step, dist.rank]))
                return Loss(total, {f"loss/{name}": total})

            return Stage(name, steps, seeded, trained)

        ranking = partial(self._ranking, model)
        yield stage("alignment", config.alignment_steps, ranking, model.region, model.brnn)
        boxes = BoxPhrases(
            model, data.vocabulary, data.labels, data.rows, data.captions, data.colours
        )
        parts = model.captioner, model.glimpse, model.style
        captioner = stage(
            "captioner", config.steps, partial(self._captioning, model, boxes), *parts
        )
        yield replace(captioner, adapter=self._tables)

    @torch.no_grad()
    def finalize(self, trained: Trained[Vsa]) -> Trained[Vsa]:
        model, data, held = (
            deepcopy(trained.model).eval(),
            self.dataset,
            self.dataset.corpus.held_out,
        )
        self._tables.merge_into(model.captioner)
        features = data.with_no_class(held.features).repeat(list(map(len, held.captions)), 0)
        sentences = [data.vocabulary.encode(each) for own in held.captions for each in own]
        whole = torch.zeros(len(sentences), dtype=torch.long)
        loss = _sentence_loss(model, WordTables(), features, sentences, whole)
        _log.info("held-out captions: %.3f nats a token", loss)
        return replace(trained, model=model)
