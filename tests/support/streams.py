"""Live streams on the loopback address: HTTP, HLS and RTSP, with or without TLS."""

import base64
import json
import os
import re
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from types import SimpleNamespace

import av
import numpy as np

from engine import Frames
from engine.captioner import pipeline_of
from engine.media.live import sources
from engine.media.live.receiver import Receiver
from tests.support import media

RATE = 5


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Clients hang up, and refuse certificates."""


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def listening(handler, scheme, certificate=None):
    """Yields its URL, with no path. A certificate adds an s to the scheme."""
    with _Server(("127.0.0.1", 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{scheme}{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def self_signed(path, address="IP:127.0.0.1"):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()  # noqa: SIM905
    names = ["-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={address}"]
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([*command, *names, *files], check=True, capture_output=True)
    return path


@contextmanager
def streaming(*connections, stall=False):
    """Yields its URL. Each connection gets the next bytes and is dropped; later ones get a 404.

    With `stall`, the last is left open. In place of bytes, an iterator gives them in pieces.
    """
    waiting, over = list(connections), threading.Event()

    class Handler(_Quiet):
        def do_GET(self):
            if not waiting:
                return self.send_error(404)
            data = waiting.pop(0)
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                self.wfile.writelines([data] if isinstance(data, bytes) else data)
            if stall and not waiting:
                over.wait()

    with listening(Handler, "http") as url:
        try:
            yield f"{url}/live"
        finally:
            over.set()


@contextmanager
def stdin_of(data):
    (out, into), usual = os.pipe(), os.dup(0)
    threading.Thread(target=lambda: (os.write(into, data), os.close(into)), daemon=True).start()
    os.dup2(out, 0)
    try:
        yield
    finally:
        os.dup2(usual, 0)
        os.close(usual)
        os.close(out)


def _basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@contextmanager
def website(files, certificate=None, login=None, ranges=True):
    """`files` maps a name to bytes, to a function that gives them, or to a redirect's target."""
    asked = []

    class Handler(_Quiet):
        def do_GET(self):
            asked.append(self.path[1:])
            body, status, headers = files.get(self.path[1:]), 200, {}
            body = body() if callable(body) else body
            if login and self.headers["Authorization"] != _basic(login):
                body, status, headers = b"", 401, {"WWW-Authenticate": 'Basic realm="door"'}
            elif body is None:
                return self.send_error(404, f"No {self.path}")
            elif isinstance(body, str):
                body, status, headers = b"", 302, {"Location": body}
            elif ranges and (
                span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            ):
                body, status = body[int(span[1]) : int(span[2]) + 1], 206
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with listening(Handler, "http", certificate) as url:
        yield SimpleNamespace(url=url, asked=asked)


@contextmanager
def receiver(statuses=(), certificate=None, location=None, gate=None):
    """Of webhooks. It answers with the statuses, None being a hang-up, and then with 204."""
    got, statuses = SimpleNamespace(posts=[], arrived=threading.Event()), iter(statuses)

    class Handler(_Quiet):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            got.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            got.arrived.set()
            if gate:
                gate.wait()
            if status := next(statuses, 204):
                self.send_response(status)
                self.send_header("Location", location)
                self.end_headers()

        do_GET = do_POST

    with listening(Handler, "http", certificate) as got.url:
        yield got


def rtsp_camera(data, certificate=None, login=None, redirect=None):
    """Sends MPEG-TS over the RTSP connection itself."""
    sdp = "v=0\r\ns=door\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\na=control:track\r\n"

    class Handler(StreamRequestHandler):
        def handle(self):
            while request := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")):
                text, status, body = request.decode(), "200 OK", ""
                headers = f"CSeq: {re.search(r'CSeq: ([0-9]+)', text)[1]}\r\nSession: 1\r\n"
                if login and _basic(login) not in text:
                    status = "401 Unauthorized"
                    headers += 'WWW-Authenticate: Basic realm="door"\r\n'
                elif text.startswith("DESCRIBE") and redirect:
                    status, headers = "302 Found", f"{headers}Location: {redirect}\r\n"
                elif text.startswith("DESCRIBE"):
                    body = sdp
                elif text.startswith("SETUP"):
                    headers += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                headers += f"Content-Length: {len(body)}\r\n"
                self.wfile.write(f"RTSP/1.0 {status}\r\n{headers}\r\n{body}".encode())
                if text.startswith("PLAY"):
                    for number, at in enumerate(range(0, len(data), 188)):
                        header = struct.pack(">cBHBBHII", b"$", 0, 200, 0x80, 33, number, 0, 1)
                        self.wfile.write(header + data[at : at + 188])
                    self.connection.shutdown(1)

    return listening(Handler, "rtsp", certificate)


def playlist(segments, seconds=2, tags="", ended=True):
    entries = "".join(f"#EXTINF:{seconds},\n{each}\n" for each in segments)
    end = "#EXT-X-ENDLIST\n" * ended
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:{seconds}\n{tags}{entries}{end}".encode()


def hls_files(folder, seconds=8, size=(32, 48), segment=2, **options):
    """By FFmpeg's own muxer: index.m3u8, and index0.ts and so on."""
    folder.mkdir(exist_ok=True)
    options = {"hls_time": str(segment), "hls_list_size": "0"} | options
    with av.open(str(folder / "index.m3u8"), "w", options=options) as container:
        stream = container.add_stream("libx264", RATE, {"g": str(RATE), "preset": "ultrafast"})
        stream.height, stream.width = size
        for picture in media.gray_frames([128] * (seconds * RATE), size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def with_sound(path, seconds, pictured, **options):
    """A file with sound throughout, and a picture in the seconds that `pictured` holds."""
    with av.open(str(path), "w", options={"max_interleave_delta": "1"} | options) as container:
        video = container.add_stream("libx264", RATE, {"g": str(RATE), "tune": "zerolatency"})
        video.height, video.width = 32, 48
        audio = container.add_stream("mp2" if path.suffix == ".ts" else "aac", 16000, layout="mono")
        for tick, picture in enumerate(media.gray_frames([128] * (seconds * RATE))):
            if tick // RATE in pictured:
                frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
                frame.pts = tick
                container.mux(video.encode(frame))
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 3200), np.int16), "s16", "mono")
            sound.sample_rate, sound.pts = 16000, 3200 * tick
            container.mux(audio.encode(sound))
    return path.read_bytes()


def received(source, reconnect=0, **options):
    """The time of each frame of a source or a URL, and None at each break."""
    source = sources.stream(source, **options) if isinstance(source, str) else source
    return [each and round(each[1], 2) for each in Receiver(source, reconnect, threading.Event())]


def ticks(start, end):
    return [each / RATE for each in range(start * RATE, end * RATE)]


def visitor_of(captioner):
    """Two pictures, and a min_confidence that tells them apart though the backbone is random."""
    pictures, pipeline = media.scene_frames([1] * 8), pipeline_of(captioner)
    rows = np.concatenate([pipeline.read(Frames([each], fps=1)).features for each in pictures])
    chances = pipeline.query(pictures[0]).match(rows).clip(1e-4, 1 - 1e-4)
    odds = np.log(chances / (1 - chances))
    assert np.ptp(odds) > 3
    return (
        pictures[odds.argmin()],
        pictures[0],
        1 / (1 + np.exp(-(odds.min() + odds[0]) / 2)).item(),
    )
