"""Every score of a predictions file, beside baselines that never look at the video."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.base.errors import EventcapError
from engine.extraction.datasets import matching_id
from engine.kernels.ops import split_words
from training.scoring import activitynet
from training.scoring.captions import Meteor, has_java
from training.scoring.events import (
    THRESHOLDS,
    Segments,
    best_equal_parts,
    equal_parts,
    one_to_one_f1,
    tiou,
)
from training.scoring.files import FAR_PAST, References, Timed, Videos, last_time, segments_of
from training.scoring.soda import soda_c

_log = logging.getLogger("eventcap")

_LOCALIZATION_THRESHOLDS = (0.1, 0.3, 0.5, 0.7)

Report = dict[str, Any]


def _durations(references: Sequence[References]) -> dict[str, float]:
    return {name: seconds for each in references for name, seconds in each.durations.items()}


def _warn_of_units(predictions: Videos, references: Sequence[References]) -> None:
    durations = _durations(references)
    wanted = {name: last_time(own) for each in references for name, own in each.videos.items()}
    found = {name: last_time(own) for name, own in predictions.items() if own}
    far = [name for name in found if found[name] > FAR_PAST * durations[name]]
    near = [name for name in found if found[name] < wanted[name] / 20]
    # One short prediction may be right, so only a majority suggests a wrong unit.
    if odd := far or (near if 2 * len(near) > len(found) else []):
        _log.warning(
            "in %r the predictions run to %g and the references to %g; both must be in seconds, "
            "not milliseconds, frames or shares (%d such videos)",
            *(odd[0], found[odd[0]], wanted[odd[0]], len(odd)),
        )


def _referenced(predictions: Videos, references: Sequence[References]) -> Videos:
    names = _durations(references).keys()
    # Feature files are named with or without `v_`, and predictions take their names from them.
    unclaimed = predictions.keys() - names
    keys = {name: name if name in predictions else matching_id(name, unclaimed) for name in names}
    kept = {
        name: predictions[key][: activitynet.MOST_PREDICTIONS]
        for name, key in keys.items()
        if key is not None
    }
    if not kept:
        raise EventcapError(
            f"no predicted video is in the references, whose ids look like {min(names)!r}"
        )
    if missing := sum(not kept.get(name) for name in names):
        _log.warning("%d of the %d videos have no prediction, and score 0", missing, len(names))
    _warn_of_units(kept, references)
    if extra := len(predictions) - len(kept):
        _log.warning("leaving out %d predicted videos that are not in the references", extra)
    return kept


def _repeated(predictions: Videos) -> float:
    sentences = [
        (name, *split_words(each.sentence)) for name, own in predictions.items() for each in own
    ]
    return 100 * (1 - len(set(sentences)) / len(sentences)) if sentences else 0.0


def captioning_report(
    predictions: Videos, references: Sequence[References], protocol: str, soda_best: bool = False
) -> Report:
    predictions, files = _referenced(predictions, references), [each.videos for each in references]
    events, durations = [segments_of(each) for each in files], _durations(references)

    def detection_scores(found: Segments) -> Report:
        count = sum(map(len, found.values()))
        return activitynet.detection(found, events) | {
            "F1_one_to_one": one_to_one_f1(found, events[0]).f1,
            "Events": count,
        }

    report: Report = {
        "protocol": f"ActivityNet Captions ({protocol}), tIoU {', '.join(map(str, THRESHOLDS))}"
    }
    if has_java():
        with Meteor() as meteor:
            report |= activitynet.caption_scores(predictions, files, protocol, meteor)
            report["SODA_c"] = soda_c(predictions, files, meteor, soda_best)
        if absent := len(durations) - len(predictions):
            _log.warning("SODA_c alone leaves out the %d that the predictions do not name", absent)
        if len(files) > 1:
            report["SODA_c_references"] = "each video's best file" if soda_best else "merged"
    else:
        report["left_out"] = [*activitynet.CAPTION_SCORES, "SODA_c"]
        _log.warning("there is no Java, so these are left out: %s", ", ".join(report["left_out"]))
    thirds = {
        name: [(0.0, seconds), *equal_parts(seconds, seconds / 3 or 1)]
        for name, seconds in durations.items()
    }
    blind = {
        "whole video and its thirds": thirds,
        "equal parts of the best length": best_equal_parts(durations, events[0]),
    }
    report |= detection_scores(segments_of(predictions)) | {"Repeated": _repeated(predictions)}
    return report | {"blind": {name: detection_scores(found) for name, found in blind.items()}}


def _first_prediction(found: Sequence[Timed], sentence: str) -> tuple[float, float]:
    words = split_words(sentence)
    return next((each.segment for each in found if split_words(each.sentence) == words), (0.0, 0.0))


def localization_report(predictions: Videos, references: Sequence[References]) -> Report:
    """A reference sentence's answer is its video's first prediction with the same words."""
    predictions, durations = _referenced(predictions, references), _durations(references)
    queries = [
        (name, each) for file in references for name, own in file.videos.items() for each in own
    ]

    def scores(segments: list[tuple[float, float]]) -> Report:
        overlaps = np.array(
            [
                tiou(segment, each.segment)
                for segment, (_, each) in zip(segments, queries, strict=True)
            ]
        )
        # tiou's guard against dividing by zero leaves an exact 0.5 a hair below it.
        recalls = {
            f"R@1_IoU{t}": 100 * float((overlaps >= t - 1e-6).mean())
            for t in _LOCALIZATION_THRESHOLDS
        }
        return recalls | {"mIoU": 100 * float(overlaps.mean())}

    segments = [
        _first_prediction(predictions.get(name, ()), each.sentence) for name, each in queries
    ]
    if unanswered := segments.count((0.0, 0.0)):
        _log.warning(
            "%d of the %d sentences have no prediction, and score 0", unanswered, len(segments)
        )
    blind = {"whole video": scores([(0.0, durations[name]) for name, _ in queries])}
    return {"protocol": "sentence localization, top answer"} | scores(segments) | {"blind": blind}


def as_table(report: Report) -> str:
    columns = {"predictions": report} | {
        f"blind: {name}": each for name, each in report["blind"].items()
    }
    title = report["protocol"]
    if "SODA_c_references" in report:
        title += f"; SODA_c's references: {report['SODA_c_references']}"
    lines = [title, "", " " * 14 + "".join(f"  {name}" for name in columns)]
    for key in (key for key, value in report.items() if isinstance(value, int | float)):
        digits = 0 if isinstance(report[key], int) else 2
        cells = (
            f"{each[key]:>{len(name) + 2}.{digits}f}"
            for name, each in columns.items()
            if key in each
        )
        lines.append(f"{key:<14}{''.join(cells)}")
    return "\n".join(lines)
