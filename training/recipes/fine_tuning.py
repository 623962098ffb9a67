"""Prepares a trained model for fine-tuning: extends its vocabulary and copies its weights."""

import logging
import math
from dataclasses import replace

from torch import Tensor

from engine.base.errors import EventcapError
from engine.kernels.abi import FIRST_WORD
from engine.model.manifest import FineTuning, Manifest
from engine.model.vocabulary import Vocabulary
from training.data.lexicon import concept_of
from training.run.checkpoint import Trained

_log = logging.getLogger("eventcap")
_WORD_TABLES = ("captioner.embed.weight", "captioner.output.weight")


def _check_compatible(old: Manifest, new: Manifest) -> None:
    own, given = old.backbone, new.backbone
    if new.sizes.width != old.sizes.width:
        raise EventcapError(
            f"fine-tuning keeps the model's width, {old.sizes.width}; leave --width out"
        )
    if new.sizes.features != old.sizes.features:
        raise EventcapError(
            f"these features are {new.sizes.features} wide, and the model to fine-tune "
            f"takes {old.sizes.features}"
        )
    if own and given and own.sha256 != given.sha256:
        raise EventcapError(
            f"these features were made by {given.name}, and the model to fine-tune takes {own.name}"
        )
    if own and not given:
        _log.warning("these features name no backbone; they must be %s's", own.name)
    if new.sizes.max_words < old.tuning.min_words:
        raise EventcapError(f"the model's sentences have at least {old.tuning.min_words} words")


def extend_vocabulary(start: Trained | None, own: Vocabulary) -> Vocabulary:
    """Appends the new words and concepts. Existing ones keep their ids."""
    old = start.vocabulary if start else own
    words, concepts = (*old.words, *own.words), (*old.concepts, *own.concepts)
    return Vocabulary(tuple(dict.fromkeys(words)), tuple(dict.fromkeys(concepts)))


def fine_tuning_record(start: Trained, own: Vocabulary) -> FineTuning:
    """The token ids that this and every previous fine-tuning trained on."""
    before = start.manifest.fine_tuning or FineTuning(len(start.vocabulary), ())
    said = set(own.words)
    taught = {
        at
        for at, word in enumerate(extend_vocabulary(start, own).words, FIRST_WORD)
        if word in said and (at >= before.first_added or concept_of(word))
    }
    return FineTuning(before.first_added, tuple(sorted(taught.union(before.taught))))


def _init_new_embeddings(weights: dict[str, Tensor], old: Vocabulary, own: Vocabulary) -> None:
    """Initializes a new word from another form of its lemma, or else the mean embedding.

    Its bias follows its frequency rank in the new sentences, as in a new model. With a rare word's
    bias, a short run would end before the model ever generated it.
    """
    ids = {word: at for at, word in enumerate(old.words, FIRST_WORD)}
    relatives = {concept_of(word): at for word, at in reversed(ids.items())}
    new = [(rank, word) for rank, word in enumerate(own.words, FIRST_WORD) if word not in ids]
    for at, (rank, word) in enumerate(new, len(old)):
        relative = relatives.get(lemma) if (lemma := concept_of(word)) else None
        for table in (weights[name] for name in _WORD_TABLES):
            known = table[FIRST_WORD : len(old)].mean(0) if relative is None else table[relative]
            table[at] = known + 0.3 * table[at]  # its random init breaks the symmetry
        weights["captioner.output.bias"][at] = -math.log(rank + 1)


def inherit_weights(new: Trained, start: Trained | None, own: Vocabulary) -> Trained:
    """Copies the weights and terms of `start` into an untrained model with more words."""
    if start:
        _check_compatible(start.manifest, new.manifest)
        weights = new.model.state_dict()
        for name, known in start.model.state_dict().items():
            weights[name][tuple(map(slice, known.shape))] = known
        _init_new_embeddings(weights, start.vocabulary, own)
        words = new.vocabulary.words[len(start.vocabulary.words) :]
        _log.info("fine-tuning with %d new words: %s", len(words), " ".join(words[:12]) or "none")
        return replace(new, manifest=replace(new.manifest, terms=start.manifest.terms))
    return new
