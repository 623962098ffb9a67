"""How well a typed sentence is found: where in its video, in which video, and whether at all."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.natural import shots
from benchmarks.natural.bench import Bench, with_interval
from benchmarks.natural.events import Clips, clips_of
from engine import Event
from engine.captioner import pipeline_of
from engine.extraction.clip import Clip
from engine.kinds.queries import MATCH, Query, UnreadableSentence
from training.scoring.events import tiou
from training.scoring.files import Videos, read_references

# Videos that share a subject, model-labelled. Each of the others is on a subject of its own.
_SUBJECTS = {
    "cooking": "3jEnu5mEYA4 Gpocjp7hSzU Mkljhl3D9-Q WVaYjd1F8kg nlkmPF8TBdQ vBCnsp-NEAg",
    "skating": "06ofnvq2Hjs Ffi7vDa3C2I IEqnfSiCIXc t6f_O8a4sSg",
    "athletics": "-fjUWhSM6Hc 9-yueOtwiL8",
    "gymnastics": "9wtMJoqGTg0 VEDRmPt_-Ms",
    "music": "o1WPnnvs00I oGwn4NUeoy8",
}
_SUBJECT = {f"v_{video}": name for name, videos in _SUBJECTS.items() for video in videos.split()}

Locator = Callable[[Clip, Query, float], list[Event]]  # which may drop those below the last
Scores = dict[str, np.ndarray]  # for each video, one for each of its sentences


def _best_run(clip: Clip, query: Query, _: float) -> list[Event]:
    """The frames whose likeness is, in sum, furthest above the video's mean."""
    likeness = clip.features @ query.direction
    sums = np.cumsum([0, *(likeness - likeness.mean())])
    stop = int(np.argmax((sums - np.minimum.accumulate(sums))[1:])) + 1
    return [Event(int(np.argmin(sums[:stop])), stop, query.text, float(likeness.max()))]


def _contenders(bench: Bench) -> dict[str, Locator]:
    def locate(rows: Clip, query: Query, least: float) -> list[Event]:
        return bench.captioner.locate(rows, query, min_confidence=least)

    return {
        "eventcap": locate,
        "with the default threshold": lambda rows, q, _: locate(rows, q, MATCH),
        "the text tower alone": _best_run,
        "the localizer alone": lambda rows, q, _: (
            locate(rows, replace(q, direction=None), 0) if q.words else []
        ),
        "the whole video": lambda rows, q, _: [Event(0, rows.duration, q.text, 0)],
    }


def _ask(locator: Locator, clip: Clip, sentence: str, least: float, bench: Bench) -> list[Event]:
    """A sentence that is refused counts as a miss."""
    try:
        return locator(clip, pipeline_of(bench.captioner).query(sentence), least)
    except UnreadableSentence:
        return []


def _overlaps(locator: Locator, videos: Clips, truth: Videos, bench: Bench) -> Scores:
    def overlap(video: str, sentence: str, segment: tuple[float, float]) -> float:
        found = _ask(locator, videos[video], sentence, 0.0, bench)
        return tiou(segment, (found[0].start, found[0].end)) if found else 0.0

    return {
        video: np.array([overlap(video, each.sentence, each.segment) for each in own])
        for video, own in truth.items()
    }


def _confidences(locator: Locator, clips: Clips, bench: Bench) -> Scores:
    """(sentences, videos) for each video."""

    def row(video: str, sentence: str) -> list[float]:
        own = _ask(locator, clips[video], sentence, 0.0, bench)
        least = min(own[0].confidence if own else 0.0, MATCH)  # below it, no figure changes
        found = (_ask(locator, clip, sentence, least, bench) for clip in clips.values())
        return [each[0].confidence if each else -1.0 for each in found]

    return {
        video: np.array([row(video, each.sentence) for each in own])
        for video, own in bench.references.items()
    }


def _mean(scores: Scores, names: list[str]) -> float:
    return 100 * float(np.concatenate([scores[name] for name in names]).mean())


def _table(title: str, rows: dict[str, Scores], bench: Bench) -> Iterator[str]:
    yield f"{title:36}" + "".join(f"{part:>10}" for part in bench.parts)
    ours = next(iter(rows.values()))
    for who, scores in rows.items():
        line = f"  {who:34}" + "".join(f"{_mean(scores, v):10.1f}" for v in bench.parts.values())
        lead = {name: 1.0 * ours[name] - own for name, own in scores.items()}
        if scores is not ours:
            line += "  eventcap " + with_interval(lambda v, d=lead: _mean(d, v), list(scores))  # type: ignore[misc]
        yield line


def _threshold(confidences: Scores, bench: Bench) -> Iterator[str]:
    names = list(confidences)
    subjects = np.array([_SUBJECT.get(name, name) for name in names])
    own, others = Scores(), Scores()
    for at, name in enumerate(names):
        own[name] = confidences[name][:, at] >= MATCH
        others[name] = (confidences[name][:, subjects != subjects[at]] < MATCH).ravel()
    yield from _table("at the default threshold, %", {"found in their own video": own}, bench)
    yield list(_table("", {"not found on other subjects": others}, bench))[1]


def _uncut(locators: dict[str, Locator], clips: Clips, bench: Bench) -> Iterator[str]:
    """The sentences whose place is a part of a stretch of one shot."""
    videos, truth = {}, {}
    for name, events in bench.references.items():
        for shot in shots.detect_shots(bench.video(name)):
            for first, stop in shots.stretches(shot):
                videos[key := f"{name}@{first}"] = shots.part_of(clips[name], first, stop)
                truth[key] = [
                    each._replace(segment=segment)
                    for each in events
                    for segment in shots.events_within([each.segment], first, stop)
                    if segment != (0, stop - first)
                ]
    count = sum(map(len, truth.values()))
    for who in ("eventcap", "the whole video"):
        overlap = _mean(_overlaps(locators[who], videos, truth, bench), list(truth))
        yield f"uncut stretches, mIoU of {count} sentences, {who}: {overlap:.1f}"


def report(bench: Bench) -> Iterator[str]:
    locators, clips = _contenders(bench), clips_of(bench, bench.features, "natural")
    overlaps = {
        who: _overlaps(own, clips, bench.references, bench) for who, own in locators.items()
    }
    yield from _table("mIoU", overlaps, bench)

    ranked = ("eventcap", "the text tower alone")
    confidences = {who: _confidences(locators[who], clips, bench) for who in ranked}
    first = {
        who: {  # a tie is a miss
            name: rows[:, at] > np.delete(rows, at, axis=1).max(axis=1)
            for at, (name, rows) in enumerate(own.items())
        }
        for who, own in confidences.items()
    }
    yield from _table("right video first, %", first, bench)
    yield from _threshold(confidences["eventcap"], bench)
    yield from _uncut(locators, clips, bench)

    truth = read_references(bench.data / "msrvtt" / "stitched" / "ref_1.json").videos
    stitched = clips_of(bench, bench.stitched, "stitched")
    for who in ("eventcap", "with the default threshold"):
        found = _overlaps(locators[who], stitched, truth, bench)
        recall = _mean({name: own >= 0.5 for name, own in found.items()}, list(found))
        yield f"stitched videos, R@1 at IoU 0.5, {who}: {recall:.1f}"
