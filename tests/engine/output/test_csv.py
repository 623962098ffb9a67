import csv
import io
import json
from pathlib import Path

import pytest

from engine.base.events import Box, Event, RegionEvent
from engine.output.formats import FORMATS, Style, render
from engine.output.results import Item, Result
from tests.support import jobs, planted
from training.scoring.files import Timed, read_predictions

HEADER = "video,start,end,sentence,confidence\n"


def written(key, *events):
    return render([(Item(Path("a.npy"), key, "a"), Result(9, events))], Style(FORMATS["csv"]))


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def as_strings(json_lines):
    return [{k: str(v) for k, v in json.loads(line).items()} for line in json_lines.splitlines()]


@pytest.mark.parametrize("text", ["=1+1", "+a", "-dash", "@sum(a1)", "'=a", " =a"])
def test_a_formula_stays_text_and_is_read_back_as_it_was(tmp_path, text):
    table = written(text, Event(1, 2.5, text, 0.5))
    (row,) = rows(table)
    assert row["video"] == row["sentence"] == f"'{text}"
    (tmp_path / "a.csv").write_text(table)
    assert read_predictions(tmp_path / "a.csv") == {text.strip(): [Timed((1, 2.5), text)]}


def test_separators_and_quotes_stay_in_their_cell():
    table = written("a;=b", Event(0, 1.2345, 'she says, "voilà"\n=x', 0.5))
    assert table == HEADER + '"a;=b",0.0,1.234,"she says, ""voilà""\\n=x",0.5\n'
    assert written("a") == HEADER


def test_a_videos_boxes_take_one_cell_and_an_images_a_row_each(tmp_path):
    moving = RegionEvent(0, 2, "a dog", 0.5, (Box(0, 0, 1, 1, 0.5), Box(0, 0, 0.5, 1, 1.5)))
    (tmp_path / "a.csv").write_text(table := written("a", moving))
    assert [each["time"] for each in json.loads(rows(table)[0]["boxes"])] == [0.5, 1.5]
    assert read_predictions(tmp_path / "a.csv") == {"a": [Timed((0, 2), "a dog")]}
    still = RegionEvent(0, 0, "a dog", 0.5, (Box(0, 0.1, 0.2, 1), Box(0, 0, 1, 1, None, "=dog")))
    assert written("a", still).splitlines() == [
        "image,sentence,confidence,left,top,right,bottom,phrase",
        '"a","a dog",0.5,0,0.1,0.2,1,""',
        '"a","a dog",0.5,0,0,1,1,"\'=dog"',
    ]


@pytest.mark.parametrize("verb", ["run", "locate"])
def test_stdout_a_file_and_a_folder_hold_what_json_lines_do(eventcap, model, tmp_path, verb):
    jobs.write_features(tmp_path / "lib", 3)
    sentence = planted.videos(1, seed=3)[0].sentences[:1] * (verb == "locate")
    command = verb, tmp_path / "lib", *sentence, "--model", model
    wanted = as_strings(eventcap(*command, "--format", "jsonl").out)
    printed = eventcap(*command, "--format", "csv").out
    assert len(wanted) >= 3 and rows(printed) == wanted
    eventcap(*command, "--output", tmp_path / "all.CSV")
    assert (tmp_path / "all.CSV").read_text() == printed
    eventcap(*command, "--format", "csv", "--output", f"{tmp_path}/out/")
    each = [row for path in (tmp_path / "out").glob("*.csv") for row in rows(path.read_text())]
    assert sorted(each, key=str) == sorted(wanted, key=str)


@pytest.mark.parametrize("format_", ["csv", "jsonl", "json"])
def test_our_own_output_is_scored(eventcap, model, features_file, format_):
    ours, references = (features_file.with_name(each) for each in (f"a.{format_}", "true.csv"))
    for path in (ours, references):
        eventcap("run", features_file, "--model", model, "--output", path)
    flags = "--references", references, "--task", "localization", "--format", "json"
    assert json.loads(eventcap("evaluate", ours, *flags).out)["mIoU"] == pytest.approx(100)


@pytest.mark.parametrize(
    "flags",
    [
        ["x.mp4"],
        ["x.XLSX"],
        ["x.tsv"],
        ["x.srt.gz"],
        ["x.xmp"],
        ["x.nfo"],
        ["take.2"],
        ["x.mkv", "--format", "srt"],
    ],
)
def test_another_formats_suffix_is_refused_before_any_input_is_read(
    eventcap, model, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    Path("empty.npy").touch()
    assert "only .txt" in eventcap.refused("run", "empty.npy", "--model", model, "--output", *flags)
    assert not Path(flags[0]).exists()


@pytest.mark.parametrize("flags", [["run.log"], ["events"], ["x.md", "--format", "text"]])
def test_a_free_suffix_gets_text(eventcap, model, features_file, monkeypatch, flags):
    monkeypatch.chdir(features_file.parent)
    command = "run", features_file, "--model", model
    assert eventcap(*command, "--output", *flags).status == 0
    assert Path(flags[0]).read_text() == eventcap(*command).out
