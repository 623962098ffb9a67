"""Uploads that stay in the library: the quota, deleting, restarts and kills."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from engine import Event, EventcapError
from engine.base.watch import check_cancelled
from engine.captioner import pipeline_of
from engine.server.library.stored import FOLDER, FORMAT, UploadFolder
from tests.support import subtitled
from tests.support.library import ids, write_film
from tests.support.serving import form, npy, refusal, serving, serving_here

ANY = {"sentence": "a dog", "min_confidence": 0}
SAMPLE = Path(__file__).parents[2] / "formats" / f"uploads-{FORMAT}"


@pytest.fixture
def cache(shelf, tmp_path):
    return shutil.copytree(shelf.cache, tmp_path / "cache")


@pytest.fixture
def captioner(shelf, cache):
    return shelf.open(cache)


@pytest.fixture
def keeping(captioner, cache):
    def start(megabytes=10, cache=cache, **limits):
        return serving_here(captioner, cache=str(cache), keep_megabytes=megabytes, **limits)

    return start


@pytest.fixture
def talk(tmp_path):
    """A video with a subtitle track."""
    return subtitled.write_with_track(tmp_path / "talk.mkv", [(2, 4, "wombats juggle")])


def files(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def traces(cache, *texts):
    """The files below the uploads' folder that have one of these in their name or content."""
    found = files(cache / FOLDER).items()
    return [
        path for path, data in found if any(t in path.name or t.encode() in data for t in texts)
    ]


@contextmanager
def held_up(captioner, monkeypatch):
    """The backbone's work waits, unless it is cancelled. Yields an event for when it has begun."""
    pipeline, begun, go_on = pipeline_of(captioner), threading.Event(), threading.Event()

    def extract(video, real=pipeline.kind.read.extract):
        begun.set()
        while not go_on.wait(0.01):
            check_cancelled()
        return real(video)

    monkeypatch.setattr(pipeline.kind.read, "extract", extract)
    try:
        yield begun
    finally:
        go_on.set()


def test_an_upload_is_captioned_found_outlives_the_server_and_is_deleted(keeping, cache, talk):
    with keeping() as server:
        video = server.keep(talk)
        id_, wanted = video["id"], server.post("caption", talk.read_bytes(), format="csv").text
        assert (video["status"], video["duration"], video["name"]) == ("ready", 16, talk.name)
        assert server.keep(talk, "again.mkv") == video
    with keeping(0) as server:  # one that may not change them still serves them
        assert server.ask("DELETE", f"/v1/videos/{id_}").status == 403
        assert server.ask("GET", f"/v1/videos/{id_}/file").data == talk.read_bytes()
    with keeping() as server:
        events = server.ask("GET", f"/v1/videos/{id_}/events?format=csv").text
        assert events.replace(id_, "a") == wanted
        assert id_ in server.post("search", None, sentence="wombats juggle").text
        assert len(json.loads(server.post("search", None, **ANY).text)["results"]) == 4
        assert len(traces(cache, "wombats", "xxh3")) > 6
        assert server.ask("DELETE", f"/v1/videos/{id_}").status == 204
        assert traces(cache, "wombats", "xxh3") == []
        assert server.ask("GET", f"/v1/videos/{id_}").status == 404
        assert id_ not in server.post("search", None, **ANY).text
        assert server.get("videos")["used_megabytes"] == 0


def test_nothing_of_the_operator_s_is_deleted_even_with_the_same_content(keeping, shelf, cache):
    with keeping() as server:
        own, before = ids(server)["plain.mp4"], files(cache) | files(shelf.videos)
        hits = server.post("search", None, **ANY).text
        copy = server.keep(shelf.videos / "plain.mp4", "../../plain.mp4")["id"]
        assert server.ask("DELETE", f"/v1/videos/{copy}").status == 204
        assert "operator's own" in refusal(server.ask("DELETE", f"/v1/videos/{own}"))[1]
        assert server.post("search", None, **ANY).text == hits
        after = files(cache) | files(shelf.videos)
    assert all(after[path] == data for path, data in before.items() if "index" not in str(path))


def test_what_is_no_video_is_refused_and_no_name_makes_a_page_of_one(keeping, cache, talk):
    with keeping(max_seconds=30) as server:
        assert server.post("videos", b"junk" * 9, "a.mp4").status == 422
        assert "these are features" in server.post("videos", npy([[1.0]])).text
        assert server.post("videos", None).status == 400 and traces(cache, "xxh3") == []
        for seed, name in enumerate(("a.html", "a.svg")):
            id_ = server.keep(write_film(talk.with_name("a.mp4"), seed), name)["id"]
            headers = server.ask("HEAD", f"/v1/videos/{id_}/file").headers
            assert headers["content-type"] == "application/octet-stream"
    with keeping(max_seconds=15) as server:
        assert server.post("videos", talk.read_bytes()).status == 413


def test_the_quota_holds_when_uploads_arrive_together(keeping, cache, tmp_path):
    films = [write_film(tmp_path / "a.mp4", seed).read_bytes() for seed in range(8)]
    bodies = [form(each + bytes(300_000)) for each in films]
    with keeping(1.2) as server:
        connections = [server.begin(each, -1, "videos") for each in bodies]
        server.wait_for("eventcap_requests_accepted", 8)
        for connection, body in zip(connections, bodies, strict=True):
            connection.send(body[-1:])
        with ThreadPoolExecutor(8) as pool:
            statuses = list(pool.map(lambda each: each.getresponse().status, connections))
        assert sorted(statuses) == [202] * 3 + [507] * 5
        kept = [server.wait_for_video(each["id"]) for each in server.get("videos")["videos"][:3]]
        server.post("search", None, **ANY)
        used = server.get("videos")["used_megabytes"]
        assert sum(map(len, files(cache / FOLDER).values())) / 1e6 <= used <= 1.2
        assert server.begin(form(bytes(400_000)), 0, "videos").getresponse().status == 507
        assert server.post("videos", films[statuses.index(202)] + bytes(300_000)).status == 202
        server.ask("DELETE", f"/v1/videos/{kept[0]['id']}")
        assert server.post("videos", films[statuses.index(507)] + bytes(300_000)).status == 202


def test_features_count_too_and_a_failed_upload_can_be_sent_again(keeping, talk):
    with keeping((talk.stat().st_size + 17_000) / 1e6) as server:
        video = server.keep(talk)
        assert video["status"] == "failed" and "no room" in video["error"]
        assert refusal(server.ask("GET", f"/v1/videos/{video['id']}/events"))[0] == 409
    with keeping() as server:
        again = server.keep(talk)
        assert (again["id"], again["status"], again["error"]) == (video["id"], "ready", None)


def test_a_search_a_delete_and_a_stop_do_not_wait_for_the_backbone(
    keeping, captioner, cache, talk, monkeypatch
):
    with held_up(captioner, monkeypatch) as begun, keeping(concurrency=1) as server:
        first = server.keep(talk, until=["captioning"])["id"]
        second = server.keep(write_film(talk.with_name("b.mp4"), 3), until=["queued"])["id"]
        assert begun.wait(120)
        begun.clear()
        waiting = server.begin(form(talk.read_bytes()), None)  # it takes the only request thread
        assert begun.wait(120)
        assert len(json.loads(server.post("search", None, **ANY).text)["results"]) == 3
        assert server.ask("DELETE", f"/v1/videos/{first}").status == 204
        server.wait_for_video(second, ["captioning"])
        waiting.close()
    (left,) = UploadFolder(cache).uploads().values()
    assert (left.id, left.status, left.attempts) == (second, "queued", 0)
    with keeping() as server:
        assert server.wait_for_video(second)["status"] == "ready"


def test_the_library_is_whole_wherever_the_server_dies(keeping, cache, talk, tmp_path, monkeypatch):
    """A kill leaves the folder as it was at that moment. So it is copied before each step that
    renames, syncs or removes a file, from the upload to its deletion, and each copy is served."""
    copies, lock = dict(), threading.RLock()

    def copying(real):
        def step(*given, **named):
            with lock:
                state = {
                    path.relative_to(cache): data for path, data in files(cache / FOLDER).items()
                }
                copies.setdefault(str(sorted(state.items())), state)
                return real(*given, **named)

        return step

    with keeping() as server, monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        id_ = server.keep(talk)["id"]
        wanted = server.get(f"videos/{id_}/events"), server.post("search", None, **ANY).text
        assert id_ in server.post("search", None, sentence="wombats juggle").text
        server.ask("DELETE", f"/v1/videos/{id_}")
    outcomes = []
    for state in copies.values():
        shutil.rmtree(cache / FOLDER)
        for path, data in state.items():
            (cache / path).parent.mkdir(parents=True, exist_ok=True)
            (cache / path).write_bytes(data)
        with keeping() as server:
            outcomes.append(is_kept := talk.name in ids(server))
            if is_kept:
                assert server.wait_for_video(id_)["status"] == "ready"
                found = server.get(f"videos/{id_}/events"), server.post("search", None, **ANY).text
                assert found == wanted
                server.ask("DELETE", f"/v1/videos/{id_}")
            assert (
                traces(cache, "wombats", "xxh3", "partial", ".npy") == [] and len(ids(server)) == 3
            )
    assert outcomes.count(True) > 8 and not (outcomes[0] or outcomes[-1])


def test_a_server_that_is_killed_loses_nothing_that_it_accepted(shelf, keeping, cache, talk):
    with serving(*shelf.flags, "--cache", cache, "--keep-megabytes", 10) as server:
        with pytest.raises(EventcapError, match="another server keeps uploads"), keeping():
            pass
        half = server.begin(
            form(write_film(talk.with_name("b.mp4"), 3).read_bytes()), 900, "videos"
        )
        id_ = json.loads(server.post("videos", talk.read_bytes(), talk.name).text)["id"]
        server.process.kill()
    half.close()
    with keeping() as server:
        assert server.wait_for_video(id_)["status"] == "ready" and len(ids(server)) == 4


def test_the_stored_sample_opens(keeping, cache):
    """Its features are of no backbone that is here, so it is captioned again."""
    shutil.copytree(SAMPLE / FOLDER, cache / FOLDER)
    (upload,) = (folder := UploadFolder(cache)).uploads().values()
    assert (upload.name, upload.status, upload.duration) == ("sample.mp4", "ready", 2)
    assert [each.sentence for each in folder.events(upload)] == ["a gray wall"]
    with keeping() as server:
        assert server.wait_for_video(upload.id)["status"] == "ready"
        assert upload.id in server.post("search", None, **ANY).text
    folder.write(replace(upload, status="captioning", attempts=3))
    with keeping() as server:
        assert "stopped 3 times" in server.wait_for_video(upload.id)["error"]
    record = folder.file(upload.content, ".json")
    record.write_text(record.read_text().replace(f'"format": {FORMAT}', '"format": 99'))
    with pytest.raises(EventcapError, match="upgrade"), keeping():
        pass


def test_another_model_s_events_are_not_served(keeping, cache, talk):
    with keeping() as server:
        path = f"videos/{server.keep(talk)['id']}/events"
        (upload,) = (folder := UploadFolder(cache)).uploads().values()
        wanted = server.get(path)
        folder.write_events(upload, [Event(0, 1, "as it was stored", 1)])
        assert "as it was stored" in str(server.get(path))
        folder.write(replace(upload, model="another"))
        assert server.get(path) == wanted


def test_a_paused_download_does_not_hold_up_a_stop(shelf, cache, talk):
    talk.write_bytes(talk.read_bytes() + bytes(30_000_000))
    with serving(*shelf.flags, "--cache", cache, "--keep-megabytes", 40) as server:
        id_, paused = server.keep(talk)["id"], server.connect()
        paused.request("GET", f"/v1/videos/{id_}/file")
        answer = paused.getresponse()
        assert answer.status == 200
        server.process.terminate()
        assert server.process.wait(90) == 0 and "Traceback" not in server.whole_log()
        answer.close()


def test_a_generated_client_uploads_searches_and_deletes(keeping, talk, tmp_path, monkeypatch):
    with keeping(token="open") as server, ExitStack() as stack:
        (document := tmp_path / "openapi.json").write_text(server.ask("GET", "/openapi.json").text)
        (config := tmp_path / "config.json").write_text('{"post_hooks": []}')
        command = [sys.executable, "-m", "openapi_python_client", "generate", "--meta", "none"]
        command += ["--path", document, "--config", config, "--output-path", tmp_path / "generated"]
        subprocess.run(command, check=True, capture_output=True)
        monkeypatch.syspath_prepend(tmp_path)
        from generated import AuthenticatedClient, models, types
        from generated.api.default import add_video, delete_video, get_events, get_video, search

        url, direct = f"http://127.0.0.1:{server.port}", {"trust_env": False}
        client = stack.enter_context(AuthenticatedClient(url, token="open", httpx_args=direct))
        file = types.File(stack.enter_context(talk.open("rb")), talk.name)
        id_ = add_video.sync(client=client, body=models.AddVideoUpload(file=file)).id
        server.headers = {"Authorization": "Bearer open"}
        server.wait_for_video(id_)
        assert get_video.sync(id_, client=client).duration == 16
        assert get_events.sync(id_, client=client).results[id_][0].timestamp[0] == 0
        found = search.sync(client=client, body=models.SearchSearch(sentence=["wombats juggle"]))
        assert (found.results[id_][0].name, found.results[id_][0].evidence) == (talk.name, "said")
        assert delete_video.sync_detailed(id_, client=client).status_code == 204
        assert "no video with this id" in get_video.sync(id_, client=client).error
