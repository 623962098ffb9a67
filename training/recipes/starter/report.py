"""Scores a model on held-out clips and on videos made from them, beside the baselines."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext

import numpy as np

from engine.base.events import Event
from engine.base.options import SearchOptions
from engine.extraction.clip import Clip
from engine.kernels.ops import change_points
from engine.kinds.ecsl.kind import EcslKind
from training.recipes.starter.eval_clips import Features
from training.recipes.starter.msrvtt import Captions
from training.scoring.captions import Meteor, cider, has_java
from training.scoring.events import Segments, best_equal_parts, one_to_one_f1
from training.scoring.files import References, Timed, Videos, segments_of
from training.scoring.report import localization_report
from training.scoring.soda import soda_c

SEARCHES = {
    "default search": SearchOptions(),
    "no change points": SearchOptions(change_points=False),
    "paper search": SearchOptions(search="paper"),
}
_CONSTANT_SENTENCES = ("a man is talking", "a man is talking about something", "a woman is talking")


def _clips(videos: Features) -> dict[str, Clip]:
    return {name: Clip(features, len(features)) for name, features in videos.items()}


def _timed(events: Sequence[Event]) -> list[Timed]:
    return [Timed((each.start, each.end), each.sentence) for each in events]


def described(pipeline: EcslKind, clips: Features) -> dict[str, Event]:
    """Each clip as one segment."""
    return {
        name: pipeline.describe(clip, [(0, clip.duration)], SearchOptions().beam)[0]
        for name, clip in _clips(clips).items()
    }


def found_events(pipeline: EcslKind, videos: Features, options: SearchOptions) -> Videos:
    events = pipeline.caption(list(_clips(videos).values()), options)
    return dict(zip(videos, map(_timed, events), strict=True))


def caption_lines(what: str, events: Mapping[str, Event], references: Captions) -> Iterator[str]:
    sentences = {name: event.sentence for name, event in events.items()}
    yield f"{len(sentences)} {what}, {len(set(sentences.values()))} distinct sentences"
    if not has_java():
        yield "  CIDEr is left out: its tokenizer needs Java"
        return
    blind = max(cider(dict.fromkeys(references, each), references) for each in _CONSTANT_SENTENCES)
    score = cider(sentences, references)
    yield f"  CIDEr {score:.1f}; the best of three constant sentences {blind:.1f}"


def _change_points_alone(pipeline: EcslKind, features: np.ndarray) -> list[tuple[float, float]]:
    pipeline.model_runner.encode([features])
    penalty = pipeline.model.manifest.tuning.change_penalty
    return list(change_points(pipeline.model_runner.unit_features(0), penalty))


def event_lines(
    pipeline: EcslKind, what: str, videos: Features, references: Sequence[References]
) -> Iterator[str]:
    """F1 is against the first references, and SODA_c is the mean over all."""
    files = [{name: each.videos[name] for name in videos} for each in references]
    events = segments_of(files[0])

    def line(name: str, found: Segments) -> str:
        precision, recall, f1 = one_to_one_f1(found, events)
        scores = f"F1 {f1:4.1f}  precision {precision:4.1f}  recall {recall:4.1f}"
        return f"  {name:<20} {scores}  {sum(map(len, found.values()))} events"

    yield f"{len(videos)} {what}, {sum(map(len, events.values()))} events"
    with Meteor() if has_java() else nullcontext() as meteor:
        for name, options in SEARCHES.items():
            found = found_events(pipeline, videos, options)
            story = f"{soda_c(found, files, meteor):.2f}" if meteor else "needs Java"
            yield f"{line(name, segments_of(found))}  SODA_c {story}"
    alone = {name: _change_points_alone(pipeline, own) for name, own in videos.items()}
    yield line("change points alone", alone)
    yield line(
        "equal parts", best_equal_parts({name: len(own) for name, own in videos.items()}, events)
    )


def locate_lines(
    pipeline: EcslKind, videos: Features, references: Sequence[References]
) -> Iterator[str]:
    """Each reference sentence is typed in, as to `engine.locate`."""
    answers: Videos = {name: [] for name in videos}
    for name, clip in _clips(videos).items():
        for _, sentence in (each for file in references for each in file.videos[name]):
            words = pipeline.model.vocabulary.known(sentence)[
                : pipeline.model.manifest.sizes.max_words
            ]
            answers[name] += _timed(pipeline.locate(clip, sentence, words, 1)) if words else []
    report = localization_report(answers, references)
    yield f"locating {sum(map(len, answers.values()))} sentences"
    for name, scores in {
        "the localizer": report,
        "the whole video": report["blind"]["whole video"],
    }.items():
        figures = (f"{key} {value:.1f}" for key, value in scores.items() if "IoU" in key)
        yield f"  {name:<20} {'  '.join(figures)}"
