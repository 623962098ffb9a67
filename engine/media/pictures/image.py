"""Decodes a still image to RGB, as a viewer would show it."""

import logging
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from engine.base.byte_source import ByteSource
from engine.base.errors import BadInput, EventcapError, first_line
from engine.base.limits import check_picture_size
from engine.base.storage import require_file

_log = logging.getLogger("eventcap")

# Not all that Pillow reads: for EPS, say, it would start another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM")
_BACKDROPS = {"white": 255, "black": 0, "gray": 128}
_FAINT = 64  # levels of luma between a logo and its backdrop


def _contrasting(image: Image.Image) -> str:
    """White, unless black or grey hides clearly less of the outline of an RGBA logo."""
    pixels = np.asarray(image.convert("LA"))
    solid = pixels[..., 1] > pixels[..., 1].max() // 2
    around = np.pad(solid, 1, "edge")
    inner = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
    outline = pixels[..., 0][solid & ~inner].astype(int)
    hidden = {name: np.sum(abs(outline - level) < _FAINT) for name, level in _BACKDROPS.items()}
    return next(name for name in hidden if hidden[name] <= min(hidden.values()) + len(outline) / 10)


def as_shown(image: Image.Image, still: bool = False) -> np.ndarray:
    """(height, width, 3) of uint8, and upright.

    Transparency is white in a video's frames, which must agree. A `still` gets what shows it best.
    """
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = max(values.max(), {"F": 1, "I": 255}.get(image.mode, 65535))
        image = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        backdrop = Image.new("RGBA", image.size, _contrasting(image) if still else "white")
        image = Image.alpha_composite(backdrop, image)
    return np.asarray(image.convert("RGB"))


def read_image(path: Path | ByteSource) -> np.ndarray:
    if isinstance(path, Path):
        require_file(path)
    file = path.file if isinstance(path, ByteSource) else path
    Image.init()
    register_heif_opener()
    formats = [each for each in _FORMATS if each in Image.OPEN]
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=formats) as image:
            check_picture_size(*image.size, path)
            # A phone's JPEG may carry a depth map as a second picture.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                _log.warning("%s: it holds several pictures; using the first", path)
            return as_shown(image, still=True)
    except EventcapError:
        raise
    except UnidentifiedImageError as error:
        known = ", ".join(formats)
        raise BadInput(
            f"{path}: not an image that can be read; this model takes {known}"
        ) from error
    except Exception as error:  # on a damaged file the decoders raise many unrelated kinds
        raise BadInput(f"{path}: cannot read the image: {first_line(error)}") from error
