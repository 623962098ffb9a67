"""Phones' photographs, and logos on transparency."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageDraw

from engine.base.errors import BadInput
from engine.media.pictures.image import as_shown, read_image

COLOURS = np.random.default_rng(0).integers(30, 225, (4, 6, 3), np.uint8)
PHOTO = COLOURS.repeat(32, 0).repeat(32, 1)


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif.tobytes()


def assert_is_the_photo(path):
    np.testing.assert_allclose(read_image(path)[16::32, 16::32], COLOURS, atol=8)


TURNS = pytest.mark.parametrize(
    ("value", "stored"),
    [(1, PHOTO), (6, np.rot90(PHOTO)), (8, np.rot90(PHOTO, -1)), (2, PHOTO[:, ::-1])],
    ids=["upright", "left", "right", "mirrored"],
)


@TURNS
@pytest.mark.parametrize("tile", [0, 64])
def test_a_heic_is_read_whole_and_upright(tmp_path, value, stored, tile):
    image = pillow_heif.from_bytes("RGB", stored.shape[1::-1], stored.tobytes())
    image.save(path := tmp_path / "a.heic", quality=90, tile_size=tile, exif=orientation(value))
    data = path.read_bytes()
    assert (b"grid" in data) == bool(tile) and (b"irot" in data or b"imir" in data) == (value > 1)
    assert_is_the_photo(path)


@TURNS
def test_an_avif_is_read_upright(tmp_path, value, stored):
    Image.fromarray(stored).save(tmp_path / "a.avif", quality=90, exif=orientation(value))
    assert_is_the_photo(tmp_path / "a.avif")


def test_a_10_bit_heif_is_read(tmp_path):
    deep = (PHOTO.astype(np.uint16) * 257).tobytes()
    pillow_heif.from_bytes("RGB;16", PHOTO.shape[1::-1], deep).save(tmp_path / "a.hif", quality=90)
    assert_is_the_photo(tmp_path / "a.hif")


def test_a_heic_that_is_cut_short_is_refused(tmp_path):
    pillow_heif.from_bytes("RGB", PHOTO.shape[1::-1], PHOTO.tobytes()).save(tmp_path / "a.heic")
    (tmp_path / "b.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:-100])
    with pytest.raises(BadInput, match=r"b\.heic: "):
        read_image(tmp_path / "b.heic")


def logo(*colours, alpha=255):
    image = Image.new("RGBA", (90, 40), (255, 0, 255, 0))
    for at, colour in enumerate(colours):
        ImageDraw.Draw(image).rectangle((30 * at + 5, 10, 30 * at + 25, 30), colour)
    image.putalpha(image.getchannel("A").point(lambda each: alpha * bool(each)))
    return image


@pytest.mark.parametrize(
    ("colours", "backdrop"),
    [
        (["black"], 255),
        (["red"], 255),
        (["white"], 0),
        (["yellow"], 0),
        (["lightgray"], 0),
        (["red", "white"], 0),
        (["white", "black"], 128),
        ([], 255),
    ],
    ids=str,
)
@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_every_part_of_a_logo_stands_out(tmp_path, colours, backdrop, suffix):
    logo(*colours).save(tmp_path / f"a.{suffix}")
    assert read_image(tmp_path / f"a.{suffix}")[0, 0].tolist() == [backdrop] * 3


def test_a_faint_white_watermark_shows(tmp_path):
    logo("white", alpha=100).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[20, :20:15, 0].tolist() == [0, 100]


def test_white_within_a_dark_outline_stays_on_white(tmp_path):
    ImageDraw.Draw(image := logo("black")).rectangle((7, 12, 23, 28), "white")
    image.save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [255] * 3


def test_a_videos_frames_all_get_one_backdrop():
    assert {as_shown(logo(each))[0, 0, 0] for each in ("white", "black")} == {255}
