import io
import os
import subprocess
import sys

import pytest

from engine.base.errors import EventcapError
from engine.base.text_files import as_text
from engine.jobs.lists import read_list

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("word", ["naïve", "piñata", "5€", "20°", "½", "à", "aquí", "“so”", ""])
def test_a_short_file_with_one_accent_is_read_right(word, encoding):
    assert as_text(f"{word}.mp4\r\n".encode(encoding), "a") == f"{word}.mp4\n"


@pytest.mark.parametrize(
    "text", ["Ã©", "日本", "한힣", "видео", "+AGE-", "😀", "", "a fixed-width export\0"]
)
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert as_text(text.encode(), "a") == text


@pytest.mark.parametrize("text", ["MZ0001.mp4", "ID3.mp4", "BMX.mp4", "OTTO.mov", "abcd"])
def test_a_name_that_starts_as_another_format_does_is_text(text):
    assert as_text(text.encode(), "a") == text


@pytest.mark.parametrize(
    "data", ["ab".encode("utf-16")[:-1], "ab".encode("utf-16-le"), "犬、猫".encode("shift_jis")]
)
def test_other_bytes_get_one_line(data):
    with pytest.raises(EventcapError, match=r"a\.txt: not plain text in a known encoding"):
        as_text(data, "a.txt")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_list_is_read_in_any_encoding_from_a_file_or_stdin(tmp_path, monkeypatch, encoding):
    video = tmp_path / "vidéo 1.mp4"
    video.touch()
    data = f"# mine\r\n{video}\r\n".encode(encoding)
    (tmp_path / "list.txt").write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read_list(str(tmp_path / "list.txt")) == read_list("-") == [str(video)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep names as text")
def test_a_list_names_files_whose_names_are_not_text(tmp_path):
    names = [str(tmp_path / os.fsdecode(each)) for each in (b"caf\xe9.mp4", "thé.mp4".encode())]
    for each in names:
        open(each, "w").close()
    (tmp_path / "list.txt").write_bytes(os.fsencode("\n".join(names)))
    assert read_list(str(tmp_path / "list.txt")) == names


@pytest.mark.parametrize("word", ["big " * 200 + "dog", "café"], ids=["ASCII", "UTF-8"])
def test_a_terminals_colours_are_not_words(word):
    data = f"a \x1b[01;31m\x1b[K{word}\x1b[m\x1b[K runs\n".encode()
    assert as_text(data, "a.txt") == f"a {word} runs\n"


def test_a_run_without_a_text_file_does_not_import_the_decoder():
    code = "import sys, engine.run; sys.exit('chardet' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
