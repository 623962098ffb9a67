"""A cache's videos over HTTP: by id, in every format, and never by a path."""

import io
import json
import shutil
import zipfile

import av
import jsonschema
import pytest
from PIL import Image

from engine import Captioner, EventcapError
from engine.captioner import pipeline_of
from engine.output.formats import FORMATS
from tests.support import media
from tests.support.library import GRAYS, SPOKEN, ids, write_film
from tests.support.serving import FORM, Client, form, refusal, serving, serving_here

ANY = {"sentence": "a dog", "min_confidence": 0}


@pytest.fixture(scope="module")
def served(shelf):
    with serving_here(shelf.captioner, cache=str(shelf.cache)) as client:
        yield client


def gray(picture):
    return picture.convert("L").getpixel((4, 4))


def test_a_search_gives_the_python_call_s_hits_from_any_kind_of_body(served, shelf):
    wanted = shelf.captioner.search("a dog", min_confidence=0)
    lines = served.post("search", None, format="jsonl", **ANY).text
    hits = list(map(json.loads, lines.splitlines()))
    assert len(hits) == 3 and {each["video"] for each in hits} == set(ids(served).values())
    assert [(each["name"], each["confidence"], "offline" in each) for each in hits] == [
        (each.path.name, round(each.confidence, 4), each.offline) for each in wanted
    ]
    query = "sentence=a+dog&min_confidence=0&format=jsonl"
    for path, body, kind in (
        ("", json.dumps(ANY | {"format": "jsonl"}), "application/json"),
        ("", query, "application/x-www-form-urlencoded"),
        (f"?{query}", None, ""),
    ):
        assert served.ask("POST", f"/v1/search{path}", body, {"Content-Type": kind}).text == lines


def test_a_picture_finds_its_scene(served):
    Image.fromarray(media.gray_frames(GRAYS)[1]).save(picture := io.BytesIO(), "PNG")
    body = form(picture.getvalue(), "a.png", video=ids(served)["plain.mp4"], top_k=1)
    answer = served.ask("POST", "/v1/search", body.replace(b'"file"', b'"picture"'), FORM)
    ((hit,),) = json.loads(answer.text)["results"].values()
    assert hit["timestamp"][0] <= 15 <= hit["timestamp"][1] and hit["sentence"] == "the picture"


def test_subtitles_are_found_and_events_given_with_the_video_offline(served, shelf):
    gone = ids(served)["gone.mp4"]
    found = json.loads(served.post("search", None, sentence=SPOKEN).text)["results"][gone][0]
    assert (found["evidence"], found["offline"], found["timestamp"]) == ("said", True, [2, 4])
    assert served.get(f"videos/{gone}/events")["results"][gone]
    for part in ("file", "thumbnail", "preview", "clip"):
        answer = served.ask("GET", f"/v1/videos/{gone}/{part}")
        assert refusal(answer) == (409, "gone.mp4: the video is offline")


@pytest.mark.parametrize("name", FORMATS)
def test_no_format_shows_a_path(served, shelf, name):
    plain = ids(served)["plain.mp4"]
    answers = [
        served.post("search", None, format=name, **ANY),
        served.post("search", None, format=name, video=plain, **ANY),
        served.post("search", None, format=name, sentence="a dog", min_confidence=1),
        served.post("locate", None, format=name, video=plain, **ANY),
        served.ask("GET", f"/v1/videos/{plain}/events?format={name}"),
    ]
    for answer in answers:
        assert answer.status == 200, answer.text
        assert shelf.root.name not in answer.text + str(answer.headers)
    if FORMATS[name].for_player:
        assert len(zipfile.ZipFile(io.BytesIO(answers[0].data)).namelist()) == 3
    else:
        assert "plain.mp4" in answers[0].text and "gone.mp4" in answers[0].text


def test_no_error_or_warning_shows_a_path(shelf, tmp_path, monkeypatch):
    cache = shutil.copytree(shelf.cache, tmp_path / "secret")
    captioner = shelf.open(cache)
    with serving_here(captioner, cache=str(cache)) as server:
        plain = ids(server)["plain.mp4"]
        next(cache.glob(f"*/xxh3-{plain}*.features")).write_bytes(b"damaged")
        answers = [server.post("search", None, **ANY), server.post("caption", None, video=plain)]

        def fail(*_):
            raise EventcapError(f"{cache}/a file: cannot write")

        monkeypatch.setattr(pipeline_of(captioner).kind, "find", fail)
        answers.append(server.post("search", None, **ANY))
    assert [each.status for each in answers] == [200, 422, 500]
    assert "secret" not in "".join(each.text + str(each.headers) for each in answers)


def test_a_video_is_asked_about_by_its_id_as_if_it_were_sent(served, shelf):
    plain, data = ids(served)["plain.mp4"], (shelf.videos / "plain.mp4").read_bytes()
    for route, fields in (
        ("caption", {"shots": 1}),
        ("caption", {"stream": 1}),
        ("describe", {"segments": "0-9"}),
        ("locate", ANY),
    ):
        by_id = served.post(route, None, video=plain, format="srt", **fields)
        assert by_id.text == served.post(route, data, format="srt", **fields).text != ""
    assert served.post("caption", data, video=plain).status == 400


def test_its_pictures_and_its_bytes(served, shelf):
    def get(part, **headers):
        return served.ask("GET", f"/v1/videos/{ids(served)['old.avi']}/{part}", headers=headers)

    data = (shelf.videos / "old.avi").read_bytes()
    assert get("file").data == data and "old.avi" in get("file").headers["content-disposition"]
    assert (part := get("file", Range="bytes=5-8")).status == 206 and part.data == data[5:9]
    assert refusal(get("file", Range="bytes=x"))[0] == 400
    for time, level in ((0, GRAYS[0]), (15, GRAYS[1]), (30, GRAYS[2])):
        thumbnail = Image.open(io.BytesIO(get(f"thumbnail?time={time}").data))
        assert gray(thumbnail) == pytest.approx(level, abs=6)
    quick = Image.open(io.BytesIO(get("thumbnail?time=15&within=4").data))
    assert gray(quick) == pytest.approx(GRAYS[1], abs=6)
    for part in ("clip?start=10&end=20", "preview?start=10&end=20"):
        with av.open(io.BytesIO(whole := get(part).data)) as clip:
            levels = [gray(each.to_image()) for each in clip.decode(video=0)]
        assert levels == pytest.approx([GRAYS[1]] * 10, abs=6)
        assert get(part, Range="bytes=-9").data == whole[-9:]
    for part in ("clip?start=31", "clip?start=5&end=5", "thumbnail?time=99", "file?x=1"):
        assert get(part).status == 400


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("POST", "search", 400, "give a sentence, or a picture"),
        ("POST", "search?sentence=a+dog&top_k=0", 400, "top_k"),
        ("POST", "search?picture=a.jpg", 400, "opens no path or URL"),
        ("POST", "videos", 403, "keeps no uploads"),
        ("GET", "videos?limit=0", 400, "limit"),
        ("GET", "videos/plain.mp4/file", 404, "no video with this id"),
        ("GET", "videos/../events", 404, "no video with this id"),
    ],
)
def test_a_wrong_request_is_named(served, method, path, status, cause):
    found = refusal(served.ask(method, f"/v1/{path}"))
    assert found[0] == status and cause in found[1]


def test_the_list_has_pages_and_follows_a_command(shelf, tmp_path):
    cache = shutil.copytree(shelf.cache, tmp_path / "cache")
    with serving_here(shelf.open(cache), cache=str(cache)) as server:
        assert list(ids(server)) == ["gone.mp4", "old.avi", "plain.mp4"]
        shelf.open(cache).caption(new := write_film(tmp_path / "New.mp4", seed=1))
        page = server.get("videos?offset=1&limit=1")
        assert (page["total"], [each["name"] for each in page["videos"]]) == (4, ["New.mp4"])
        (video,) = server.get("videos?name=new")["videos"]
        assert video["id"] in server.post("search", None, **ANY).text
        write_film(new, seed=2)  # what takes its place is not the library's to show
        assert server.ask("GET", f"/v1/videos/{video['id']}/file").status == 409


def test_every_answer_fits_the_openapi_document(served, shelf):
    document, plain = json.loads(served.ask("GET", "/openapi.json").text), ids(served)["plain.mp4"]
    for each in document["components"]["schemas"].values():
        each["additionalProperties"] = False
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            asked = {"locate": ANY, "search": ANY, "describe": {"segments": "0-9"}}
            fields = {"video": plain, **asked.get(operation["operationId"], {})}
            body = form(None, **fields) if method == "post" else None
            for id_ in (plain, "none"):
                answer = served.ask(method.upper(), path.format(id=id_), body, FORM)
                described = operation["responses"][str(answer.status)]["content"]
                if answer.headers["content-type"] == "application/json":
                    schema = described["application/json"]["schema"]
                    assert "$ref" in schema
                    jsonschema.validate(json.loads(answer.text), schema | document)


def test_the_guards_cover_every_route_and_the_log_quotes_nothing(shelf):
    with serving(*shelf.flags, "--cache", shelf.cache, token="open-sesame") as server:
        plain, stranger = ids(server)["plain.mp4"], Client(server.port)
        cookie = server.ask("POST", "/v1/cookie").headers["set-cookie"].partition(";")[0]
        paths = json.loads(server.ask("GET", "/openapi.json").text)["paths"]
        routes = [(m.upper(), p.format(id=plain)) for p in paths if "v1" in p for m in paths[p]]
        for method, path in [*routes, ("POST", "/v1/cookie")]:
            assert stranger.ask(method, path).status == 401
            assert stranger.ask(method, path, None, {"Cookie": f"{cookie}0"}).status == 401
            is_media = path.endswith(("file", "thumbnail", "clip", "preview"))
            status = stranger.ask(method, path, None, {"Cookie": cookie}).status
            assert status == (200 if is_media else 401)
            for foreign in ({"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
                assert server.ask(method, path, None, foreign).status == 403
        answer = server.ask("POST", "/v1/search?sentence=a+dog+%E2%98%83+forklift")
        assert "forklift" in answer.headers["eventcap-warning"]
        assert server.ask("GET", "/v1/videos/forklift/open-sesame").status == 404
        server.process.terminate()
        log = server.whole_log()
    assert "forklift" not in log and "open-sesame" not in log + cookie
    assert log.count(" B out\n") == 5 * len(routes) + 10
    assert f"GET /v1/videos/{plain}/clip 200 " in log and "POST /v1/search 200 " in log


def test_a_server_without_a_library_says_so(server, shelf, video_model, eventcap, tmp_path):
    assert refusal(server.post("search", None, **ANY)) == refusal(server.ask("GET", "/v1/videos"))
    assert "see its --cache" in server.post("caption", None, video="a").text
    serve = "serve", *video_model, "--port", 0
    assert "no such folder" in eventcap.refused(*serve, "--cache", tmp_path / "typo")
    assert "this model's backbone" in eventcap.refused(*serve, "--cache", shelf.cache)
    assert "--cache" in eventcap.refused(*serve, "--keep-megabytes", 1)


def test_a_model_of_images_keeps_and_finds_images(seeing_model, tmp_path):
    _, model, _, backbone, _, detector = seeing_model("vsa")
    captioner = Captioner(model, backbone=backbone, detector=detector, cache=tmp_path, threads=1)
    Image.fromarray(media.scene_frames([1])[0]).save(image := tmp_path / "a.png")
    with serving_here(captioner, cache=str(tmp_path), keep_megabytes=1) as server:
        id_ = server.keep(image)["id"]
        first = server.get(f"videos/{id_}/events")["results"][id_][0]
        hits = server.post("search", None, sentence=first["sentence"], min_confidence=0)
        assert first["boxes"] and json.loads(hits.text)["results"][id_][0]["boxes"]
        assert server.ask("GET", f"/v1/videos/{id_}/thumbnail").data.startswith(b"\xff\xd8")
