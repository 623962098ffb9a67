"""The commands and the Python interface with region models."""

import json
import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine import Captioner, EventcapError, SearchOptions
from engine.kinds.queries import Query
from tests.support import media, scenes
from tests.support.events import assert_same_events

IMAGE, VIDEO = scenes.images(1, seed=4)[0], scenes.videos(1, seed=4, frames=6)[0]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("vsa.npy", IMAGE.rows)
    np.save("densevidcap.npy", VIDEO.rows)
    Image.fromarray(media.moving_frames(1)[0]).save("photo.png")
    media.write_video(tmp_path / "film.mp4", media.moving_frames(5))


def opened(flags):
    return Captioner(flags[1], backbone=flags[3], detector=flags[5] if flags[4:] else None)


def test_an_images_json_has_the_whole_and_then_its_boxes(eventcap, region_model):
    result = eventcap("run", "vsa.npy", "--model", region_model("vsa"), "--format", "json")
    whole, *others = json.loads(result.out)["results"]["vsa"]
    assert whole.keys() == {"sentence", "confidence", "boxes"}
    assert whole["boxes"] == [{"box": [0, 0, 1, 1]}]
    boxes = sorted(each["boxes"][0]["box"] for each in others)
    np.testing.assert_allclose(boxes, sorted(IMAGE.rows[0, 1:, :4].tolist()), atol=1e-4)
    sure = [each["confidence"] for each in others]
    assert sure == sorted(sure, reverse=True)


def test_a_videos_json_has_a_box_for_each_frame(eventcap, region_model):
    flags = "--model", region_model("densevidcap"), "--duration", 3, "--format", "jsonl"
    first = json.loads(eventcap("run", "densevidcap.npy", *flags).out.splitlines()[0])
    assert (first["video"], first["start"], first["end"]) == ("densevidcap", 0, 3)
    assert [each["time"] for each in first["boxes"]] == [0.25, 0.75, 1.25, 1.75, 2.25, 2.75]
    path = VIDEO.places[scenes.SENTENCES.index(first["sentence"])]
    assert [each["box"] for each in first["boxes"]] == VIDEO.rows[range(6), path, :4].tolist()


def test_text_says_where(eventcap, region_model):
    lines = eventcap("run", "vsa.npy", "--model", region_model("vsa")).out.splitlines()
    assert lines[0].startswith("  [0.00 0.00 1.00 1.00]  ") and len(lines) == scenes.REGIONS
    rows = VIDEO.rows.copy()
    rows[0, :, :4], rows[-1, :, :4] = (0, 0, 0.25, 0.25), (0.75, 0.5, 1, 0.75)
    np.save("moved.npy", rows)
    assert eventcap("run", "moved.npy", "--model", region_model("densevidcap")).out.endswith(
        "[top left to right]\n"
    )


@scenes.KINDS
def test_options_choose_among_the_events(region_model, kind):
    captioner = Captioner(region_model(kind))
    every = captioner.caption(f"{kind}.npy")
    second = sorted(each.confidence for each in every)[-2]
    for options in (SearchOptions(top_k=2), SearchOptions(min_confidence=second)):
        assert captioner.caption(f"{kind}.npy", options=options) == [
            e for e in every if e.confidence >= second
        ]


def test_no_overlaps_keeps_one_of_each_place_or_time(region_model):
    rows, apart = IMAGE.rows.copy(), SearchOptions(no_overlaps=True)
    rows[0, 2, :4] = rows[0, 1, :4] * 0.7 + 0.15
    captioner = Captioner(region_model("vsa"))
    assert 1 < len(captioner.caption(rows, options=apart)) < len(captioner.caption(rows))
    captioner = Captioner(region_model("densevidcap"))
    assert_same_events(
        [captioner.caption(VIDEO.rows, options=apart)], [captioner.caption(VIDEO.rows)[:1]]
    )


def test_locate_ranks_a_folder_of_images(eventcap, region_model, tmp_path):
    (tmp_path / "many").mkdir()
    images = scenes.images(20, seed=6)
    for at, each in enumerate(images):
        np.save(f"many/{at}.npy", each.rows)
    flags = "--model", region_model("vsa"), "--top-k", 3, "--format", "json"
    found = json.loads(eventcap("locate", "many", scenes.PHRASES[1], *flags).out)["results"]
    assert len(found) == 3 and all(1 in images[int(at)].places for at in found)


@pytest.mark.parametrize("frames", [8, 9, 16, 17, 37])
def test_a_long_video_is_covered_by_windows_as_it_is_decoded(seeing_model, frames, tmp_path):
    captioner = opened(seeing_model("densevidcap"))
    path = media.write_video(tmp_path / "long.mp4", media.moving_frames(frames))
    events = captioner.caption(path)
    assert_same_events(
        [list(captioner.stream(path)), *captioner.caption_many([path])], [events] * 2
    )
    windows = [next(own) for _, own in groupby(events, lambda each: each.start)]
    assert [box.time for each in windows for box in each.boxes] == pytest.approx(
        np.arange(frames) + 0.5
    )
    assert all(4 <= len(each.boxes) == pytest.approx(each.end - each.start) for each in windows)
    (whole, *_) = captioner.caption(path, options=SearchOptions(windows=False))
    assert (whole.start, whole.end, len(whole.boxes)) == (0, frames, 8)


def test_segments_and_places_in_a_video_of_two_scenes(region_model):
    first, second = next(
        pair
        for seed in range(20)
        if not (pair := scenes.videos(2, seed, frames=8))[0].places.keys() & pair[1].places.keys()
    )
    captioner, rows = (
        Captioner(region_model("densevidcap")),
        np.concatenate([first.rows, second.rows]),
    )
    late, early = captioner.describe(rows, [(9, 15), (0, 4)])
    assert late.sentence in second.sentences and early.sentence in first.sentences
    assert [box.time for box in early.boxes] == [0.5, 1.5, 2.5, 3.5]
    assert [each.start for each in captioner.locate(rows, second.sentences[0], top_k=5)] == [8, 0]


@pytest.mark.parametrize(("kind", "file"), [("vsa", "photo.png"), ("densevidcap", "film.mp4")])
def test_files_features_and_the_cache_give_the_same(eventcap, seeing_model, kind, file):
    flags = *seeing_model(kind), "--format", "json"
    wanted = eventcap("run", file, *flags).out
    (saved,) = eventcap("features", file, *seeing_model(kind), "--output", "saved").out.split()
    assert '"boxes"' in wanted and eventcap("run", saved, *flags).out == wanted
    assert [eventcap("run", file, *flags, "--cache", "kept").out for _ in range(2)] == [wanted] * 2


def test_an_array_of_pixels_is_an_image(seeing_model):
    captioner = opened(seeing_model("vsa"))
    assert captioner.caption(np.asarray(Image.open("photo.png"))) == captioner.caption("photo.png")
    with pytest.raises(EventcapError, match=r"\(height, width, 3\)"):
        captioner.caption(np.zeros((4, 4), np.uint8))


def test_a_folder_gives_its_images_and_a_rerun_keeps_their_boxes(eventcap, seeing_model, tmp_path):
    (tmp_path / "album").mkdir()
    for source, name in (("photo.png", "a.png"), ("photo.png", "b.PNG"), ("film.mp4", "c.mp4")):
        shutil.copy(source, f"album/{name}")
    command = "run", "album", *seeing_model("vsa"), "--output", "all.json"
    assert eventcap(*command).status == 0
    first = (tmp_path / "all.json").read_text()
    assert list(json.loads(first)["results"]) == ["a", "b"]
    assert "2 of 2 were already done" in eventcap(*command).err
    assert (tmp_path / "all.json").read_text() == first


@scenes.KINDS
def test_a_self_contained_folder_needs_no_weights_beside_it(
    eventcap, seeing_model, kind, tmp_path, monkeypatch
):
    flags, file = seeing_model(kind), "photo.png" if kind == "vsa" else "film.mp4"
    wanted = eventcap("run", file, *flags, "--precision", "int8").out
    assert (
        eventcap(
            "export", *flags[1:], "--self-contained", "--precision", "int8", "--output", "alone"
        ).status
        == 0
    )
    monkeypatch.setenv("EVENTCAP_CACHE", str(tmp_path / "empty"))
    assert wanted and eventcap("run", file, "--model", "alone").out == wanted


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        ("vsa", "run film.mp4", "a video, and this model describes still images"),
        ("vsa", "run vsa.npy --format srt", "srt is for videos"),
        ("vsa", "run vsa.npy --segments 0-1", "no segments"),
        ("vsa", "run vsa.npy --duration 3", "no duration"),
        ("vsa", "run densevidcap.npy", "must be (frames, 8, 29), not (6, 16, 29)"),
        ("vsa", "run vsa.npy --no-windows", "is for videos"),
        ("vsa", "run", "give an image"),
        ("densevidcap", "run photo.png", "it is a still image"),
        ("densevidcap", "run film.mp4 --search paper", "--search is for ec-sl models"),
        ("densevidcap", "run film.mp4 --detector .", "has no detector"),
        ("vsa", "locate vsa.npy --picture photo.png", "only an ec-sl model"),
    ],
)
def test_what_a_kind_cannot_do_is_refused(eventcap, seeing_model, kind, arguments, cause):
    assert cause in eventcap.refused(*arguments.split(), *seeing_model(kind))


@pytest.mark.parametrize(
    ("kind", "sentence", "cause"),
    [("vsa", "zebra", "knows no word"), ("densevidcap", "the", "no verb or noun")],
)
def test_without_a_text_tower_it_needs_known_words(eventcap, region_model, kind, sentence, cause):
    assert cause in eventcap.refused(
        "locate", f"{kind}.npy", sentence, "--model", region_model(kind)
    )


@pytest.mark.parametrize(("kind", "file"), [("vsa", "photo.png"), ("densevidcap", "film.mp4")])
def test_with_a_text_tower_a_search_may_find_nothing(
    eventcap, seeing_model, reading_model, kind, file, monkeypatch
):
    _, model, _, _, *detector = seeing_model(kind)
    manifest = shutil.copytree(model, Path("copy")) / "manifest.json"
    backbone = json.loads((reading_model.folder / "manifest.json").read_text())["backbone"]
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"backbone": backbone}))
    flags = "--model", "copy", *reading_model.flags[2:], *detector, "--cache", "kept"
    for confidence in (0.1, 0.9):
        monkeypatch.setattr(Query, "match", lambda _, x, *__, c=confidence: np.full(len(x), c))
        for inputs in ([file], []):  # and then the cache alone
            result = eventcap("locate", *inputs, "--sentence", "forklift", *flags)
            assert result.status == 0 and ("forklift" in result.out) == (confidence > 0.5)
            assert ("nothing matches" in result.err) == (confidence < 0.5)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [(0, 640, "from 0 to 1"), (3, -1, "from 0 to 1"), (9, np.nan, "hold NaN")],
)
def test_bad_rows_are_refused(region_model, place, value, cause):
    rows = IMAGE.rows.copy()
    rows[0, 2, place] = value
    with pytest.raises(EventcapError, match=cause):
        Captioner(region_model("vsa")).caption(rows)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sequences": None}, "needs sequences"),
        ({"kind": "vsa"}, "needs alignment"),
        ({"regions": {"count": 0}}, "from 2 to"),
    ],
)
def test_a_manifest_without_its_kinds_parts_is_refused(eventcap, region_model, change, cause):
    manifest = shutil.copytree(region_model("densevidcap"), Path("copy")) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    assert cause in eventcap.refused("run", "densevidcap.npy", "--model", "copy")
