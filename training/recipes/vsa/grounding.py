"""Grounding accuracy: how often words align with their objects' boxes. For evaluation only."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.base.errors import EventcapError, first_line
from engine.base.text_files import json_values, read_text
from engine.kernels.ops import split_words
from engine.kinds.regions.rows import overlaps
from engine.media.pictures.image import read_image
from engine.media.suffixes import IMAGE_SUFFIXES
from training.data.media_files import MediaIndex, find_media
from training.recipes.vsa.labels import PEOPLE, stems

_log = logging.getLogger("eventcap")

Objects = dict[str, np.ndarray]  # for each label, (boxes, 4) as shares of the picture

_HIT = 0.5  # of intersection over union
_CENTRED = [np.array([0.5 - half] * 2 + [0.5 + half] * 2) for half in np.arange(0.1, 0.51, 0.05)]


@dataclass(frozen=True)
class Grounding:
    """Percentages of the words."""

    words: int
    aligned: float
    centre_box: float  # of whichever size does best on these very words
    surest_detection: float
    any_candidate: float  # the most that an alignment could reach


def read_objects(file: Path, names: Sequence[str], folders: Sequence[Path]) -> dict[str, Objects]:
    """Reads the named images' `objects`, each with a `label` and a `box` in pixels."""
    if file.suffix.lower() != ".json":
        return {}
    stored = next(iter(json_values(file, read_text(file))))[1]
    entries = {name: stored.get(name) for name in names} if isinstance(stored, dict) else {}
    listed = {
        name: own["objects"]
        for name, own in entries.items()
        if isinstance(own, dict) and own.get("objects")
    }
    if listed and not folders:
        _log.info("%s: its boxes are in pixels, so without --images they are not scored", file)
        return {}
    indexes, found = [MediaIndex(each, IMAGE_SUFFIXES, "image") for each in folders], {}
    for name, (path, _) in find_media(indexes, listed, skip_missing=True).items():
        size, boxes = np.tile(read_image(path).shape[1::-1], 2), dict[str, list[list[float]]]()
        try:
            for each in listed[name]:
                x, y, width, height = map(float, each["box"])
                boxes.setdefault(split_words(each["label"])[-1], []).append(
                    [x, y, x + width, y + height]
                )
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise EventcapError(
                f"{file}: an object of {name!r} needs a label and a box of x, y, width and height "
                f"({first_line(error)})"
            ) from error
        found[name] = {label: np.array(own) / size for label, own in boxes.items()}
    return found


def named_boxes(words: Sequence[str], objects: Objects) -> Iterator[tuple[int, np.ndarray]]:
    """Each word that is the last of a label, or its plural, with that label's boxes."""
    for at, word in enumerate(words):
        names = *stems(word), "person" * (word in PEOPLE.split())
        if label := next((each for each in names if each in objects), None):
            yield at, objects[label]


def grounding(cases: Sequence[tuple[np.ndarray, int, np.ndarray]]) -> Grounding:
    """A case is an image's boxes, the one that a word is aligned to, and the word's own."""

    def hit(boxes: np.ndarray, true: np.ndarray) -> bool:
        return bool(overlaps(np.atleast_2d(boxes), true).max() >= _HIT)

    def share(hits: list[bool]) -> float:
        return 100 * float(np.mean(hits))

    return Grounding(
        len(cases),
        share([hit(boxes[chosen], true) for boxes, chosen, true in cases]),
        max(share([hit(centred, true) for *_, true in cases]) for centred in _CENTRED),
        share([hit(boxes[:2][-1], true) for boxes, _, true in cases]),
        share([hit(boxes, true) for boxes, _, true in cases]),
    )


@dataclass(frozen=True)
class Naming:
    """Percentages of the detections that are on a labelled object."""

    detections: int
    named: float  # by a word of the phrase that was written for it
    commonest_label: float  # if all were given that


def objects_at(box: np.ndarray, objects: Objects) -> Objects:
    return {
        label: true for label, true in objects.items() if overlaps(box[None], true).max() >= _HIT
    }


def naming(cases: Sequence[tuple[str, Objects]]) -> Naming:
    """A case is a detection's phrase, and the objects that it is on."""
    named = sum(any(named_boxes(phrase.split(), there)) for phrase, there in cases)
    commonest = max(Counter(label for _, there in cases for label in there).values())
    return Naming(len(cases), 100 * named / len(cases), 100 * commonest / len(cases))
