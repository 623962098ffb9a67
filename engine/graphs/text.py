"""The tokenizer, embedding statistics and lexicon of a backbone's text tower."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.base import records
from engine.base.build_cache import cached
from engine.base.errors import EventcapError, Unavailable, first_line
from engine.graphs.migrations.vocabulary import own_words
from engine.graphs.pretrained import download
from engine.kernels.abi import FIRST_WORD
from engine.kernels.query import Statistics
from engine.model.folder import TEXT, ModelFolder
from engine.model.manifest import BackboneSpec

TOKENIZER, SETTINGS, LEXICON = "spiece.model", "settings.json", "lexicon.bin"
FORMAT = 1
_STATISTICS = Path(__file__).with_name("embedding_stats")  # by the start of the weights' SHA-256
_TAUGHT = 1 / 3  # three taught words count as much as one new word


@dataclass(frozen=True)
class TextSettings:
    """A self-contained export keeps them, so that a C++ host reads a sentence as Python does."""

    # These three are keys of the stored file: embedding statistics, and the localizer's weights.
    typical: tuple[tuple[float, ...], ...]  # as ec_direction takes it; empty if not measured
    rest: float
    trust: tuple[float, ...]  # for each token id, how much better the localizer knows that word


def packaged(spec: BackboneSpec, suffix: str) -> Path:
    return _STATISTICS / f"{spec.sha256[:24]}{suffix}"


def embedding_statistics(spec: BackboneSpec) -> Statistics:
    """They have no rows if the backbone was not measured."""
    if not (file := packaged(spec, ".json")).exists():
        return np.empty(0), 0.0
    rest, *rows = json.loads(file.read_bytes())
    return np.array(rows), rest


def _localizer_weights(model: ModelFolder) -> tuple[float, ...]:
    trust, tuned = [0.0] * len(model.vocabulary), model.manifest.fine_tuning
    if tuned:
        for token in tuned.taught:
            trust[token] = 1.0 if token >= tuned.first_added else _TAUGHT
    elif not model.manifest.sizes.copy_concepts:  # with it, every word comes from the text tower
        trust[FIRST_WORD:] = map(float, own_words(model.vocabulary))
    return tuple(trust)


def text_settings(model: ModelFolder) -> TextSettings:
    assert model.manifest.backbone is not None
    if bundled := model.listed(f"{TEXT}/{SETTINGS}"):
        try:
            settings = records.loads(TextSettings, bundled.read_bytes(), FORMAT)
        except ValueError as error:
            raise EventcapError(f"{bundled}: {first_line(error)}") from error
        if len(settings.trust) != len(model.vocabulary):
            raise EventcapError(f"{bundled}: it is not of this model's vocabulary")
        if any(len(row) != model.manifest.embedding_width for row in settings.typical):
            raise EventcapError(f"{bundled}: it is not as wide as this model's features")
        return settings
    rows, rest = embedding_statistics(model.manifest.backbone)
    return TextSettings(tuple(map(tuple, rows.tolist())), rest, _localizer_weights(model))


def lexicon_file(model: ModelFolder) -> Path | None:
    """A self-contained folder has its own or none, so that Python judges as a C++ host must."""
    assert model.manifest.backbone is not None
    if f"{TEXT}/{SETTINGS}" in model.manifest.files:
        return model.listed(f"{TEXT}/{LEXICON}")
    file = packaged(model.manifest.backbone, ".lexicon")
    return file if file.exists() else None


def download_tokenizer(spec: BackboneSpec) -> Path:
    def fetch(folder: Path) -> None:
        try:
            source = download(spec, (TOKENIZER,))
        except EventcapError as error:
            cause = first_line(error.__cause__ or error)
            raise Unavailable(f"cannot download {spec.name}'s {TOKENIZER} ({cause})") from error
        shutil.copyfile(source / TOKENIZER, folder / TOKENIZER)

    return cached(f"backbones/{spec.sha256[:24]}/tokenizer-v1", fetch) / TOKENIZER


def tokenizer_file(model: ModelFolder, local: Path | None) -> Path:
    """Raises Unavailable if there is none to be had. `local` is a copy of the backbone."""
    spec = model.manifest.backbone
    assert spec is not None
    if bundled := model.listed(f"{TEXT}/{TOKENIZER}"):
        return bundled
    if local is None and spec.revision:
        return download_tokenizer(spec)
    if local is None or not (local / TOKENIZER).is_file():
        raise Unavailable(f"--backbone names no folder with {spec.name}'s {TOKENIZER}")
    return local / TOKENIZER
