"""A frame's colours as an SDR player shows them: BT.709's primaries, and HDR tone-mapped.

FFmpeg's scaler does the usual matrices, and its `tonemap` filter the curve. The rest follows ITU-T
H.273 and ITU-R BT.2100: PyAV has no `zscale`, and the scaler takes seconds to set up for HDR.
"""

from fractions import Fraction
from functools import cache, partial
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

# H.273's code points.
_PQ, _HLG = 16, 18
_BT709, _UNSPECIFIED, _RESERVED, _BT2020 = 1, 2, 3, 9
_YCGCO, _BT2020_CL, _YDZDX, _DERIVED, _DERIVED_CL, _ICTCP = 8, 10, 11, 12, 13, 14
_OWN_MATRICES = {_YCGCO, _BT2020_CL, _YDZDX, _DERIVED, _DERIVED_CL, _ICTCP}
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
_WIDE = {_BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 11: _P3, 12: _P3}
_NARROW = (0.640, 0.330), (0.300, 0.600), (0.150, 0.060)

_WHITE, _PEAK = 203, 1000  # cd/m², by BT.2408
_KNEE = 0.6  # of white. Darker tones are left as they are.
_GAMMA = 2.4

_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_TO_ICTCP = {
    _PQ: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
    _HLG: np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096,
}


def is_plain(frame: av.VideoFrame) -> bool:
    """Whether a matrix that FFmpeg's scaler knows is all that it needs."""
    return not (
        frame.color_trc in (_PQ, _HLG)
        or frame.color_primaries in _WIDE
        or (frame.colorspace in _OWN_MATRICES and _has_chroma(frame))
    )


def _has_chroma(frame: av.VideoFrame) -> bool:
    return not frame.format.is_rgb and len(frame.format.components) >= 3


@cache
def _to_xyz(primaries: int) -> np.ndarray:
    x, y = np.array([*_WIDE.get(primaries, _NARROW), (0.3127, 0.3290)]).T
    xyz = np.stack([x / y, np.ones(4), (1 - x - y) / y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _mixed(matrix: np.ndarray | list[list[float]], pixels: np.ndarray) -> np.ndarray:
    """Without BLAS, whose sums depend on its threads."""
    return np.einsum("ij,jhw->ihw", np.asarray(matrix, np.float32), pixels)


@cache
def _curve(transfer: int) -> np.ndarray:
    """Light for each 16-bit signal: of the scene for HLG, or else of the display."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        light = ratio ** (1 / 0.1593017578125) * 10000 / _WHITE
    elif transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    elif transfer == _BT709:  # the camera's curve, undone
        light = np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    return _curve(transfer)[(signal.clip(0, 1) * 65535 + 0.5).astype(np.uint16)]


def _signal_of(light: np.ndarray | float, transfer: int) -> np.ndarray:
    return np.asarray(np.interp(light, _curve(transfer), np.linspace(0, 1, 1 << 16)))


def _constant_luminance(planes: np.ndarray, weights: np.ndarray, transfer: int) -> np.ndarray:
    """Luma is made from light here, so green comes from the light of the other three."""
    transfer = transfer if transfer in (_PQ, _HLG) else _BT709
    signal = partial(_signal_of, transfer=transfer)
    (luma, cb, cr), top = planes, _curve(transfer)[-1]
    red, blue = (
        luma + 2 * chroma * np.where(chroma < 0, signal((1 - k) * top), 1 - signal(k * top))
        for chroma, k in ((cr, weights[0]), (cb, weights[2]))
    )
    rest = weights[0] * _light(red, transfer) + weights[2] * _light(blue, transfer)
    return np.stack([red, signal((_light(luma, transfer) - rest) / weights[1]), blue])


class Colours:
    """Converts one video's frames. A frame's own scaler would be set up anew for each."""

    def __init__(self) -> None:
        self._scaler = VideoReformatter()
        self._graph: tuple[tuple[int, ...], av.filter.Graph] | None = None

    def _scaled(self, frame: av.VideoFrame, size: tuple[int, int], format: str) -> av.VideoFrame:
        how = None if size == (frame.width, frame.height) else "AREA"
        return self._scaler.reformat(frame, *size, format, interpolation=how, threads=1)

    def _planes(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """Luma from 0 to 1, and chroma about 0."""
        matrix, frame.colorspace = frame.colorspace, _UNSPECIFIED
        try:
            scaled = self._scaler.reformat(
                frame, *size, "yuv444p16le", dst_color_range=ColorRange.MPEG, threads=1
            )
            codes = scaled.to_ndarray(channel_last=False).astype(np.float32) / 256
        finally:
            frame.colorspace = matrix
        codes = np.moveaxis(codes, -1, 0)
        chroma_range = 219 if matrix == _YCGCO else 224
        return np.concatenate([(codes[:1] - 16) / 219, (codes[1:] - 128) / chroma_range])

    def _signal(self, frame: av.VideoFrame, size: tuple[int, int], primaries: int) -> np.ndarray:
        """(3, height, width) of R'G'B', or of L'M'S' for ICtCp."""
        matrix = frame.colorspace
        if matrix not in _OWN_MATRICES or not _has_chroma(frame):
            rgb = self._scaled(frame, size, "gbrp16le").to_ndarray()
            return np.moveaxis(rgb, -1, 0) * np.float32(1 / 65535)
        planes = self._planes(frame, size)
        r, g, b = weights = _to_xyz(_BT2020 if matrix == _BT2020_CL else primaries)[1]
        if matrix in (_BT2020_CL, _DERIVED_CL):
            return _constant_luminance(planes, weights, frame.color_trc).astype(np.float32)
        coded = {
            _YCGCO: [[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]],
            _YDZDX: [[0, 1, 0], [0, -0.5, 0.493283], [0.5, -0.495951, 0]],
            _DERIVED: np.array([[r, g, b], [-r, -g, 1 - b], [1 - r, -g, -b]])
            / [[1], [2 - 2 * b], [2 - 2 * r]],
            _ICTCP: _TO_ICTCP.get(frame.color_trc, _TO_ICTCP[_PQ]),
        }
        return _mixed(np.linalg.inv(np.array(coded[matrix])), planes)

    def _tone_mapped(self, light: np.ndarray) -> np.ndarray:
        frame = av.VideoFrame.from_ndarray(np.moveaxis(light, 0, -1), "gbrpf32le")
        if self._graph is None or self._graph[0] != light.shape:
            graph = av.filter.Graph()
            graph.threads = 1
            graph.link_nodes(
                graph.add_buffer(None, frame.width, frame.height, frame.format, None, Fraction(1)),
                graph.add("tonemap", f"mobius:param={_KNEE}:peak={_PEAK / _WHITE}:desat=0"),
                graph.add("buffersink"),
            ).configure()
            self._graph = light.shape, graph
        self._graph[1].push(frame)
        return np.moveaxis(cast(av.VideoFrame, self._graph[1].pull()).to_ndarray(), -1, 0)

    def __call__(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """(height, width, 3) of uint8, for a `size` of (width, height)."""
        if frame.colorspace == _RESERVED:
            frame.colorspace = _UNSPECIFIED
        if is_plain(frame):
            return self._scaled(frame, size, "rgb24").to_ndarray()
        transfer, primaries = frame.color_trc, frame.color_primaries
        if (hdr := transfer in (_PQ, _HLG)) and primaries == _UNSPECIFIED:
            primaries = _BT2020
        if not hdr:  # constant luminance is defined on the camera's light, not the display's
            transfer = _BT709 if frame.colorspace in (_BT2020_CL, _DERIVED_CL) else _UNSPECIFIED
        light = _light(self._signal(frame, size, primaries), transfer)
        if frame.colorspace == _ICTCP:
            light = _mixed(np.linalg.inv(_TO_LMS), light)
        if transfer == _HLG:
            luminance = _mixed(_to_xyz(primaries)[1:2], light).clip(0)
            light *= luminance**0.2 * np.float32(_PEAK / _WHITE)
        light = _mixed(np.linalg.solve(_to_xyz(_BT709), _to_xyz(primaries)), light).clip(0)
        light = (self._tone_mapped(light) if hdr else light).clip(0, 1)
        shown = _signal_of(light, _BT709) if transfer == _BT709 else light ** np.float32(1 / _GAMMA)
        return np.ascontiguousarray(np.moveaxis((shown * 255 + 0.5).astype(np.uint8), 0, -1))
