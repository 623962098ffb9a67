"""From the data sets' files to the made-up videos that the starter model learns from."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from training.recipes.starter.corpus import (
    Corpus,
    Passage,
    gather,
    plain_captions,
    read_paragraphs,
    read_recipes,
    sample_of,
)
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import Msrvtt
from training.recipes.starter.synthetic_frames import RealClip
from training.recipes.starter.synthetic_videos import SyntheticVideos
from training.recipes.starter.text_tower import CachedTextEmbeddings
from training.recipes.starter.title_cards import Named, blank_pictures, title_cards
from training.recipes.starter.word_vectors import Terms, WordVectors, most_informative

_TELLING = 3000  # sentences that are embedded for their rare words
_TITLES = 80


@dataclass(frozen=True)
class Texts:
    activitynet: Path
    youcook2: Path
    left_out: Collection[str]  # videos that the model is measured on


def cards(
    data: Msrvtt, cache: FeatureCache, seed: int = 0, titles: int = _TITLES
) -> list[RealClip]:
    words = " ".join(own[0] for own in data.text_only.values()).split()
    named: list[Named] = [*blank_pictures(seed), *title_cards(words, titles, seed)]
    rows = cache.pictures(f"pictures/cards-{seed}", lambda: (each for each, _ in named), "int8")
    return [RealClip(row[None], [name]) for row, (_, name) in zip(rows, named, strict=True)]


def word_vectors(
    corpus: Corpus, paragraphs: list[Passage], embed: CachedTextEmbeddings
) -> WordVectors:
    terms, drawn = Terms(corpus.sentences), sample_of(paragraphs)
    telling = most_informative(corpus.sentences, terms, drawn, _TELLING)
    return WordVectors(terms, drawn + telling, np.concatenate([embed(drawn), embed(telling)]))


def read_scenes(data: Msrvtt, texts: Texts, cache: FeatureCache) -> SyntheticVideos:
    paragraphs = read_paragraphs(texts.activitynet, texts.left_out)
    recipes = read_recipes(texts.youcook2, texts.left_out)
    corpus = gather((data.fit | data.text_only).values(), paragraphs, recipes)
    vectors = word_vectors(
        corpus, paragraphs, CachedTextEmbeddings(cache.work / "text", cache.threads)
    )
    frames = cache.pairs()
    clips = [RealClip(frames[clip], plain_captions(own)) for clip, own in data.fit.items()]
    return SyntheticVideos(corpus, vectors, clips, cards(data, cache))
