"""Which frames the writer is shown, and how."""

import io
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageFilter

from engine import Event
from engine.base.events import View
from engine.extraction.clip import Clip
from engine.media.files.decoder import Decoder
from engine.writer.stills import FileStills
from engine.writer.views import views_of
from tests.support import media
from tests.support.writers import coloured_frames


def views(kinds, start=0, end=None):
    rows = np.eye(8, dtype=np.float32)[list(map(int, kinds))]
    return views_of(Clip(rows, len(rows)), [Event(start, end or len(rows), "", 1)], 1)[0]


@pytest.mark.parametrize(
    ("kinds", "shown"),
    [
        ("0000000000", "0"),
        ("1000000002", "0"),
        ("1111000000", "01"),
        ("0011002200", "0"),
        ("111222200000", "021"),
        ("00112233", "213"),
        ("0" * 3000 + "1" * 4000, "10"),
    ],
    ids=lambda each: each[:12],
)
def test_each_view_that_fills_a_good_part_of_an_event_is_shown_once(kinds, shown):
    found = views(kinds)
    assert "".join(kinds[int(each.time)] for each in found) == shown
    assert all(len(set(kinds[int(each.first) : int(each.last) + 1])) == 1 for each in found)


def test_the_most_typical_moment_of_a_pan_or_a_still_shot_is_its_middle():
    angles = np.linspace(0, 0.7, 9)
    rows = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    ((view,),) = views_of(Clip(rows, 9), [Event(0, 9, "", 1)], 1)
    assert view.time == views("000000000")[0].time == 4.5


def test_an_event_between_two_rows_is_shown_by_its_own_middle():
    assert views("0011", 1.75, 2.25) == (View(1.875, 2, 2.125),)


def still(path, *times):
    with closing(FileStills(path, 1)) as stills:
        return [np.asarray(Image.open(io.BytesIO(stills(View(*each))))) for each in times]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_frames_come_in_any_order_and_the_last_stands_for_later_times(tmp_path, suffix):
    path = media.write_video(tmp_path / f"a{suffix}", coloured_frames(20, 20, 20), 5, "libx264")
    pictures = still(path, *((at - 0.3, at, at + 0.3) for at in (5.5, 0.5, 9.5, 3.5, 20)))
    assert [each.mean((0, 1)).argmax() for each in pictures] == [1, 0, 2, 0, 2]


def test_a_frame_is_upright_in_its_true_shape_and_no_larger_than_needed(tmp_path):
    picture = np.zeros((480, 720, 3), np.uint8)
    picture[:, :360] = 255
    stream = {"sample_aspect_ratio": Fraction(32, 27)}
    path = media.write_video(tmp_path / "a.mp4", [picture], stream=stream)
    media.set_display_matrix(path, 0, 1, -1, 0)
    (shown,) = still(path, (0, 0.5, 1))
    assert shown.shape == (640, 360, 3) and shown[:300].min() > 200 > 50 > shown[340:].max()


def test_the_sharpest_frame_near_a_key_frame_is_taken(tmp_path, monkeypatch):
    (sharp,) = coloured_frames(1)
    frames = [np.asarray(Image.fromarray(sharp).filter(ImageFilter.GaussianBlur(3)))] * 100
    frames[56] = sharp
    stream = {"options": {"x264-params": "keyint=50:scenecut=0:bframes=0"}}
    path = media.write_video(tmp_path / "a.mp4", frames, 10, "libx264", stream=stream)
    usual, decoded = Decoder.frames, []
    monkeypatch.setattr(Decoder, "frames", lambda *a: (decoded.append(1) or f for f in usual(*a)))
    (shown,) = still(path, (4, 8.5, 9))
    assert np.abs(shown.astype(int) - sharp).mean() < 6 and len(decoded) < 15
