"""The figures that need no reader. Each picture is described as a still video.

Likeness: the mean cosine, times 100, of the sentence and each of a COCO photograph's captions.
Invented people: of the photographs with no person in their boxes or captions, the share whose
sentence has one.
Action named: the share of UCF101 frames of groups g01 to g04 whose sentence names the action or its
defining object. The word lists are fixed, in words.toml.

COCO's folder holds images/ and images.json, which gives each file name its `captions` and its
`objects`, each with a `label`. UCF101's holds Apply_Lipstick/v_ApplyLipstick_g01_c01.jpg and so on.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.natural.likeness import likeness
from benchmarks.truth.words import ACTIONS, names_action, names_person
from engine import Captioner, EventcapError
from engine.base.text_files import read_json

_SECONDS = 8  # of a still video
_HELD_OUT = re.compile(r"_g0[1-4]_c(\d+)$")


@dataclass
class PictureBench:
    captioner: Captioner
    embed: Callable[[Path, Sequence[str]], np.ndarray]
    said: dict[str, tuple[str, str]] = field(default_factory=dict)  # a sentence, and its fault

    def _describe(self, folder: Path, names: Sequence[str]) -> list[str]:
        folder = folder.absolute()
        rows = self.embed(folder.parent, [f"{folder.name}/{each}" for each in names])
        stills = (np.tile(row, (_SECONDS, 1)) for row in rows)
        return [self.captioner.describe(x, [(0, _SECONDS)], _SECONDS)[0].sentence for x in stills]

    def coco(self, folder: Path) -> Iterator[str]:
        images = read_json(folder / "images.json")
        said = self._describe(folder, [f"images/{each}" for each in images])
        pairs, empty, invented = [], 0, 0
        for (name, image), sentence in zip(images.items(), said, strict=True):
            pairs += [(sentence, each) for each in image["captions"]]
            labels = [each["label"] for each in image["objects"]]
            nobody = "person" not in labels and not any(map(names_person, image["captions"]))
            fault = nobody and names_person(sentence)
            empty, invented = empty + nobody, invented + fault
            self.said[name] = sentence, "invented person" * fault
        mean = likeness(*zip(*pairs, strict=True)).mean()
        yield f"Likeness: {mean:.1f} on {len(said)} photographs"
        yield f"Invented people: {_of(invented, empty)} photographs with nobody in them"

    def ucf101(self, folder: Path, per_group: int | None) -> Iterator[str]:
        frames = [
            each
            for action in ACTIONS
            for each in sorted((folder / action).glob("*.jpg"))
            if (clip := _HELD_OUT.search(each.stem))
            and (not per_group or int(clip[1]) <= per_group)
        ]
        if not frames:
            raise EventcapError(f"{folder}: it has no frames such as Archery/v_Archery_g01_c01.jpg")
        names = [each.relative_to(folder).as_posix() for each in frames]
        actions, named = [each.parent.name for each in frames], 0
        for name, action, sentence in zip(
            names, actions, self._describe(folder, names), strict=True
        ):
            named += (found := names_action(sentence, action))
            self.said[name] = sentence, "" if found else "action not named"
        yield f"Action named: {_of(named, len(frames))} frames of {len(set(actions))} actions"


def _of(count: int, total: int) -> str:
    return f"{count / max(total, 1):.1%}, {count} of {total}"
