"""A player's clock for formats whose timestamps may start again, as in joined recordings."""

import av

# In seconds. Beyond these a timestamp is a new clock, as it is to FFmpeg's own tools.
JUMP_BACK, JUMP_AHEAD = 1.0, 10.0
_SILENT_PAUSE = 60.0  # with no sound to tell by, a shorter leap is taken for a gap
# When a stream stops, its last frames stay in the demuxer until the file ends.
_HELD_BACK = 2


class Clock:
    """Shifts packets' timestamps so that each recording follows the one before.

    A pause in the picture is no new recording if the sound goes on through it.
    """

    def __init__(self) -> None:
        self.start: float | None = None  # of the earliest stream so far
        self.jumped = False
        self._reach = 0.0  # how far any stream has come
        self._shift = 0.0  # of the newest recording
        self._tracks: dict[object, tuple[float, float, object]] = {}  # shift, time, stream

    def _shift_for(self, track: object, packet: av.Packet, dts: float, pts: float) -> float:
        if self.start is None:
            self.start = self._reach = pts
        first = (self._shift, min(self.start, self._reach) - JUMP_AHEAD, packet.stream)
        own, last, stream = self._tracks.get(track, first)
        is_silent = self._tracks.keys() == {False} and stream is packet.stream
        ahead = _SILENT_PAUSE if is_silent else JUMP_AHEAD
        for shift in (own, self._shift):
            if last - JUMP_BACK <= dts + shift <= self._reach + ahead:
                return shift
        self._shift, self.jumped = self._reach - pts, True
        if stream is not packet.stream:
            length = float((packet.duration or 0) * packet.time_base)
            self._shift = max(self._shift, last + (_HELD_BACK + 1) * length - dts)
        return self._shift

    def __call__(self, packet: av.Packet) -> av.Packet:
        """Takes the video's packets and the sound's, in the file's order."""
        if packet.pts is None:
            return packet
        unit, stream = packet.time_base, packet.stream
        pts = float(packet.pts * unit)
        dts = pts if packet.dts is None else float(packet.dts * unit)
        # HLS gives its streams the id 0, which would be the picture's key.
        track = stream.type == "audio" and (stream.id or -1 - stream.index)
        shift = self._shift_for(track, packet, dts, pts)
        if track not in self._tracks:
            self.start = min(self.start or 0, pts + shift)
        self._tracks[track] = shift, dts + shift, stream
        self._reach = max(self._reach, pts + shift + float((packet.duration or 0) * unit))
        packet.pts += round(shift / unit)
        return packet
