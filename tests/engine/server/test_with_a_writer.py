"""A writer is the operator's setting: it words every answer, and no client learns where it is."""

import json
import shutil

import pytest

from engine import Captioner
from tests.support import planted, writers
from tests.support.library import ids, write_film
from tests.support.serving import npy, refusal, serving_here


@pytest.fixture
def written(reading_model, shelf, tmp_path):
    cache = shutil.copytree(shelf.cache, tmp_path / "cache")
    with writers.mock_writer() as mock:
        mock.answer = "A grey wall."
        folders = {"backbone": reading_model.backbone, "cache": cache}
        captioner = Captioner(reading_model.folder, **folders, threads=1, writer=mock.url)
        with serving_here(captioner, cache=str(cache), keep_megabytes=5) as server:
            yield server, mock, cache


def authors(answer):
    lines = map(json.loads, answer.text.splitlines())
    return {(each["writer"], "writer_error" in each) for each in lines}


def test_it_words_uploads_kept_uploads_and_the_library(written, tmp_path):
    (server, mock, cache), film = written, write_film(tmp_path / "a.mp4", 5)

    def events(id_):
        return server.ask("GET", f"/v1/videos/{id_}/events?format=jsonl")

    for fields in ({"stream": 1}, {"format": "jsonl"}):  # the second is from memory
        answer = server.post("caption", film.read_bytes(), **fields)
        assert authors(answer) == {(writers.MODEL, False)} and "grey wall" in answer.text
    kept = server.keep(write_film(film, 6))["id"]
    asked = len(mock.requests)
    assert authors(events(kept)) == {(writers.MODEL, False)} and len(mock.requests) == asked
    assert "grey wall" in server.post("describe", None, video=kept, segments="0-3").text
    assert not (cache / "answers").exists()
    assert authors(events(ids(server)["plain.mp4"])) == {(writers.MODEL, False)}
    features = server.post("caption", npy(planted.videos(1, seed=4)[0].features), format="jsonl")
    for without_pictures in (events(ids(server)["gone.mp4"]), features):
        assert authors(without_pictures) == {("eventcap", True)}
    assert "no such field" in server.post("caption", film.read_bytes(), writer=mock.url).text


def test_its_failures_are_told_without_its_address(written, tmp_path):
    (server, mock, _), film = written, write_film(tmp_path / "a.mp4", 5)
    mock.answer = writers.completion("")
    answer = server.post("caption", film.read_bytes(), format="jsonl")
    assert authors(answer) == {("eventcap", True)}
    assert "the writer failed" in answer.headers["eventcap-warning"]
    events = (
        f"/v1/videos/{server.keep(write_film(tmp_path / 'b.mp4', 6))['id']}/events?format=jsonl"
    )
    mock.answer = "A grey wall."  # what it failed on is asked for again
    assert authors(server.ask("GET", events)) == {(writers.MODEL, False)}
    mock.answer = writers.error(401)
    status, cause = refusal(server.post("caption", film.read_bytes()))
    kept = server.keep(film)
    assert (status, kept["status"], kept["error"]) == (502, "failed", cause)
    assert "writer" in cause and "127.0.0.1" not in cause + str(answer.headers)


def test_a_kept_upload_is_worded_by_the_servers_present_settings(reading_model, tmp_path):
    folders = {"backbone": reading_model.backbone, "cache": tmp_path / "cache"}

    def sentences(**settings):
        captioner = Captioner(reading_model.folder, **folders, threads=1, **settings)
        with serving_here(captioner, cache=str(folders["cache"]), keep_megabytes=5) as server:
            events = f"/v1/videos/{server.keep(film)['id']}/events?format=jsonl"
            lines = server.ask("GET", events).text.splitlines()
        return {json.loads(each)["sentence"] for each in lines}

    film = write_film(tmp_path / "a.mp4", 5)
    with writers.mock_writer() as mock, writers.mock_writer() as namesake:
        mock.answer, namesake.answer = "First.", "Another host."
        assert sentences(writer=mock.url) == {"First."}
        mock.answer = "Again."
        assert sentences(writer=mock.url) == {"First."}
        assert sentences(writer=mock.url, prompt="in German") == {"Again."}
        assert sentences(writer=mock.url, writer_model="mock") == {"Again."}
        assert sentences(writer=namesake.url) == {"Another host."}
    assert (ours := sentences()) and "First." not in ours
