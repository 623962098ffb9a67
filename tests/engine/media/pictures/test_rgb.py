"""The backbone sees what an SDR player shows. The files are coded here from the standards."""

import numpy as np
import pytest

from engine.extraction.migrations.videos import was_misread
from engine.media.files.video import VideoReader
from tests.support.media import moving_frames, set_display_matrix, write_video
from tests.support.players import remuxed, set_clean_aperture, write_planes

PATCHES = np.array([[190, 40, 30], [40, 170, 60], [50, 80, 200], [128, 128, 128], [30, 30, 30]])
PICTURE = np.broadcast_to(PATCHES.repeat(16, 0), (32, 80, 3))
# BT.2087, on light.
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
LIGHT = (PICTURE / 255) ** 2.4 @ TO_2020.T
KR, KB = 0.2627, 0.0593
LUMINANCE = np.array([KR, 1 - KR - KB, KB])


def first(path, side=None):
    with VideoReader(path, 1, side) as video:
        return next(iter(video))


def ycbcr(rgb, kr=KR, kb=KB):
    luma = rgb @ [kr, 1 - kr - kb, kb]
    blue, red = (rgb[..., 2] - luma) / (2 - 2 * kb), (rgb[..., 0] - luma) / (2 - 2 * kr)
    return np.stack([luma, blue, red], -1)


def pq(light):
    y = (light * 203 / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375


def hlg(light):
    light = light * 203 / 1000
    scene = light / (light @ LUMINANCE)[..., None] ** (0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def ictcp(light):
    lms = light @ np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]).T / 4096
    return (
        pq(lms) @ np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]).T / 4096
    )


def constant_luminance():
    def camera(light):
        return np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)

    light = ((PICTURE / 255 + 0.099) / 1.099) ** (1 / 0.45) @ TO_2020.T
    luma = camera(light @ LUMINANCE)
    blue, red = camera(light[..., 2]) - luma, camera(light[..., 0]) - luma
    blue, red = blue / np.where(blue < 0, 1.9404, 1.5816), red / np.where(red < 0, 1.7184, 0.9936)
    return np.stack([luma, blue, red], -1)


YCGCO = np.array([[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]])
# The planes, and H.273's numbers for their matrix, curve and primaries.
CODINGS = {
    "bt709": (ycbcr(PICTURE / 255, 0.2126, 0.0722), 1, 1, 1),
    "bt601": (ycbcr(PICTURE / 255, 0.299, 0.114), 6, 6, 6),
    "smpte240": (ycbcr(PICTURE / 255, 0.212, 0.087), 7, 1, 1),
    "ycgco": (PICTURE / 255 @ YCGCO.T * [1, 219 / 224, 219 / 224], 8, 1, 1),
    "derived": (ycbcr(PICTURE / 255, 0.2126, 0.0722), 12, 1, 1),
    "bt2020": (ycbcr(LIGHT ** (1 / 2.4)), 9, 14, 9),
    "bt2020c": (constant_luminance(), 10, 14, 9),
    "pq": (ycbcr(pq(LIGHT)), 9, 16, 9),
    "hlg": (ycbcr(hlg(LIGHT)), 9, 18, 9),
    "ictcp": (ictcp(LIGHT), 14, 16, 9),
}


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "ffv1")])
@pytest.mark.parametrize("coding", CODINGS)
def test_any_matrix_curve_and_primaries_give_the_same_colours(tmp_path, name, codec, coding):
    path = write_planes(tmp_path / name, *CODINGS[coding], codec)
    np.testing.assert_allclose(first(path), PICTURE, atol=4)
    assert was_misread(path) == (coding not in ("bt709", "bt601", "smpte240"))


def test_highlights_above_white_stay_apart(tmp_path):
    light = np.broadcast_to(np.repeat([0.5, 1, 2, 4.5], 16)[:, None], (16, 64, 3))
    greys = first(write_planes(tmp_path / "a.mp4", ycbcr(pq(light)), 9, 16, 9))[8, 8::16, 1]
    assert (np.diff(greys.astype(int)) > 4).all() and greys[1] > 215 and greys[-1] > 250


def test_a_large_hdr_frame_is_shrunk_before_it_is_converted(tmp_path):
    small = first(write_planes(tmp_path / "a.mp4", *CODINGS["pq"]), side=10)
    assert small.shape == (20, 20, 3)
    np.testing.assert_allclose(small[10, 2::4], PATCHES, atol=6)


@pytest.mark.parametrize("suffix", ["mov", "mp4", "mkv"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_the_headers_crop_is_applied(tmp_path, suffix, codec):
    path = write_video(tmp_path / "a.mov", moving_frames(2, (48, 64)), codec=codec)
    whole = first(path)
    cropped = remuxed(set_clean_aperture(path, 32, 24, x=10, y=-4), tmp_path / f"b.{suffix}")
    for each in (path, cropped):
        np.testing.assert_array_equal(first(each), whole[8:32, 26:58])
        assert was_misread(each)


def test_a_crop_comes_before_a_turn(tmp_path):
    path = write_video(tmp_path / "a.mov", moving_frames(2, (48, 64)))
    whole = first(path)
    set_display_matrix(set_clean_aperture(path, 32, 24, x=10), 0, 1, -1, 0)
    np.testing.assert_array_equal(first(path), np.rot90(whole[12:36, 26:58], -1))
