"""A server answers as the commands do."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.base.errors import EventcapError, GoldenMismatch, OutOfMemory
from engine.captioner import pipeline_of
from engine.output.formats import FORMATS
from tests.support import planted
from tests.support.serving import FORM, form, npy, refusal, serving_here

VIDEOS = [npy(each.features) for each in planted.videos(12, seed=4)]


@pytest.mark.parametrize("name", [n for n, f in FORMATS.items() if not (f.explained or f.timeline)])
def test_each_format_is_the_command_s(server, eventcap, video_model, features_file, name):
    printed = eventcap("run", features_file, *video_model, "--format", name, "--duration", 90).out
    answer = server.post(
        "caption", features_file.read_bytes(), "clip.npy", format=name, duration=90
    )
    assert (answer.status, answer.text) == (200, printed)


def test_each_route_takes_a_video(server, eventcap, video_model, film):
    both = ["a dog", "the cat"]
    for route, fields, command in (
        ("caption", {"beam": 2}, ("run", film, "--beam", 2)),
        ("describe", {"segments": "0-9,0:30-0:41"}, ("run", film, "--segments", "0-9,30-41")),
        ("describe", {"segments": "[[0, 9]]"}, ("run", film, "--segments", "0-9")),
        ("locate", {"sentence": "a dog", "top_k": 2}, ("locate", film, "a dog", "--top-k", 2)),
        ("locate", {"sentence": both}, ("locate", film, *(f"--sentence={each}" for each in both))),
    ):
        printed = eventcap(*command, *video_model, "--format", "json").out
        printed = re.sub(r',\s*"path": ".*"', "", printed)  # which an upload has not
        assert server.post(route, film.read_bytes(), "a.webm", **fields).text == printed
    page = server.post("caption?format=html", film.read_bytes(), "<b>.webm")
    assert "data:image/jpeg" in page.text and "<b>" not in page.text


def test_a_stream_gives_events_before_the_video_is_read_to_its_end(server, film):
    data = film.read_bytes() + b"\0"  # or its features would be at hand
    sent = server.post("caption", data, headers={"Accept": "text/event-stream"}).text
    messages = [each.split("\ndata: ") for each in sent.strip().split("\n\n")]
    kinds = [kind.removeprefix("event: ") for kind, _ in messages]
    assert kinds[-1] == "done" and "progress" in kinds[kinds.index("event") :]
    lines = server.post("caption", data, stream="true").text.splitlines()
    assert lines == [text for kind, text in messages if kind == "event: event"]
    assert sorted(lines) == sorted(server.post("caption", data, format="jsonl").text.splitlines())


def test_requests_share_batches_and_a_bad_one_fails_alone(server):
    uploads = [*VIDEOS[:6], VIDEOS[0][:-9], b"junk" * 9, *VIDEOS[6:]] * 3
    alone = [server.post("caption", each) for each in uploads[:14]] * 3

    def shared():
        names = ("eventcap_search_items_total", "eventcap_search_batches_total")
        return server.metric(names[0]) - server.metric(names[1])

    before, bodies = shared(), [form(each) for each in uploads]
    connections = [server.begin(each, -1) for each in bodies]
    for connection, body in zip(connections, bodies, strict=True):
        connection.send(body[-1:])
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda each: each.getresponse().read().decode(), connections))
    assert together == [each.text for each in alone] and shared() > before
    assert [each.status for each in alone[:14]] == [200] * 6 + [422] * 2 + [200] * 6


@pytest.mark.parametrize(
    ("route", "fields", "status", "cause"),
    [
        ("caption", {"beam": "wide"}, 400, "beam: input should be a valid integer"),
        ("caption", {"beam": 99}, 400, "beam must be"),
        ("caption", {"format": "doc"}, 400, "format must be one of"),
        ("caption", {"format": "html", "stream": 1}, 400, "a stream's format"),
        ("caption", {"topk": 1}, 400, "topk: no such field"),
        ("describe", {}, 400, "segments: field required"),
        ("describe", {"segments": "[[1]]"}, 400, "segments must be"),
        ("describe", {"segments": f"[[0, {10**400}]]"}, 400, "segments must be"),
        ("describe", {"segments": f"0-{10**400}"}, 400, "is not a time"),
        ("describe", {"segments": ["0-1", "1-2"]}, 400, "segments: it is given twice"),
        ("caption?beam=2", {"beam": 3}, 400, "beam: it is given twice"),
        ("caption", {"duration": 10**400}, 400, "duration: input should be a finite"),
        ("locate", {"sentence": "zzz"}, 400, "knows no word"),
        ("locate", {"sentence": "a dog", "min_confidence": 2}, 400, "min_confidence must be"),
        ("describe", {"segments": "900-901"}, 422, "starts after the end"),
        ("locate", {"sentence": "a dog", "top_k": 0}, 400, "top_k must be"),
        ("nothing", {}, 404, "/v1/caption"),
    ],
)
def test_a_wrong_field_is_named(server, route, fields, status, cause):
    found = refusal(server.post(route, VIDEOS[0], **fields))
    assert found[0] == status and cause in found[1]


def test_a_bad_upload_is_refused_even_in_a_stream(server):
    assert refusal(server.post("caption", b"junk" * 9, "x.mp4", stream=1))[0] == 422
    assert refusal(server.post("caption", b"", "x.mp4")) == (422, "x.mp4: the file is empty")
    assert refusal(server.ask("POST", "/v1/caption", VIDEOS[0]))[0] == 415
    assert refusal(server.ask("POST", "/v1/caption", form(VIDEOS[0])[:-99], FORM))[0] == 400


@pytest.mark.parametrize("first", [{}, {"Accept": "text/event-stream"}])
def test_damage_is_told_each_time_under_the_sender_s_own_name(server, film, first):
    data = film.read_bytes()[: film.stat().st_size // 2 + len(first)]
    answer = server.post("caption", data, "first.webm", first)
    assert "first.webm: damaged at" in answer.text + str(answer.headers)
    for route, fields in (
        ("caption", {}),
        ("caption", {"format": "html"}),
        ("caption", {"stream": 1}),
        ("locate", {"sentence": "a dog"}),
        ("describe", {"segments": "0-9"}),
    ):
        (warning,) = server.post(route, data, "b.webm", **fields).headers.get_all(
            "eventcap-warning"
        )
        assert warning.startswith('"b.webm: damaged at')


@pytest.mark.parametrize(
    ("kind", "status"), [(EventcapError, 500), (GoldenMismatch, 500), (OutOfMemory, 503)]
)
def test_a_failure_of_the_engine_is_not_the_client_s(captioner, monkeypatch, kind, status):
    def fail(*_, **__):
        raise kind("the graph failed")

    for name in ("caption", "describe"):
        monkeypatch.setattr(captioner, name, fail)
    monkeypatch.setattr(pipeline_of(captioner), "query", fail)
    routes = {"caption": {}, "describe": {"segments": "0-9"}, "locate": {"sentence": "a dog"}}
    with serving_here(captioner) as server:
        for route, fields in routes.items():
            assert refusal(server.post(route, VIDEOS[0], **fields)) == (status, "the graph failed")


def test_no_number_is_too_large_for_it(server):
    for route, fields in (
        ("caption", {"top_k": 10**400}),
        ("caption", {"event_length": 1e308}),
        ("caption", {"event_length": 1e-320}),
        ("caption", {"duration": 1e-320}),
        ("locate", {"sentence": "a dog", "top_k": 10**400}),
        ("describe", {"segments": "[[0, 1e308]]"}),
    ):
        assert server.post(route, VIDEOS[0], **fields).status == 200, fields


def test_an_offer_of_http2_is_declined_and_the_upload_is_read(server, film):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    body, connection = form(film.read_bytes()), server.connect()
    wanted = server.post("caption", film.read_bytes()).text
    for sent in (body, iter([body])):  # on one connection; the second is chunked
        connection.request("POST", "/v1/caption", sent, FORM | offer)
        answer = connection.getresponse()
        assert (answer.status, answer.version, answer.read().decode()) == (200, 11, wanted)
    connection.close()


def test_it_opens_nothing_that_a_client_names(server, film):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        url = f"http://127.0.0.1:{trap.getsockname()[1]}/a.ts"
        for place in (url, film):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{place}\n#EXT-X-ENDLIST\n"
            for text in (playlist, f"ffconcat version 1.0\nfile '{place}'\n"):
                assert server.post("caption", text.encode(), "a.m3u8").status == 422
            assert server.post("caption", b"junk", str(place)).status == 422
            assert "no path or URL" in refusal(server.post("caption", None, file=place))[1]
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_it_describes_itself(server):
    paths = json.loads(server.ask("GET", "/openapi.json").text)["paths"]
    body = paths["/v1/locate"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert body["schema"]["required"] == ["sentence"] and "file" in body["schema"]["properties"]
    assert json.loads(server.ask("GET", "/health").text)["status"] == "ok"
    name = 'eventcap_requests_total{route="/v1/caption",status="200"}'
    before = server.metric(name)
    server.post("caption", VIDEOS[0])
    server.wait_for(name, before + 1)
