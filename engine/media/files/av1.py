"""AV1 on NVDEC. PyAV gives a stream libdav1d, which has no hardware path; FFmpeg's `av1` has."""

from collections.abc import Callable
from contextlib import suppress

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.sidedata.sidedata import Type as SideData

from engine.media.files.container import DECODER_OPTIONS

_COLOURS = ("colorspace", "color_range", "color_primaries", "color_trc")


def _decoded_alone(decoder: av.VideoCodecContext, key_frame: av.Packet) -> av.VideoFrame | None:
    try:
        with suppress(av.FFmpegError):
            return next(iter(decoder.decode(key_frame) + decoder.decode(None)), None)
        return None
    finally:
        decoder.flush_buffers()


class HardwareAv1:
    """Decoders to use in place of a stream's own. `create` makes a bare one.

    They never see the container's rotation or colours, so those come from libdav1d's first frame.
    """

    def __init__(
        self, create: Callable[[], av.VideoCodecContext], stream: av.VideoStream, first: av.Packet
    ) -> None:
        self._create, self._header = create, stream.codec_context.extradata
        # `av1` has no software path to fall back on, and fails on a GPU that lacks the codec.
        works = _decoded_alone(self.decoder(), first) is not None
        self.reference = _decoded_alone(stream.codec_context, first) if works else None

    def decoder(self) -> av.VideoCodecContext:
        decoder = self._create()
        decoder.extradata, decoder.options = self._header, dict(DECODER_OPTIONS)
        return decoder

    def add_rotation(self, packet: av.Packet) -> None:
        """FFmpeg passes it on to the packet's frame."""
        assert self.reference is not None
        if (matrix := self.reference.side_data.get(SideData.DISPLAYMATRIX)) is not None:
            kind = packet_sidedata_type_from_literal("display_matrix")
            data = PacketSideData(kind, matrix.buffer_size)  # type: ignore[call-arg]
            data.update(bytes(matrix))
            packet.set_sidedata(data)

    def with_colours(self, frame: av.VideoFrame) -> av.VideoFrame:
        for name in _COLOURS:
            setattr(frame, name, getattr(self.reference, name))
        return frame
