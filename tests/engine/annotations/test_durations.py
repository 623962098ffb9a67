import pytest

from engine.annotations.reading import read_source
from engine.annotations.timestamps import durations_of
from engine.base.errors import EventcapError


def read_durations(path):
    durations = durations_of(source := read_source(path))
    return {each.video: durations.get(each.video) for each in source.entries}


@pytest.mark.parametrize(
    "text",
    [
        "video,duration\na,3725.5\nb,\n",
        "video,sentence,duration\na,x,3725.5\na,y,3725.5\nb,z,\n",
        "video,start,end,sentence,duration\na,4,9,x,3725.5\nb,0,1,z,\n",
        "video,start,end,duration,video_duration,sentence\na,4,9,5,3725.5,x\nb,0,1,1,,z\n",
        "Clips\n\nFile name;Length (s)\na;3.725,5\nb;\nTotal;3.725,5\n",
        'video,duration\na,"3,725.5"\nb\n',
        "video\tDuration\na\t1:02:05.5\nb\t\n",
        '{"a": {"duration": "3725.5", "sentences": ["x"]}, "b": {"sentences": []}}',
        '{"a": 3725.5, "b": null}',
        '{"a": "1:02:05.5", "b": "a dog"}',
        '{"video": "a", "sentence": "x", "duration": 3725.5}\n{"video": "b", "sentence": "y"}',
        '[{"id": "a", "duration": 3725.5}, {"id": "b", "duration": null}]',
    ],
)
def test_any_annotations_give_durations(saved, text):
    assert read_durations(saved("a.txt", text)) == {"a": 3725.5, "b": None}


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,duration,sentence\na,0,4,4,x\na,4,10,6,y\n",
        "video,start,duration,sentence\na,4,6,x\n",
    ],
)
def test_an_events_length_is_not_its_videos(saved, text):
    assert read_durations(saved("a.csv", text)) == {"a": None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,duration\na,5\nb,n/a\n", "line 3: 'b' has a bad duration: 'n/a'"),
        ('video,duration\na,"1,234"\n', "line 2: 'a' has a bad duration: '1,234' could be 1234 or"),
        ("video,duration\na,0\n", "line 2: 'a' cannot last 0 seconds"),
        ("video,sentence,duration\na,x,4\na,y,6\n", "line 3: 'a' lasts 6 seconds here and 4 above"),
        ("video,duration (ms)\na,5000\n", "a `duration` in seconds"),
        ("video,duration\n,ms\na,5000\n", "line 2: no video"),
        ('{"a": 5,\n"b": NaN}', "line 2: 'b' has a bad duration"),
    ],
)
def test_a_doubtful_duration_is_refused_by_its_line(saved, text, cause):
    with pytest.raises(EventcapError, match=cause):
        read_durations(saved("a.txt", text))
