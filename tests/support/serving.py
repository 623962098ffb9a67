"""A real server in a process or a thread of its own, and requests to it."""

import http.client
import io
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import numpy as np

FORM = {"Content-Type": "multipart/form-data; boundary=edge-of-a-part"}


def npy(features):
    np.save(file := io.BytesIO(), features)
    return file.getvalue()


def form(data, name="a.npy", **fields):
    """A field whose value is a list is repeated."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in fields.items()}
    parts = [(f'"{key}"', str(each).encode()) for key, own in lists.items() for each in own]
    parts += [(f'"file"; filename="{name}"', data)] * (data is not None)
    head = "--edge-of-a-part\r\nContent-Disposition: form-data; name={}\r\n\r\n"
    body = b"".join(head.format(key).encode() + value + b"\r\n" for key, value in parts)
    return body + b"--edge-of-a-part--\r\n"


class Client:
    def __init__(self, port, headers=None):
        self.port, self.headers = port, headers or {}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def ask(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            answer = connection.getresponse()
            data = answer.read()
        text = data.decode(errors="replace")
        return SimpleNamespace(status=answer.status, headers=answer.headers, text=text, data=data)

    def get(self, path):
        answer = self.ask("GET", f"/v1/{path}")
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def keep(self, video, name=None, until=("ready", "failed")):
        """Adds it to the library, and waits until it is captioned."""
        answer = self.post("videos", video.read_bytes(), name or video.name)
        assert answer.status == 202, answer.text
        return self.wait_for_video(json.loads(answer.text)["id"], until)

    def wait_for_video(self, id_, until=("ready", "failed")):
        deadline = time.monotonic() + 120
        while (video := self.get(f"videos/{id_}"))["status"] not in until:
            assert time.monotonic() < deadline, video
            time.sleep(0.02)
        return video

    def post(self, route, data, name="a.npy", headers=None, **fields):
        return self.ask("POST", f"/v1/{route}", form(data, name, **fields), FORM | (headers or {}))

    def begin(self, body, sent, route="caption"):
        """A request of which only the first `sent` bytes have gone."""
        connection = self.connect()
        headers = FORM | self.headers | {"Content-Length": str(len(body))}
        connection.request("POST", f"/v1/{route}", body[:sent], headers)
        return connection

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)", self.ask("GET", "/metrics").text, re.M)
        return float(found[1]) if found else 0

    def wait_for(self, name, value):
        deadline = time.monotonic() + 120
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} is {self.metric(name)}"
            time.sleep(0.01)


def refusal(answer):
    return answer.status, json.loads(answer.text)["error"]


@contextmanager
def serving(*flags, token=None):
    command = [sys.executable, "-m", "engine.serve", "--port", "0", "--threads", "1", *flags]
    command += ["--token", token] * bool(token)
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            log, ready = [], r"eventcap: listening on http://127\.0\.0\.1:(\d+)\n"
            while not (found := re.fullmatch(ready, line := process.stderr.readline())):
                assert line, log
                log.append(line)
            # A full pipe would hold the server up.
            reader = threading.Thread(target=log.extend, args=(process.stderr,), daemon=True)
            reader.start()
            client = Client(int(found[1]), {"Authorization": f"Bearer {token}"} if token else {})
            client.process, client.whole_log = process, lambda: reader.join() or "".join(log)
            yield client
        finally:
            process.kill()


@contextmanager
def serving_here(captioner, port=0, **limits):
    """On a thread, so that a test can hold up its engine or make it fail."""
    from engine.server.app import create_app
    from engine.server.listener import http_server, listen
    from engine.server.settings import Settings

    settings = Settings(**limits)
    with listen("127.0.0.1", port) as listener, ExitStack() as stack:
        server = http_server(create_app(captioner, settings, stack), settings.patience)
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
