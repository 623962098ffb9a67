"""A hit covers the shots that match and no others, and what is denied stays out of it."""

from pathlib import Path

import numpy as np
import pytest

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.cli.demo import demo_videos
from engine.extraction.clip import Clip
from engine.extraction.sources import InputReader
from engine.kernels.cues import THUMBNAIL, Cues
from tests.support import cameras
from tests.support.reading import SENTENCES, footage


@pytest.fixture(scope="module")
def captioner(reading_model):
    return Captioner(reading_model.folder, backbone=reading_model.backbone)


def reel(captioner, *shots, seed=0):
    """Each shot is its end in seconds, and then what `footage` takes."""
    rows, brief, start = [], {}, 0.0
    for at, (end, *shown) in enumerate(shots):
        count = round(np.ceil(end - 0.5) - np.ceil(start - 0.5))
        own = footage(captioner, (max(count, 1), *shown), seed=seed + at)
        rows += list(own[:count])
        brief |= {} if count else {start: own[0]}
        start = end
    cuts, features = np.array([each[0] for each in shots[:-1]]), np.array(rows)
    briefs = np.array(list(brief.values()), np.float32).reshape(-1, features.shape[1])
    cues = Cues(cuts, np.array(list(brief), float), briefs, np.zeros((len(rows), *THUMBNAIL), "u1"))
    return Clip(features, start, cues=cues)


def found(captioner, clip, sentence):
    hits = captioner.locate(clip, sentence, top_k=5, min_confidence=0.5)
    return sorted((each.start, each.end) for each in hits)


def test_hits_are_whole_shots_from_cut_to_cut(captioner):
    shots = (7.28, None), (8.28, 0), (20.6, None), (21.2, 1), (50.04, 2), (55.0, None), (61.0, 0)
    clip = reel(captioner, *shots)
    assert found(captioner, clip, SENTENCES[0]) == [(7.28, 8.28), (55, 61)]
    assert found(captioner, clip, SENTENCES[1]) == [(20.6, 21.2)]  # it holds no row
    assert found(captioner, clip, SENTENCES[2]) == [(21.2, 50.04)]


@pytest.mark.parametrize(("when_empty", "wanted"), [(0.6, (12, 20)), (0.9, (0, 30))])
def test_a_stay_bounds_a_hit_unless_the_empty_view_plainly_matches(captioner, when_empty, wanted):
    views = [footage(captioner, (1, 0, each)) for each in np.linspace(0, 0.3, 100)]
    sure = np.array([captioner.locate(each, SENTENCES[0])[0].confidence for each in views])
    empty, visited = (views[np.argmin(abs(sure - each))] for each in (when_empty, 0.97))
    features = np.concatenate([empty] * 12 + [visited] * 8 + [empty] * 10)
    thumbnails = cameras.filmed(cameras.room(30, [(12, 20)]))
    cues = Cues(np.empty(0), np.empty(0), features[:0], thumbnails)
    (hit,) = captioner.locate(Clip(features, 30, cues=cues), SENTENCES[0])
    assert (hit.start, hit.end) == wanted


def test_a_hit_never_bridges_a_shot_that_does_not_match(captioner):
    clip = reel(captioner, (20.2, 0), (20.6, None), (41.0, 0))
    assert found(captioner, clip, SENTENCES[0]) == [(0, 20.2), (20.6, 41)]


def test_a_brief_shot_is_found_in_a_large_cache(reading_model, captioner, tmp_path, monkeypatch):
    def extract(_, path):
        number = int(path.read_text())
        shown = (1,) if number == 33 else (None,)
        return reel(captioner, (9.6, 1, 0.05), (10.2, *shown), (20.0, None), seed=3 * number)

    monkeypatch.setattr(InputReader, "extract", extract)
    cached = Captioner(reading_model.folder, backbone=reading_model.backbone, cache=tmp_path / "c")
    for number in range(40):
        (video := tmp_path / f"{number}.mp4").write_text(str(number))
        pipeline_of(cached).read(video)
        video.unlink()
    (hit,) = cached.search(SENTENCES[1], top_k=1)
    assert (hit.path.stem, hit.start, hit.end) == ("33", 9.6, 10.2)


def test_what_a_query_denies_is_left_out_of_its_hit(captioner):
    alone, other = (footage(captioner, (30, each, 0.3)) for each in (0, 1))
    alone[10:18] += other[10:18]
    assert found(captioner, alone, SENTENCES[0]) == [(0, 30)]
    assert found(captioner, alone, f"{SENTENCES[0]} without {SENTENCES[1]}") == [(0, 10), (18, 30)]
    with pytest.raises(EventcapError, match="cannot look for 'never a forklift'"):
        captioner.locate(alone, "never a forklift")


def test_without_a_text_tower_a_denial_is_refused(eventcap, video_model, features_file):
    result = eventcap("locate", features_file, "a ball without a dog", *video_model)
    assert (result.status, result.out) == (2, "") and "absence is not understood" in result.err


def test_the_starter_judges_each_part_of_a_sentence(real_siglip):
    captioner = Captioner()
    clip = pipeline_of(captioner).read(Path(demo_videos()[2]))  # a man in a car
    true = ("a person", "a man in a car", "a car without a dog")
    false = ("a dog in a car", "a woman in a car", "a car without people", "an empty car")
    assert {each: bool(found(captioner, clip, each)) for each in true + false} == {
        each: each in true for each in true + false
    }
