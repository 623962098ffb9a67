"""`locate` on live video, several streams at once, and webhooks."""

import base64
import json
import socket
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from engine import Captioner
from engine.output import webhook
from tests.support import media
from tests.support.streams import receiver, stdin_of, streaming, visitor_of


@pytest.fixture(scope="module")
def door(reading_model, tmp_path_factory):
    """A visitor from 10 to 20 s, and from 30 s to the end at 35."""
    folder = tmp_path_factory.mktemp("door")
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, threads=1)
    empty, visitor, threshold = visitor_of(captioner)
    Image.fromarray(visitor).save(folder / "visitor.png")
    frames = ([empty] * 50 + [visitor] * 50) * 2
    stream = {"options": {"g": "5", "bf": "0"}}
    video = media.write_video(folder / "a.ts", frames[:175], 5, "libx264", None, stream)
    flags = ["--picture", folder / "visitor.png", "--min-confidence", threshold]
    return SimpleNamespace(data=video.read_bytes(), flags=[*flags, *reading_model.flags])


def records(done):
    return [json.loads(each) for each in done.out.splitlines()]


def test_alerts_are_written_and_posted_with_their_thumbnails(eventcap, door, tmp_path):
    with streaming(door.data) as url, receiver([503]) as got:
        flags = ["--webhook", got.url, "--thumbnails", tmp_path, "--format", "jsonl"]
        done = eventcap("locate", "--stream", url, "--reconnect", 0, *flags, *door.flags)
    found = records(done)
    assert done.status == 0 and [each["alert"] for each in found] == ["begin", "end"] * 2
    assert [(each["start"], each["end"]) for each in found[1::2]] == [(10, 20), (30, 35)]
    assert found[0]["wall_start"] == found[1]["wall_start"]
    assert abs(datetime.now(UTC) - datetime.fromisoformat(found[-1]["wall_end"])).seconds < 600
    for record, post in zip(found, got.posts[1:], strict=True):
        path = Path(record["thumbnail"])
        record["thumbnail"] = path.name
        assert record.items() <= post.body.items() and Image.open(path).size == (48, 32)
        assert base64.b64decode(post.body["thumbnail_jpeg"]) == path.read_bytes()
    assert len(list(tmp_path.iterdir())) == 4


def test_a_pipe_is_watched_and_a_dead_receiver_sets_the_status(eventcap, door, monkeypatch):
    monkeypatch.setattr(webhook, "LINGER", 0.1)
    with socket.socket() as dead, stdin_of(door.data):
        dead.bind(("127.0.0.1", 0))
        url = f"http://me:Tulip@127.0.0.1:{dead.getsockname()[1]}/Tulip"
        done = eventcap("locate", "-", "--webhook", url, *door.flags)
    assert [each.split()[:2] for each in done.out.splitlines()[:2]] == [
        ["begin", "0:10.0"],
        ["end", "0:10.0"],
    ]
    assert done.status == 2 and "did not deliver 4;" in done.err and "Tulip" not in done.err


@pytest.mark.parametrize("command", ["run", "locate"])
def test_streams_share_an_engine_and_outlive_one_that_fails(eventcap, door, command):
    flags = ["--reconnect", 0, "--format", "jsonl", *door.flags[4 * (command == "run") :]]
    with streaming(door.data) as url:
        alone = records(eventcap(command, "--stream", url, *flags))
    with streaming() as broken, streaming(door.data, door.data) as url:
        streams = [f"--stream={each}" for each in (broken, f"{url}?Tulip", url)]
        done = eventcap(command, *streams, *flags)
    assert done.status == 2 and "404" in done.err and "1 of 3" in done.err
    for number in (2, 3):
        own = [each for each in records(done) if each["video"].endswith(f" #{number}")]
        assert [(each["start"], each["end"], each["sentence"]) for each in own] == [
            (each["start"], each["end"], each["sentence"]) for each in alone
        ]
    assert alone and "Tulip" not in done.out + done.err


def test_what_cannot_be_watched_gets_one_line(eventcap, reading_model, features_file):
    with streaming() as url:
        stream = ["--stream", url]
        for cause, flags in {
            "give a SENTENCE": stream,
            "only input": [*stream, features_file, "forklift"],
            "give --stream URL": [*stream, f"{url}/Tulip", "forklift"],
            "not as srt": [*stream, "forklift", "--format", "srt"],
            "--top-k is not": [*stream, "forklift", "--top-k", 2],
            "--name of its own": [*stream, *stream, "forklift", "--name", "door"],
            "--webhook takes": [*stream, "forklift", "--webhook", "Tulip"],
            "cannot write": [*stream, "forklift", "--thumbnails", features_file],
            "needs live video": [features_file, "forklift", "--webhook", url],
            "both": ["-", "--sentences", "-"],
        }.items():
            line = eventcap.refused("locate", *flags, *reading_model.flags)
            assert cause in line and "Tulip" not in line
