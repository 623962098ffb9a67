"""Embeds a sentence or a picture as a search query."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np

from engine.base.constants import EC
from engine.base.errors import EventcapError, InvalidArgument, Unavailable
from engine.base.limits import LONGEST_SENTENCE, check_picture_size
from engine.extraction.extractor import Backbone, Extractor
from engine.kernels.abi import struct
from engine.kernels.query import Judge, Lexicon, denies, match
from engine.model.folder import ModelFolder
from engine.model.vocabulary import Words
from engine.runners.base import Runner

if TYPE_CHECKING:
    from PIL.Image import Image

    from engine.extraction.text import Tokenizer
    from engine.graphs.text import TextSettings

_log = logging.getLogger("eventcap")

MATCH = 0.5  # the confidence from which a place is more likely there than not

Picture = Union[os.PathLike[str], np.ndarray, "Image"]


class UnreadableSentence(InvalidArgument):
    """No picture can be judged by it. It may still have been said or written."""


@dataclass(frozen=True, eq=False)
class Query:
    text: str  # what its events say
    words: Words = ()  # those that the localizer knows
    direction: np.ndarray | None = None  # in the backbone's space; None without a text tower
    is_picture: bool = False
    localizer_weight: float = 0.0  # above 0 if it has words that the model was taught
    judge: Judge | None = None  # without one, the direction alone decides
    for_regions: bool = False  # whether the features that it will judge are of regions

    @property
    def threshold(self) -> float:
        """The default minimum confidence. The localizer alone cannot detect absence, so it has
        none.
        """
        return 0.0 if self.direction is None else MATCH

    @property
    def is_negated(self) -> bool:
        return denies(self.text, knows_empty=False)

    def match(
        self,
        features: np.ndarray,
        fit: np.ndarray | None = None,
        backdrop: np.ndarray | None = None,
    ) -> np.ndarray:
        """The chance that each row shows it, as a search judges. It must have a direction.

        `fit` is the localizer's curve for `words`, which counts if `localizer_weight` is above 0.
        `backdrop` is a row of zeros at a video's start, in which it remembers the setting.
        """
        return match(self.view(), features, fit, backdrop)

    def view(self) -> Any:
        """An `ec_query` that is valid for as long as this lives."""
        direction = None if self.direction is None else self.direction.ctypes.data
        judge = self.judge and self.judge.handle
        return struct("query")(
            direction, judge, self.is_picture, bool(self.words), self.localizer_weight
        )


QueryInput = Union[str, Picture, Query]  # noqa: UP007


def _pixels(picture: Picture) -> np.ndarray:
    from PIL.Image import Image

    from engine.media.pictures.image import as_shown, read_image

    if isinstance(picture, os.PathLike):
        return read_image(Path(picture))
    if isinstance(picture, Image):
        picture = as_shown(picture, still=True)
    if not (isinstance(picture, np.ndarray) and picture.shape[2:] == (3,) and picture.size):
        raise InvalidArgument("a sentence is text, and a picture is a Path, a Pillow image or RGB")
    if picture.dtype != np.uint8:
        raise InvalidArgument(f"a picture's array must be of uint8, not {picture.dtype}")
    check_picture_size(picture.shape[1], picture.shape[0], "the picture")
    return picture


class _Tower(NamedTuple):
    tokenizer: "Tokenizer"
    runner: Runner
    settings: "TextSettings"
    lexicon: Lexicon


class QueryEncoder:
    """The text tower is loaded by the first sentence. Without one, `known` reads sentences."""

    def __init__(
        self,
        model: ModelFolder,
        backbone: Backbone,
        extractor: Extractor | None,
        known: Callable[[str], Words],
    ) -> None:
        self._model, self._backbone, self._extractor = model, backbone, extractor
        self._known, self._remembered = known, lru_cache(1024)(self._embedded)

    @cached_property
    def _tower(self) -> _Tower | None:
        if not (self._model.reads_text and self._backbone.open_text):
            return None
        from engine.extraction.text import Tokenizer
        from engine.graphs.text import lexicon_file, text_settings

        try:
            tokenizer, runner = self._backbone.open_text()
        except Unavailable as error:
            _log.warning("searching only for words that the model knows: %s", str(error))
            return None
        settings, file = text_settings(self._model), lexicon_file(self._model)
        if not settings.typical:
            _log.warning("a search's confidences were fitted for another backbone than this one")
        elif not file:
            _log.info("this folder has no lexicon, so a search judges by similarity alone")
        try:
            width = self._model.manifest.embedding_width
            lexicon = Lexicon(file.read_bytes() if file else b"", width)
        except ValueError as error:
            raise EventcapError(f"{file}: {error}") from error
        return _Tower(Tokenizer(tokenizer), runner, settings, lexicon)

    @property
    def has_tower(self) -> bool:
        return self._tower is not None

    def _sentence(self, sentence: str) -> Query:
        if len(sentence) > LONGEST_SENTENCE or not sentence.strip() or self._tower is None:
            words = self._known(sentence)
            if denies(sentence, bool(self._model.vocabulary.known("empty"))):
                raise UnreadableSentence(
                    f"cannot look for {sentence!r}: without a text tower, absence is not understood"
                )
            return Query(sentence, words)
        tokenizer = self._tower.tokenizer
        tokens = tokenizer(sentence)
        words = self._model.vocabulary.known(sentence)[: self._model.manifest.sizes.max_words]
        if not (words or tokenizer.spelled(tokens)):
            raise UnreadableSentence(
                f"the model can read no word of {sentence!r}; it knows English"
            )
        if tokenizer.unknown in tokens:
            _log.warning("the text tower cannot read every character of %r", sentence)
        if len(tokens) >= EC.TEXT_TOKENS:
            _log.warning("using only the first %d tokens of %r", EC.TEXT_TOKENS - 1, sentence)
        return self._remembered(sentence, words)

    def _embedded(self, sentence: str, words: Words) -> Query:
        from engine.extraction.text import embed_text

        assert self._tower is not None
        tokenizer, runner, settings, lexicon = self._tower

        def embed(texts: Sequence[str]) -> np.ndarray:
            tokens = np.stack([tokenizer.padded(tokenizer(each)) for each in texts])
            return embed_text(runner, tokens, lexicon.width)

        try:
            judge = Judge(lexicon, sentence)
        except ValueError as error:
            raise UnreadableSentence(f"cannot look for {sentence!r}: {error}") from None
        direction = judge.prepare(embed, (np.array(settings.typical), settings.rest))
        weight = sum(settings.trust[each] for each in words)
        query = Query(sentence, words, direction, localizer_weight=weight, judge=judge)
        return replace(query, for_regions=bool(self._model.manifest.regions))

    def _picture(self, picture: Picture) -> Query:
        pixels = _pixels(picture)
        if self._model.manifest.regions or not (self._model.reads_text and self._extractor):
            raise InvalidArgument("only an ec-sl model that names a backbone can find a picture")
        ((features,),) = self._extractor.rows([pixels])
        name = os.fspath(picture) if isinstance(picture, os.PathLike) else "the picture"
        return Query(name, direction=features, is_picture=True)

    def __call__(self, wanted: QueryInput) -> Query:
        if isinstance(wanted, Query):
            return wanted
        return self._sentence(wanted) if isinstance(wanted, str) else self._picture(wanted)
