"""The rows of a study's table, by the scorers of `training.evaluate`."""

import json
from collections.abc import Mapping
from pathlib import Path

from engine.base.storage import atomic
from training.scoring import activitynet
from training.scoring.captions import Meteor
from training.scoring.events import best_equal_parts, one_to_one_f1
from training.scoring.files import Videos, segments_of
from training.scoring.report import localization_report
from training.scoring.soda import soda_c
from training.studies.eval_set import EvalSet
from training.studies.predictions import Predictions

Row = dict[str, float]
CAPTION_METRICS = ("METEOR", "CIDEr", "ROUGE_L", "Bleu_4", "SODA_c")
_LOCATED = "R@1_IoU0.5"


def write_predictions(found: Videos, path: Path) -> None:
    results = {
        video: [{"sentence": each.sentence, "timestamp": each.segment} for each in own]
        for video, own in found.items()
    }
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"results": results}))


def scores(predictions: Predictions, videos: EvalSet, meteor: Meteor | None) -> Row:
    row: Row = {}
    found = predictions.captions
    files = [each.videos for each in videos.references]
    if meteor:
        every = activitynet.caption_scores(found, files, "2018", meteor)
        every["SODA_c"] = soda_c(found, files, meteor)
        row |= {name: every[name] for name in CAPTION_METRICS}
    f1 = one_to_one_f1(segments_of(found), segments_of(files[0])).f1
    events = sum(map(len, found.values()))
    located = localization_report(predictions.localizations, videos.references[:1])[_LOCATED]
    return row | {"F1_one_to_one": f1, _LOCATED: located, "Events": events}


def baseline_scores(videos: EvalSet) -> Row:
    """Equal parts of the best length, and the whole video as every sentence's place."""
    wanted = videos.references[0]
    events = segments_of(wanted.videos)
    parts = best_equal_parts(wanted.durations, events)
    return {
        "F1_one_to_one": one_to_one_f1(parts, events).f1,
        _LOCATED: localization_report(wanted.videos, [wanted])["blind"]["whole video"][_LOCATED],
        "Events": sum(map(len, parts.values())),
    }


def as_table(rows: Mapping[str, Row]) -> str:
    columns, first = list(next(iter(rows.values()))), max(map(len, rows))
    lines = [" " * first + "".join(f"  {name:>7}" for name in columns)]
    for label, row in rows.items():
        cells = ((name, row.get(name, "")) for name in columns)
        lines.append(
            f"{label:<{first}}"
            + "".join(
                f"  {each:>{max(len(name), 7)}{'.2f' * isinstance(each, float)}}"
                for name, each in cells
            )
        )
    return "\n".join(lines)
