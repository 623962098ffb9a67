"""A writer for videos that are whole: the commands, jobs and Python."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from engine import Cancelled, Captioner, Event, EventcapError, Frames, SearchOptions, Watch
from engine.captioner import pipeline_of
from engine.jobs.job import Worker
from engine.output import clips
from engine.output.results import Item
from engine.pipeline import Decoded
from engine.writer import answers
from engine.writer.prompts import PROMPT
from tests.support import media, subtitled
from tests.support.streams import stdin_of
from tests.support.writers import HANG, MODEL, by_colour, coloured_frames, error

SHOTS = SearchOptions(shots=True)
SENTENCES = ["It is red.", "It is green.", "It is blue."]


@pytest.fixture
def flags(mock, video_model):
    return ["--writer", mock.url, "--shots", "--threads", 1, *video_model]


@pytest.fixture
def captioner(mock, video_model):
    return Captioner(video_model[1], backbone=video_model[3], threads=1, writer=mock.url)


def records(done):
    return [json.loads(each) for each in done.out.splitlines()]


def failing_on_green(request):
    return "" if request.colours == ["green"] else by_colour(request)


def test_only_the_sentences_change(eventcap, flags, video, mock):
    plain, written = (eventcap("run", video, "--format", "jsonl", *f) for f in (flags[2:], flags))
    assert written.status == 0 and {each.text for each in mock.requests} == {PROMPT}
    assert records(written) == [
        each | {"sentence": sentence, "writer": MODEL}
        for each, sentence in zip(records(plain), SENTENCES, strict=True)
    ]


@pytest.mark.parametrize("cached", [False, True])
def test_nothing_is_asked_for_twice(eventcap, flags, video, mock, tmp_path, cached):
    flags += ["--cache", tmp_path / "cache"] * cached
    assert SENTENCES[1] in eventcap("run", video, *flags).out
    assert eventcap("run", video, *flags, "--prompt", "in German").status == 0
    assert len(mock.requests) == 6 and mock.requests[-1].text.endswith("\nin German")
    assert len(list((tmp_path / ("cache" if cached else "home")).glob("answers/*/*.jsonl"))) == 1
    mock.stop()
    moved = video.rename(tmp_path / "moved.mp4")
    for name in ("csv", "srt", "html"):
        done = eventcap("run", moved, *flags, "--writer-model", MODEL, "--format", name)
        assert done.status == 0 and all(each in done.out for each in SENTENCES)


def test_kept_answers_of_format_1_open():
    found = answers.read_answers(
        Path(__file__).parents[2] / f"formats/answers-{answers.FORMAT}.jsonl"
    )
    assert found == {"0" * 32: "A dog runs.", "1" * 32: "犬が走る。"}


def test_a_failed_event_is_marked_and_it_alone_is_asked_for_again(
    eventcap, flags, video, mock, tmp_path, monkeypatch
):
    other = media.write_video(tmp_path / "other.mp4", coloured_frames(10), 5)
    command = "run", video, other, *flags, "--output", (output := tmp_path / "all.json")
    mock.answer = failing_on_green
    done = eventcap(*command)
    assert done.status == 2 and "film.mp4: the writer failed on 4.0 to 8.0 s (its ans" in done.err
    found = json.loads(output.read_text())["results"]["film"]
    assert [each["writer"] for each in found] == [MODEL, "eventcap", MODEL]
    assert found[1]["writer_error"] == "its answer is empty"
    mock.answer = by_colour
    monkeypatch.delattr(Worker, "__call__")  # nor are the events looked for again
    assert eventcap(*command).status == 0 and len(mock.requests) == 5
    found = json.loads(output.read_text())["results"]["film"]
    assert [each["sentence"] for each in found] == SENTENCES


@pytest.mark.parametrize("name", ["text", "jsonl", "csv", "srt", "vtt", "ffmetadata"])
def test_ours_never_passes_for_the_writer_s(eventcap, flags, video, mock, name):
    mock.answer = failing_on_green
    done = eventcap("run", video, *flags, "--format", name)
    (ours,) = (line for line in done.out.splitlines() if "eventcap" in line)
    assert done.status == 2 and "It is" not in ours and SENTENCES[2] in done.out
    assert done.err.endswith("failed on 1 event, which the output marks as eventcap's\n")


def test_clips_are_named_for_the_writer_s_sentences(eventcap, flags, video, mock, tmp_path):
    mock.answer = failing_on_green
    assert eventcap("run", video, *flags, "--clips", tmp_path / "clips").status == 2
    first, second, _ = sorted(each.stem for each in (tmp_path / "clips").iterdir())
    assert first.endswith("It-is-red") and second.endswith("-eventcap")
    long = Event(0, 1, "a dog runs " * 9, 1, writer="eventcap")
    assert clips._stem(Item(video, "film", "film"), long).endswith("-eventcap")


def test_an_answer_stays_text(eventcap, flags, video, mock):
    mock.answer = text = '=1+1,"<b>{\\an8} 00:00:01,000 --> 00:00:02,000'
    rows = csv.DictReader(io.StringIO(eventcap("run", video, *flags, "--format", "csv").out))
    assert [(each["sentence"], each["writer"]) for each in rows] == [(f"'{text}", MODEL)] * 3
    cues = eventcap("run", video, *flags, "--format", "srt").out
    assert cues.count("-->") == 3 and "<b>" not in cues and "{\\" not in cues


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_speech_is_sent_and_our_own_subtitles_are_not(eventcap, flags, video, mock, suffix):
    mock.answer = lambda request: f"Ich sehe: {request.colours[0]}, oder?"
    sidecar = video.with_suffix(suffix)
    for _ in range(2):
        assert eventcap("run", video, *flags, "--output", sidecar).status == 0
    assert [each.text for each in mock.requests] == [PROMPT] * 3
    cues = [(5, 7, "Welcome to São Tomé.")]
    sidecar.write_text((subtitled.srt if suffix == ".srt" else subtitled.vtt)(cues), "utf-8")
    assert "--overwrite" in eventcap.refused("run", video, *flags, "--output", sidecar)
    assert eventcap("run", video, *flags).status == 0
    assert [each.colours for each in mock.requests if "São Tomé" in each.text] == [["green"]]


def test_requests_are_in_flight_while_the_next_video_is_read(
    eventcap, flags, video, mock, tmp_path
):
    other = media.write_video(tmp_path / "other.mp4", coloured_frames(10), 5)
    mock.answer = lambda request: by_colour(request) if mock.wait_for(4) else ""
    assert eventcap("run", video, other, *flags).status == 0


@pytest.mark.parametrize(
    ("answer", "line", "most"),
    [
        (error(401), "put its key in EVENTCAP_WRITER_KEY", 1),
        (error(429, type="insufficient_quota"), "quota is used up", 1),
        (error(400, "image input is not supported"), "8 events in a row (it answered 400", 8),
    ],
)
def test_an_endpoint_that_serves_nothing_stops_the_job(
    eventcap, video_model, video, mock, answer, line, most
):
    mock.answer, segments = answer, ",".join(f"{at / 4}-12" for at in range(40))
    flags = "--writer", mock.url, "--writer-requests", 1, "--segments", segments
    done = eventcap("run", video, *flags, *video_model)
    assert (done.status, done.out, done.err.count("error")) == (2, "", 1) and line in done.err
    assert len(mock.requests) <= most + 1


def test_a_pipe_and_segments(eventcap, flags, video, video_model, mock):
    data = media.write_video(video.with_suffix(".ts"), coloured_frames(20, 20, 20), 5, "libx264")
    with stdin_of(data.read_bytes()):
        done = eventcap("run", "-", "--no-live", "--format", "jsonl", *flags)
    assert [each["sentence"] for each in records(done)] == SENTENCES
    mock.answer = failing_on_green
    with stdin_of(video.read_bytes()):
        done = eventcap("run", "-", "--segments", "9-11,5-5.2,0-2", *flags[:2], *video_model)
    assert done.status == 2
    assert ["blue" in done.out.splitlines()[0], "red" in done.out.splitlines()[2]] == [True] * 2


def test_every_kind_of_source_in_python(captioner, video, mock, tmp_path):
    clip = pipeline_of(captioner).read(video)
    sources = video.read_bytes, lambda: Frames(iter(coloured_frames(20, 20, 20)), fps=5)
    for source in sources:
        for call in (captioner.caption, captioner.stream):
            assert [each.sentence for each in call(source(), options=SHOTS)] == SENTENCES
    assert len(mock.requests) == 6 and not list(tmp_path.glob("home/answers/*/*"))
    good, bad = captioner.caption_many([video, b"no"], options=SHOTS, return_errors=True)
    assert [each.writer for each in good] == [MODEL] * 3 and isinstance(bad, EventcapError)
    assert captioner.describe(Decoded(clip, video), [(9, 10)])[0].sentence == SENTENCES[2]
    assert captioner.describe(Decoded(clip, None), [(9, 10)])[0].writer == "eventcap"


def test_a_call_that_waits_for_the_writer_can_be_cancelled(captioner, video, mock):
    watch = Watch()
    mock.answer = lambda _: watch.cancel() or HANG
    with pytest.raises(Cancelled):
        captioner.caption(video, watch=watch)


def test_where_it_cannot_work_it_says_so(eventcap, flags, video, features_file, mock):
    for line, arguments in {
        "give the video itself": ["run", features_file, *flags],
        "clip.npy: features hold no": ["run", video, features_file, *flags],
        "--prompt needs --writer": ["run", video, "--prompt", "a", *flags[2:]],
        "writer_requests must be": ["run", video, "--writer-requests", 0, *flags],
        "writer_timeout must be": ["run", video, "--writer-timeout", "nan", *flags],
        "confirms alerts": ["locate", video, "a dog", *flags[:2]],
    }.items():
        assert line in eventcap.refused(*arguments)
    with pytest.raises(EventcapError, match="describes regions"):
        Captioner(Path(__file__).parents[2] / "formats/model-3-vsa", writer=mock.url)
    assert not mock.requests


def test_without_the_flag_nothing_is_imported_and_no_connection_opened(
    video, video_model, mock, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
    code = (
        "import sys; from engine.cli.run import main\n"
        "sys.addaudithook(lambda name, _: name == 'socket.connect' and print('connected'))\n"
        "print(main(sys.argv[1:], 'run'), *sys.modules)"
    )
    command = [
        sys.executable,
        "-c",
        code,
        video,
        *video_model,
        "--output",
        video.with_suffix(".json"),
    ]
    status, *modules = subprocess.check_output(command, text=True).split()
    assert status == "0" and "engine.jobs.execution" in modules and not mock.listings
    ours = ("engine.writer", "engine.jobs.writing", "engine.media.live.http_client")
    assert [each for each in modules if each.startswith(ours)] == []


def test_scattered_failures_do_not_stop_the_run_that_asks_for_them_again(
    eventcap, video_model, video, mock
):
    segments = ",".join(f"{at / 4}-12" for at in range(18))
    command = "run", video, "--writer", mock.url, "--segments", segments, *video_model
    mock.first = [error(400), "A dog."] * 9
    first = eventcap(*command, "--writer-requests", 1)
    mock.answer = lambda _: mock.wait_for(27) and error(400)
    second = eventcap(*command, "--writer-requests", 9)
    assert first.out == second.out and second.out.count("A dog.") == 9


def test_a_video_s_copy_shares_the_requests_in_flight(eventcap, flags, video, mock, tmp_path):
    (tmp_path / "g.mp4").write_bytes(video.read_bytes())
    last = media.write_video(tmp_path / "h.mp4", coloured_frames(10), 5)
    mock.answer = lambda request: mock.wait_for(4) and by_colour(request)
    done = eventcap("run", video, tmp_path / "g.mp4", last, *flags, "--writer-requests", 8)
    assert done.out.count(SENTENCES[2]) == 2 and len(mock.requests) == 4


def test_one_slow_request_holds_up_no_others(captioner, video, mock, monkeypatch):
    monkeypatch.setattr("engine.writer.rewriting._BACKLOG", 2)
    mock.answer = lambda r: by_colour(r) if r.colours != ["red"] or mock.wait_for(3) else ""
    assert [each.sentence for each in captioner.caption(video, options=SHOTS)] == SENTENCES
