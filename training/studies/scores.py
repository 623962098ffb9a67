"""Scores a study's models as a user's would be: exported, and run by the engine."""

import json
from collections.abc import Mapping
from pathlib import Path

from engine.batch import in_groups
from engine.kernels.abi import UNKNOWN
from engine.options import SearchOptions
from engine.pipeline import Pipeline
from engine.storage import atomic
from training.scoring import activitynet
from training.scoring.captions import Meteor
from training.scoring.events import best_equal_parts, one_to_one_f1
from training.scoring.files import Timed, Videos, segments_of
from training.scoring.report import localization_report
from training.scoring.soda import soda_c
from training.studies.scored_videos import ScoredVideos

Row = dict[str, float]
OF_SENTENCES = ("METEOR", "CIDEr", "ROUGE_L", "Bleu_4", "SODA_c")
_LOCATED = "R@1_IoU0.5"


def captions(pipeline: Pipeline, videos: ScoredVideos, search: SearchOptions) -> Videos:
    found = {}
    for group in in_groups(videos.clips(pipeline.model.manifest.sizes.max_frames), 32):
        events = pipeline.caption([clip for _, clip in group], search)
        for (video, _), own in zip(group, events, strict=True):
            found[video] = [Timed((each.start, each.end), each.sentence) for each in own]
    return found


def write_predictions(found: Videos, path: Path) -> None:
    results = {
        video: [{"sentence": each.sentence, "timestamp": each.segment} for each in own]
        for video, own in found.items()
    }
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"results": results}))


def _located(pipeline: Pipeline, videos: ScoredVideos) -> float:
    model, wanted, found = pipeline.model, videos.references[0], {}
    for video, clip in videos.clips(model.manifest.sizes.max_frames):
        answers: list[Timed] = []
        for _, sentence in wanted.videos.get(video, ()):
            words = tuple(each for each in model.vocabulary.encode(sentence) if each != UNKNOWN)
            words = words[: model.manifest.sizes.max_words]
            places = pipeline.locate(clip, sentence, words, 1) if words else []
            answers += [Timed((each.start, each.end), sentence) for each in places]
        if video in wanted.videos:
            found[video] = answers
    return float(localization_report(found, [wanted])[_LOCATED])


def scores(pipeline: Pipeline, found: Videos, videos: ScoredVideos, meteor: Meteor | None) -> Row:
    row: Row = {"Concepts": len(pipeline.model.vocabulary.concepts)}
    files = [each.videos for each in videos.references]
    if meteor:
        every = activitynet.caption_scores(found, files, "2018", meteor)
        every["SODA_c"] = soda_c(found, files, meteor)
        row |= {name: every[name] for name in OF_SENTENCES}
    f1 = one_to_one_f1(segments_of(found), segments_of(files[0])).f1
    events = sum(map(len, found.values()))
    return row | {"F1_one_to_one": f1, _LOCATED: _located(pipeline, videos), "Events": events}


def blind(videos: ScoredVideos) -> Row:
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
