"""Measures whether a `vsa` model's boxes and sentences are true, on photographs with objects."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import cast

import numpy as np

from benchmarks.truth.words import names_person
from engine import Captioner, EventcapError
from engine.base.console import progress_bar
from engine.base.errors import InvalidArgument
from engine.base.events import RegionEvent
from engine.base.options import Runtime
from engine.base.storage import atomic
from engine.base.text_files import read_json
from engine.cli.command import Parser, run_command
from engine.kinds.loading import open_kind
from training.recipes.vsa.grounding import (
    Objects,
    grounding,
    named_boxes,
    naming,
    objects_at,
    read_objects,
)
from training.scoring.ngrams import cider


def _features(given: argparse.Namespace, names: Sequence[str]) -> list[Path]:
    kind = open_kind(given.model, Runtime(threads=given.threads))
    files = [given.work / f"{name}.npy" for name in names]
    for name, file in zip(progress_bar(names, "making features", "image"), files, strict=True):
        if not file.exists():
            with atomic(file) as scratch, scratch.open("wb") as opened:
                np.save(opened, kind.read(given.data / "images" / name).features)
    return files


def _sides(event: RegionEvent) -> np.ndarray:
    return np.array([astuple(each)[:4] for each in event.boxes])


def _phrases(found: Sequence[list[RegionEvent]], objects: Sequence[Objects]) -> Iterator[str]:
    cases = [
        (event.sentence, objects_at(_sides(event)[0], there))
        for (_, *boxes), there in zip(found, objects, strict=True)
        for event in boxes
    ]
    named = naming([(phrase, there) for phrase, there in cases if there])
    yield f"Boxes on a labelled object (IoU 0.5): {named.detections} of {len(cases)}"
    commonest = f"the commonest label {named.commonest_label:.1f}%"
    yield f"Their phrase names it: {named.named:.1f}% ({commonest})"
    yield f"Of all boxes: {named.named * named.detections / len(cases):.1f}%"


def _words(
    captioner: Captioner,
    files: Sequence[Path],
    captions: Sequence[list[str]],
    objects: Sequence[Objects],
) -> str:
    """A person's sentence is located in its image, and each object's word should take its box."""
    logging.getLogger("eventcap").setLevel(logging.ERROR)  # it warns of each unknown word
    cases, refused = [], 0
    for file, own, there in zip(files, captions, objects, strict=True):
        rows = np.load(file)
        for sentence in own:
            try:
                (event,) = cast(list[RegionEvent], captioner.locate(rows, sentence))
            except InvalidArgument:  # a negation that cannot be read
                refused += 1
                continue
            for box, sides in zip(event.boxes, _sides(event), strict=True):
                # The second is the detector's surest box.
                boxes = np.stack([sides, rows[0, 1, :4]])
                named = named_boxes((box.phrase or "").split(), there)
                cases += [(boxes, 0, true) for _, true in named]
    found = grounding(cases)
    return (
        f"A typed word's box is on its object: {found.aligned:.1f}% of {found.words} "
        f"(the detector's surest box {found.surest_detection:.1f}%); {refused} sentences refused"
    )


def _measure(given: argparse.Namespace) -> int:
    images = read_json(file := given.data / "images.json")
    if not (by_name := read_objects(file, list(images), [given.data / "images"])):
        raise EventcapError(f"{file}: no image lists its objects")
    files, objects = _features(given, list(by_name)), list(by_name.values())
    captions = [images[name]["captions"] for name in by_name]
    captioner = Captioner(given.model, threads=given.threads)
    found = cast(list[list[RegionEvent]], captioner.caption_many(files))
    print(f"{len(files)} images", *_phrases(found, objects), sep="\n")
    print(_words(captioner, files, captions, objects))
    said = [events[0].sentence for events in found]
    invented = [
        names_person(sentence)
        for sentence, own, there in zip(said, captions, objects, strict=True)
        if "person" not in there and not any(map(names_person, own))
    ]
    print(f"Sentences: CIDEr {cider(said, captions):.1f}")
    print(f"Invented people: in {sum(invented)} of {len(invented)} images with nobody in them")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python -m benchmarks.boxes", __doc__)
    add = parser.add_argument
    layout = '{NAME: {"captions": [...], "objects": [{"label", "box": [x, y, width, height]}]}}'
    add("data", type=Path, metavar="COCO", help=f"holds images/NAME, and images.json: {layout}")
    add("--work", type=Path, required=True, metavar="DIR", help="keeps this model's features")
    add("--model", default="vsa", metavar="DIR")
    add("--threads", type=int, metavar="N")
    return run_command(parser, _measure, argv)


if __name__ == "__main__":
    sys.exit(main())
