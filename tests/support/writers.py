"""An OpenAI-compatible endpoint on the loopback address, which answers as it is told to."""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
from PIL import Image

MODEL = "mock-vl"
DROP, HANG = object(), object()


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return self.body["messages"][0]["content"][-1]["text"]

    @property
    def pictures(self):
        urls = [each["image_url"]["url"] for each in self.body["messages"][0]["content"][:-1]]
        assert all(each.startswith("data:image/jpeg;base64,") for each in urls)
        files = (io.BytesIO(base64.b64decode(each.partition(",")[2])) for each in urls)
        return [np.asarray(Image.open(each)) for each in files]

    @property
    def colours(self):
        return [("red", "green", "blue")[each.mean((0, 1)).argmax()] for each in self.pictures]


def completion(content, finish="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def error(status, message="no", headers=None, **more):
    return status, {"error": {"message": message, **more}}, headers or {}


def by_colour(request):
    return f"It is {' then '.join(request.colours)}."


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):  # the client may have had enough
            self.send_response(status)
            for name, value in ({"Content-Length": len(data)} | (headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def do_GET(self):
        mock = self.server
        mock.listings.append(Request(self.path, dict(self.headers), {}))
        if self.path.partition("?")[0] != f"{mock.base}/models" or mock.models is None:
            return self._send(404, b"404 page not found")
        self._send(200, {"object": "list", "data": [{"id": each} for each in mock.models]})

    def do_POST(self):
        mock, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.partition("?")[0] != f"{mock.base}/chat/completions":
            return self._send(404, b"404 page not found")
        with mock.changed:
            mock.requests.append(
                request := Request(self.path, dict(self.headers), json.loads(body))
            )
            answer = mock.first.pop(0) if mock.first else mock.answer
            mock.changed.notify_all()
        answer = answer(request) if callable(answer) else answer
        if answer is HANG:
            mock.closing.wait()
        elif answer is not DROP:
            self._send(*(completion(answer) if isinstance(answer, str) else answer))


class MockWriter(ThreadingHTTPServer):
    """The `first` answers are given once each, and then `answer` every time.

    One is a sentence, (status, body[, headers]), DROP, HANG, or a function of the request.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.base, self.models = f"http://127.0.0.1:{self.server_port}", "/v1", [MODEL]
        self.first, self.answer, self.requests, self.listings = [], by_colour, [], []
        self.changed, self.closing = threading.Condition(), threading.Event()

    def wait_for(self, count):
        with self.changed:
            return self.changed.wait_for(lambda: len(self.requests) >= count, 60)

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def mock_writer():
    mock = MockWriter()
    threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield mock
    finally:
        mock.stop()


def coloured_frames(*lengths):
    """Shots that are red, green and blue in turn, each with a texture of its own."""
    frames = []
    for at, length in enumerate(lengths):
        texture = np.random.default_rng(at).integers(0, 2, (4, 6, 1)).repeat(8, 0).repeat(8, 1)
        frames += [(texture * 110 + np.eye(3)[at % 3] * 140).astype(np.uint8)] * length
    return frames
