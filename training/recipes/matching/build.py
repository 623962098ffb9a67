"""The steps from the starter's captioned pictures to its backbone's lexicon."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from engine.graphs.pretrained import SIGLIP
from engine.graphs.text import embedding_statistics
from training.recipes.matching.concepts import WORDS, Concepts, lemmas_of
from training.recipes.matching.examples import Example, Examples, clip_of
from training.recipes.matching.judge import Batch, Evidence, Witness, fit_judge
from training.recipes.matching.lexicon_file import LexiconData
from training.recipes.matching.probes import Probes, rivals_of, traits_of
from training.recipes.starter import corpus
from training.recipes.starter.embeddings import EmbeddingCache
from training.recipes.starter.sources import origin_of
from training.recipes.starter.synthetic_frames import unit

_FOLDS, _RIVAL_SENTENCES = 4, 1024
_LEAST_CLIPS = 8  # that people use a word of, for it to be a concept
_AS_PHRASE = 0.3  # of the rare concepts go without their probes, to stand for unknown words
# What each kind of query counts for in the fit: where it is true, wrong in a part, and all wrong.
# They set what a confidence of 0.5 means.
WEIGHTS = {
    "word": (2, 1.2, 2.5),
    "phrase": (1, 1, 0.5),
    "template": (1, 2.2, 0.1),
    "alert": (1.5, 4, 0),
    "everyday": (1.2, 2.5, 0.3),
    "caption": (1.5, 2.2, 0.5),
    "person's": (3, 0, 1.8),
}
_TRUTHS = ("present", "near", "other")


def _peoples_words(clips: Iterable[Sequence[str]]) -> list[str]:
    """English words that two people use of one clip, which leaves out names and slips."""
    counts = Counter(
        word for own in clips for word, uses in Counter(" ".join(own).split()).items() if uses > 1
    )
    return [
        word for word, count in counts.most_common() if count >= _LEAST_CLIPS and lemmas_of(word)
    ]


def _soft_labels(
    concepts: Concepts, labels: np.ndarray, names: Sequence[str], clips: Mapping[str, Sequence[str]]
) -> sparse.csr_matrix:
    """What people say of a clip counts a little for its frames. The first caption is a query."""
    soft = labels.astype(np.float32)
    uses = {
        clip: concepts.labels([[s] for s in own[1:]]).sum(0, "u1") for clip, own in clips.items()
    }
    for row, clip in zip(soft, map(clip_of, names), strict=True):
        if clip:
            np.maximum(row, (uses[clip] > 1) * np.minimum(uses[clip], 8) / 20, out=row)
    return sparse.csr_matrix(soft)


def _typical(sentences: np.ndarray) -> np.ndarray:
    """The centres of clusters, by spherical k-means."""
    centred, count = unit(sentences - sentences.mean(0)), len(sentences)
    centres = centred[np.random.default_rng(0).permutation(count)[:_RIVAL_SENTENCES]]
    for _ in range(4):
        nearest = np.unique((centred @ centres.T).argmax(1), return_inverse=True)[1]
        members = sparse.csr_matrix((np.ones(count, np.float32), (nearest, np.arange(count))))
        centres = unit(members @ centred)
    return unit(members @ sentences)


def gather(
    examples: Sequence[Example],
    witness: Witness,
    names: Sequence[str],
    data: LexiconData,
    frames: np.ndarray,
    scores: np.ndarray,
) -> tuple[Batch, list[Example]]:
    """The evidence, and the examples that it is of. `names` are the concepts'."""
    by_sentence, random = dict[str, list[Example]](), np.random.default_rng(0)
    for each in examples:
        by_sentence.setdefault(each.sentence, []).append(each)
    found, kept = [], []
    for sentence, own in by_sentence.items():
        phrases = witness.phrases(sentence)
        if phrases and own[0].kind != "person's":  # to embed them all would take long
            continue
        for at, part in enumerate(witness.lexicon.parts(sentence)):
            _, count, _, _, is_quality, *_ = data.traits[part.concept_id]
            if at not in phrases and count < 0 and not is_quality and random.random() < _AS_PHRASE:
                phrases[at] = f"a photo of {names[part.concept_id]}"
        pictures = [picture for each in own for picture in each.pictures]
        whole, parts = witness(
            sentence, frames[pictures], scores[pictures], dict(sorted(phrases.items()))
        )
        bags = np.split(np.arange(len(pictures)), np.cumsum([len(e.pictures) for e in own])[:-1])
        best = [bag[whole[bag, 0].argmax()] for bag in bags]
        found.append(Evidence(whole[best], parts[best]))
        kept += own
    return Batch.of(found), kept


def prepare(
    pictures: Path, of_clip: Mapping[str, Sequence[str]], embed: EmbeddingCache
) -> tuple[LexiconData, Batch, list[Example]]:
    """All of a lexicon but its networks, and what they are fitted on."""
    captions, everyday = corpus.read_model_captions(), list(dict.fromkeys(corpus.read_everyday()))
    names = list(captions)
    clips = {clip: list(map(corpus.plain, of_clip[clip])) for clip in map(clip_of, names) if clip}
    written = [*everyday, *(each for own in captions.values() for each in own)]
    concepts = Concepts(written, _peoples_words(clips.values()))
    labels = concepts.labels(list(captions.values()))
    soft = _soft_labels(concepts, labels, names, clips)
    examples = list(Examples(concepts, captions, labels)(everyday, clips))

    frames, said = embed.pictures(pictures, names), embed.sentences(everyday)
    named = embed.sentences([f"a photo of {each}" for each in concepts.names])
    folds = np.array([zlib.crc32(origin_of(each).encode()) % _FOLDS for each in names])
    probes = Probes(frames, soft, folds, named, said, concepts.labels([[s] for s in everyday]))
    traits = traits_of(concepts, soft, probes.scores)
    embed.sentences([each.sentence for each in examples])
    usual = embed.sentences(
        sorted({e.sentence for e in examples if e.kind in ("everyday", "caption")})
    )
    statistics = embedding_statistics(SIGLIP)
    data = LexiconData(
        concepts.table(),
        probes.weights,
        traits,
        rivals_of(concepts, soft, named, traits),
        _typical(usual) - usual.mean(0),
        embed.sentences(WORDS["empty_scenes"]),
        probes.mean,
        usual.mean(0),
        named.mean(0),
        statistics[0][0],
    )
    witness = Witness(data, statistics, embed.sentences)
    peoples = (each.sentence for each in examples if each.kind == "person's")
    embed.sentences([phrase for each in peoples for phrase in witness.phrases(each).values()])
    return data, *gather(examples, witness, concepts.names, data, frames, probes.scores)


def fitted(data: LexiconData, batch: Batch, examples: Sequence[Example]) -> bytes:
    kinds = [(each.kind, each.truth) for each in examples]
    counts = Counter(kinds)
    weights = [WEIGHTS[kind][_TRUTHS.index(truth)] / counts[kind, truth] for kind, truth in kinds]
    is_true = np.array([each.truth == "present" for each in examples])
    return data.stored(fit_judge(batch, is_true, np.array(weights)).arrays())
