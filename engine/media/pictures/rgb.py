"""A decoded frame as a player shows it: in SDR, cropped and upright."""

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData

from engine.base.errors import BadInput, first_line
from engine.base.limits import check_picture_size
from engine.media.files.container import Crop
from engine.media.pictures.colours import Colours, is_plain

_WHOLE = Crop()
SMALL = 1024 * 576  # pixels. A larger picture loses its finest detail on its way to the backbone.


def _upright(picture: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
    if matrix is None:
        return picture
    # The display matrix takes the stored (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        picture, a, d = picture.transpose(1, 0, 2), c, b
    return picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


class RgbConverter:
    """Converts one video's frames to (height, width, 3) of uint8.

    With `side`, the caller will squash them to a square of that size. So a frame is shrunk first
    if its colours are costly to convert, and with `fast` also if it is large.
    """

    def __init__(self, name: object, side: int | None = None, fast: bool = False) -> None:
        self._name, self._side, self._fast, self._colours = name, side, fast, Colours()

    def __call__(self, frame: av.VideoFrame, crop: Crop = _WHOLE) -> np.ndarray:
        check_picture_size(frame.width, frame.height, self._name)
        wide, high = frame.width - crop.left - crop.right, frame.height - crop.top - crop.bottom
        if min(wide, high) < 1 or min(crop) < 0:  # players ignore such a crop
            crop, wide, high = _WHOLE, frame.width, frame.height
        x = y = 1.0
        if self._side and (not is_plain(frame) or (self._fast and wide * high > SMALL)):
            x, y = (min(2 * self._side / each, 1) for each in (wide, high))
        try:
            picture = self._colours(frame, (round(x * frame.width), round(y * frame.height)))
        except av.FFmpegError as error:
            raise BadInput(
                f"{self._name}: cannot convert its pictures to RGB ({first_line(error)})"
            ) from error
        top, left = round(y * crop.top), round(x * crop.left)
        return _upright(picture[top : top + round(y * high), left : left + round(x * wide)], frame)
