"""From the data sets' files to the embedded pictures and the sentences that the starter learns."""

import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from engine.annotations.reading import read_annotations
from engine.base.text_files import read_text
from training.recipes.starter import corpus
from training.recipes.starter.dataset import Captioned, Corpus
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.starter.features import FeatureCache
from training.recipes.starter.msrvtt import Msrvtt
from training.recipes.starter.rewriting import from_story
from training.recipes.starter.title_cards import blank_pictures, title_cards

_TITLES = 80
_HELD_OUT_EVERY = 25
# Frames of one MSR-VTT clip, UCF101 group or YouCook2 video are held out together.
_ORIGIN = re.compile(r"_video\d+|^.*_g\d+|^.*YouCook2/[^/]*|$")


@dataclass(frozen=True)
class DataPaths:
    pictures: Path
    activitynet: Path
    youcook2: Path
    coco_text: Path
    left_out: Collection[str]  # videos that the model is measured on


def origin_of(picture: str) -> str:
    return next(_ORIGIN.finditer(picture))[0] or picture


def is_held_out(picture: str) -> bool:
    return zlib.crc32(origin_of(picture).encode()) % _HELD_OUT_EVERY == 1


def cards(data: Msrvtt, cache: FeatureCache, seed: int = 0, titles: int = _TITLES) -> Captioned:
    words = " ".join(own[0] for own in data.text_only.values()).split()
    named = [*blank_pictures(seed), *title_cards(words, titles, seed)]
    rows = cache.pictures(f"pictures/cards-{seed}", lambda: (each for each, _ in named), "int8")
    return Captioned(rows, [[name] for _, name in named])


def has_exact_embedding(picture: str, at: int) -> bool:
    """One caption of every fifth picture shows where pictures lie, given their text."""
    return zlib.crc32(picture.encode()) % 10 == 5 * at


def read_corpus(
    data: Msrvtt, paths: DataPaths, cache: FeatureCache, embed: EmbeddingCache
) -> Corpus:
    captions = corpus.read_model_captions()

    def embedded(sentences: dict[str, list[str]]) -> Captioned:
        return Captioned(embed.pictures(paths.pictures, list(sentences)), [*sentences.values()])

    held_out = {name: captions.pop(name) for name in list(filter(is_held_out, captions))}
    of_clip = data.text_only | read_annotations(data.folder / "more_clips.json")
    clips = {
        name: own
        for name in captions
        if (clip := re.search(r"_(video\d+)-shot", name))
        and (own := corpus.visible(of_clip[clip[1]]))
    }
    paired = {
        name: [each]
        for name, own in captions.items()
        for at, each in enumerate(own)
        if has_exact_embedding(name, at)
    }
    stories = corpus.read_paragraphs(paths.activitynet, paths.left_out)
    recipes = corpus.read_recipes(paths.youcook2, paths.left_out)
    drawn = cards(data, cache)
    return Corpus(
        pictures=embedded(captions) + drawn,
        titles=drawn.features[-_TITLES:],
        held_out=embedded(held_out),
        paired=embedded(paired),
        clips=embedded(clips),
        everyday=corpus.read_everyday(),
        texts=[
            corpus.visible(read_text(paths.coco_text).splitlines()),
            corpus.read_flickr8k(paths.pictures / "flickr8k"),
            corpus.visible(each for own in stories for each in from_story(own)),
            [each for own in recipes for each in own],
        ],
    )
