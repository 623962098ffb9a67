"""Who is refused, and what becomes of those who are accepted."""

import io
import select
import signal
import socket
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from engine import Event, Watch
from engine.server.handler import Handler
from tests.support import media, planted
from tests.support.serving import FORM, Client, form, npy, refusal, serving, serving_here

FEATURES = npy(planted.videos(1, seed=4)[0].features)
ACCEPTED = "eventcap_requests_accepted"
LIMITS = ("--max-megabytes", 1, "--max-seconds", 100, "--concurrency", 1, "--queue", 1)


@pytest.fixture(scope="module")
def strict(video_model):
    with serving(*video_model, *LIMITS, token="open-sesame") as client:
        yield client


def test_the_token_is_needed_for_all_but_the_page_and_health(strict):
    for headers in ({}, {"Authorization": "Bearer open"}, {"Authorization": "Bearer \xe9"}):
        stranger = Client(strict.port, headers)
        assert stranger.post("caption", FEATURES).status == 401
        statuses = [stranger.ask("GET", each).status for each in ("/metrics", "/", "/health")]
        assert statuses == [401, 200, 200]
    assert strict.post("caption", FEATURES).status == 200


def test_only_its_own_page_may_use_it(server):
    own, other = f"localhost:{server.port}", f"rebound.example:{server.port}"
    for status, headers in (
        (200, {"Host": own, "Origin": f"http://{own}"}),
        (403, {"Host": own, "Origin": "http://localhost:1"}),
        (403, {"Origin": "null"}),
        (403, {"Sec-Fetch-Site": "cross-site"}),
        (403, {"Host": other, "Origin": f"http://{other}"}),
        (403, {"Host": other}),
    ):
        answer = server.post("caption", FEATURES, headers=headers)
        assert answer.status == status and "access-control-allow-origin" not in answer.headers


def test_too_large_is_refused_before_it_is_sent_or_however_it_is(strict):
    body, wanted = form(bytes(9_000_000)), (413, "the upload is over the limit of 1 MB")
    assert strict.begin(body, 0).getresponse().status == 413
    for sent in (body, iter([body])):  # the second has no length
        answer = strict.ask("POST", "/v1/caption", sent, FORM | {"Connection": "close"})
        assert refusal(answer) == wanted
    np.savez_compressed(packed := io.BytesIO(), np.zeros((100_000, planted.WIDTH)))
    assert refusal(strict.post("caption", packed.getvalue())) == wanted
    np.savez_compressed(packed := io.BytesIO(), np.load(io.BytesIO(FEATURES)))
    assert strict.post("caption", packed.getvalue()).text == strict.post("caption", FEATURES).text


def test_too_long_is_refused_with_or_without_a_header_that_says_so(strict, film, tmp_path):
    bare = media.write_video(
        tmp_path / "a.webm", media.moving_frames(120), 1, "libvpx", options={"live": "1"}
    )
    wanted = (413, "the upload lasts longer than the limit of 100 s")
    rows = npy(np.ones((101, planted.WIDTH), np.float32))
    for data in (film.read_bytes(), bare.read_bytes(), rows):
        assert refusal(strict.post("caption", data)) == wanted
    assert refusal(strict.post("caption", rows, duration=9)) == wanted
    assert wanted[1] in strict.post("caption", bare.read_bytes(), stream=1).text.splitlines()[-1]


def test_a_client_that_leaves_cancels_its_work(captioner, film, monkeypatch):
    cancelled, reports, cancel, progress = threading.Event(), [], Watch.cancel, Handler._progress

    def held_up(*arguments):  # or the work could be over before the client has left
        reports.append(progress(*arguments))
        assert cancelled.wait(120)

    monkeypatch.setattr(Watch, "cancel", lambda watch: cancel(watch) or cancelled.set())
    monkeypatch.setattr(Handler, "_progress", held_up)
    with serving_here(captioner) as server:
        connection, headers = server.connect(), FORM | {"Accept": "text/event-stream"}
        connection.request("POST", "/v1/caption", form(film.read_bytes()), headers)
        answer = connection.getresponse()
        assert answer.readline() == b"event: progress\n"
        answer.close()
        connection.close()
        server.wait_for('eventcap_requests_total{route="/v1/caption",status="499"}', 1)
        assert server.metric(ACCEPTED) == 0 and len(reports) == 1


def test_a_full_queue_refuses(captioner, monkeypatch):
    go_on, caption = threading.Event(), captioner.caption
    monkeypatch.setattr(captioner, "caption", lambda *a, **k: go_on.wait() and caption(*a, **k))
    monkeypatch.setattr("engine.server.admission._BRISK_GRACE", 600)
    with serving_here(captioner, concurrency=1, queue=1) as server:
        waiting = [server.begin(form(FEATURES), None) for _ in range(2)]
        server.wait_for(ACCEPTED, 2)
        answer = server.begin(form(FEATURES), 0).getresponse()
        go_on.set()
        assert (answer.status, answer.headers["retry-after"]) == (503, "1")
        assert b"queue is full" in answer.read()
        assert [each.getresponse().status for each in waiting] == [200, 200]


def test_slow_uploads_lock_nobody_out_and_are_answered(server):
    body = form(FEATURES)
    slow = [server.begin(body, 200) for _ in range(64)]
    server.wait_for(ACCEPTED, 64)
    time.sleep(1.1)  # from when they are known to be slow
    for connection in slow:
        connection.send(body[200:201])
    answer = server.post("caption", FEATURES)
    assert answer.status == 200
    for connection in slow:
        connection.send(body[201:])
    assert {each.getresponse().read().decode() for each in slow} == {answer.text}


def test_slow_uploads_are_bounded_in_number_and_in_bytes_and_give_way(captioner, monkeypatch):
    monkeypatch.setattr("engine.server.admission._BRISK_GRACE", 0)
    body = form(bytes(900_000))

    def refused():
        ready, _, _ = select.select([each.sock for each in slow], [], [], 120)
        (connection,) = (each for each in slow if each.sock is ready[0])
        slow.remove(connection)
        return connection.getresponse().status

    with serving_here(captioner, concurrency=1, queue=0, max_megabytes=1, patience=600) as server:
        slow = [server.begin(body, 200) for _ in range(8)]
        server.wait_for(ACCEPTED, 8)
        assert server.post("caption", FEATURES).status == 200 and refused() == 503
        server.wait_for(ACCEPTED, 7)
        with suppress(ConnectionError):
            for connection in slow[:2]:
                connection.send(body[200:-1])
        assert refused() == 503


def dribble(connection):
    """Sends a byte now and then, and gives what the server says before it hangs up."""
    for _ in range(600):
        if select.select([connection], [], [], 0.1)[0]:
            with suppress(ConnectionError):
                return connection.recv(12)
            return b""
        with suppress(ConnectionError):  # it may have hung up just now
            connection.send(b"x")
    pytest.fail("the server waits for ever")


def test_headers_and_bodies_that_dribble_are_cut_off(captioner):
    with serving_here(captioner, patience=1) as server:
        assert dribble(server.begin(form(FEATURES), 200).sock) == b"HTTP/1.1 408"
        for used in (False, True):
            connection = server.connect()
            if used:
                connection.request("GET", "/health")
                connection.getresponse().read()
            connection.send(b"POST /v1/caption HTTP/1.1\r\nX-Half: ")
            assert dribble(connection.sock) == b""


def test_a_steady_upload_may_take_longer_than_any_timeout(captioner):
    body = form(FEATURES + bytes(6000))
    with serving_here(captioner, patience=5) as server:
        connection = server.begin(body, 0)
        for at in range(0, 6000, 100):  # 1,000 bytes a second
            connection.send(body[at : at + 100])
            time.sleep(0.1)
        connection.send(body[6000:])
        assert connection.getresponse().status == 200


def test_sigterm_finishes_what_was_accepted(strict):
    body, wanted = form(FEATURES), strict.post("caption", FEATURES).text
    strict.wait_for(ACCEPTED, 0)  # a request keeps its place for a moment after its answer
    waiting = [strict.begin(body, -1), strict.begin(body, -1)]
    strict.wait_for(ACCEPTED, 2)
    strict.process.send_signal(signal.SIGTERM)
    with pytest.raises(ConnectionError):
        for _ in range(3000):
            socket.create_connection(("127.0.0.1", strict.port)).close()
            time.sleep(0.02)
    for connection in waiting:
        connection.send(body[-1:])
        assert connection.getresponse().read().decode() == wanted
    assert strict.process.wait(120) == 0 and "Traceback" not in strict.whole_log()


def test_a_port_in_use_is_one_line(server, eventcap):
    assert "cannot listen on 127.0.0.1" in eventcap.refused("serve", "--port", server.port)


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
def test_a_client_that_stops_reading_loses_its_place(captioner, monkeypatch):
    event = Event(0, 1, "word " * 200_000, 1)
    monkeypatch.setattr(captioner, "stream", lambda *_, **__: [event] * 30)
    monkeypatch.setattr("engine.server.listener._UNREAD_PATIENCES", 0.1)
    with serving_here(captioner) as server:
        with closing(server.begin(form(FEATURES, stream=1), None)):
            server.wait_for('eventcap_requests_total{route="/v1/caption",status="499"}', 1)
        assert server.metric(ACCEPTED) == 0
