"""The starter's captioned pictures and sentences, COCO's sentences, and Flickr8k with boxes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.base.console import progress_bar
from engine.base.text_files import read_text
from engine.kinds.regions.rows import BOX, FEATURES
from training.recipes.regions.data import Example
from training.recipes.shipped_vsa.box_phrases import all_phrases
from training.recipes.shipped_vsa.colours import box_colours
from training.recipes.starter import corpus
from training.recipes.starter.dataset import Captioned, Corpus, StarterSet
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.starter.features import siglip_extractor
from training.recipes.starter.sources import has_exact_embedding, is_held_out
from training.recipes.starter.title_cards import blank_pictures, title_cards
from training.recipes.vsa.flickr8k import Flickr8k
from training.recipes.vsa.labels import with_words

_TITLES = 40
_PHOTOGRAPHS = "coco-train/"  # the other pictures are frames of video, and count half as much


def _read_corpus(
    pictures: Path, coco_text: Path, flickr: Captioned, unseen: Sequence[str], embed: EmbeddingCache
) -> Corpus:
    captions, everyday = corpus.read_model_captions(), corpus.read_everyday()

    def embedded(sentences: dict[str, list[str]]) -> Captioned:
        return Captioned(embed.pictures(pictures, list(sentences)), [*sentences.values()])

    held_out = {name: captions.pop(name) for name in list(filter(is_held_out, captions))}
    paired = {
        name: [each]
        for name, own in captions.items()
        for at, each in enumerate(own)
        if has_exact_embedding(name, at)
    }
    photographs = {name: own for name, own in captions.items() if name.startswith(_PHOTOGRAPHS)}
    cards = [*blank_pictures(), *title_cards(" ".join(everyday).split(), _TITLES)]
    drawn = np.concatenate(list(siglip_extractor("int8", 1).rows(each for each, _ in cards)))
    return Corpus(
        pictures=embedded(captions)
        + embedded(photographs)
        + Captioned(drawn, [[name] for _, name in cards]),
        titles=drawn[-_TITLES:],
        held_out=embedded(held_out),
        paired=embedded(paired),
        clips=flickr,
        everyday=everyday,
        texts=[corpus.visible(read_text(coco_text).splitlines()), unseen],
    )


class ShippedSet(StarterSet):
    """`rows`, `captions` and `colours` are those of the Flickr8k `examples`.

    `unseen` are sentences whose pictures are not used.
    """

    def __init__(
        self,
        flickr: Flickr8k,
        examples: Sequence[Example],
        unseen: Sequence[str],
        pictures: Path,
        coco_text: Path,
        labels: tuple[str, ...],
        embed: EmbeddingCache,
        words: int,
    ) -> None:
        rows = np.concatenate([np.load(each.file) for each in examples])
        self.captions = [list(map(corpus.plain, each.sentences)) for each in examples]
        self.colours = [
            box_colours(flickr.picture(each.name), own[:, BOX])
            for each, own in zip(progress_bar(examples, "colours", "image"), rows, strict=True)
        ]
        wholes = Captioned(rows[:, 0, FEATURES], self.captions)
        read = _read_corpus(pictures, coco_text, wholes, corpus.visible(unseen), embed)
        super().__init__(read, embed.sentences, words, words)
        self.labels, self.rows = labels, np.pad(rows, ((0, 0), (0, 0), (0, len(labels))))
        self.vocabulary = with_words(self.vocabulary, all_phrases(labels))
        added = 0, len(self.vocabulary) - len(self.is_content)
        self.is_content = np.pad(self.is_content, added)
        self.word_embeddings = np.pad(self.word_embeddings, (added, (0, 0)))

    def with_no_class(self, features: np.ndarray) -> np.ndarray:
        return np.pad(features, ((0, 0), (0, len(self.labels)))).astype(np.float32)
