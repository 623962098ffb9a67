"""Subtitles as people save them are speech, and those that eventcap wrote never are."""

import io
from pathlib import Path

import pytest

from engine import Event
from engine.output.subtitles import srt_cues, vtt_cues
from engine.timed_text.sidecars import sidecars_of
from engine.timed_text.subtitle_files import read_sidecars
from engine.timed_text.subtitle_tracks import read_tracks
from tests.support import media
from tests.support.subtitled import CUES, LINES, srt, vtt, write_with_track


@pytest.fixture
def read(tmp_path):
    video = media.write_video(tmp_path / "a.mp4", media.gray_frames([0] * 103), rate=10)

    def lines(text, encoding="utf-8"):
        (tmp_path / "a.srt").write_bytes(text.encode(encoding))
        return [line for own in read_sidecars(sidecars_of(video), video, ()) for line in own]

    return lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("write", [srt, vtt])
def test_any_encoding_and_line_end(read, write, encoding):
    assert read(write().replace("\n", "\r\n"), encoding) == LINES


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Добро пожаловать в Москву. Сегодня мы расскажем историю нашего города."),
        (
            "cp1250",
            "Witamy w Łodzi. Dziś opowiemy o życiu ludzi, którzy zbudowali tę część miasta.",
        ),
        ("gbk", "欢迎来到北京。今天我们来讲一讲这个城市的历史和文化。"),
        ("utf-8", r"Open C:\new\Notes and read array[index]"),
    ],
)
def test_other_code_pages_and_signs(read, encoding, text):
    assert [each.text for each in read(srt([(1, 4, text)]), encoding)] == [text]


def test_tags_names_comments_and_sounds_are_left_out(read):
    tagged = [(1, 2, '{\\an8}<i>Fish</i> &amp;\n<font color="red">chips</font>'), (2, 3, "[music]")]
    assert [each.text for each in read(srt(tagged))] == ["Fish & chips"]
    text = "WEBVTT\n\nid-1\n00:01.000 --> 00:02.000 line:0\n<v Ann>1 &lt; 2\n\nNOTE no\n\nid-2\n"
    assert [e.text for e in read(f"{text}00:03.000 --> 00:04.000\n♪ La ♪\n")] == ["1 < 2", "La"]


def test_rolling_captions_give_each_word_once(read):
    rolling = [
        (0, 2, " \nso<00:00:00.500><c> we</c><00:00:01.000><c> begin</c>"),
        (2, 2.01, "so we begin\n "),
        (2.01, 4, "so we begin\nwith<00:00:03.000><c> turtles</c>"),
        (4, 5, "with turtles\nand"),
        (5, 6, "with turtles\nand eggs"),
    ]
    found = [each[:3] for each in read(vtt(rolling))]
    assert found == [
        (0, 2, "so we begin"),
        (2.01, 4, "with turtles"),
        (4, 5, "and"),
        (5, 6, "eggs"),
    ]


def test_a_file_that_is_no_subtitles_gets_one_line(read, caplog):
    assert read("Minutes of the meeting\n") == []
    assert "a.srt: it has no cue" in caplog.messages[0] and len(caplog.messages) == 1


def test_a_sidecar_belongs_to_the_video_with_the_longest_name(tmp_path):
    own = ["Movie.SRT", "movie.en.srt", "movie.mp4.vtt", "movie.pt-BR.vtt", "movie.en.forced.srt"]
    for name in [*own, "movie.mp4", "movie.extras.mkv", "movie.extras.en.srt", "movie.2.srt"]:
        (tmp_path / name).touch()
    assert [Path(each).name for each in sidecars_of(tmp_path / "movie.mp4")] == own
    assert len(sidecars_of(tmp_path / "movie.extras.mkv")) == 1


@pytest.mark.parametrize("write", [srt_cues, vtt_cues])
@pytest.mark.parametrize(
    "events",
    [
        [Event(0, 2, "a woman is standing in a kitchen", 1), Event(2, 4, "a dog runs", 1)],
        [Event(0, 9, "a cobot welds the chassis", 1)],  # by a fine-tuned model
        [Event(1, 3, "Quarterly Results", 1, evidence="written")],
        [Event(1, 3, "Where is Okonkwo?", 1, evidence="seen")],
        [Event(2.06, 5.15, "Where is Okonkwo?", 1)],  # a release's hit, in tenths of the video
    ],
)
def test_our_own_subtitles_are_not_speech(read, write, events):
    assert read("".join(write("a", events)).replace("\n", "\r\n"), "utf-16") == []


def test_plain_speech_is_not_taken_for_ours(read):
    cues = [(0, 2, "hello and welcome to lisbon"), (2, 5, "today we are in the kitchen")]
    assert len(read(srt(cues))) == 2
    cues = [(0, 2, "add the flour to the bowl"), (2, 4, "then mix it with a spoon")]
    assert len(read(srt(cues))) == 2


def test_a_track_is_read_unless_it_is_ours(tmp_path):
    def tracks(cues):
        data = write_with_track(tmp_path / "a.mkv", cues).read_bytes()
        return read_tracks(io.BytesIO(data), "a", ())

    assert tracks([(a, b, f"<i>{text}</i>") for a, b, text in CUES]) == [LINES]
    assert tracks([(0, 5, "a man is sitting at a table")]) == []
