from PIL import Image

from benchmarks.queries.__main__ import _judged
from benchmarks.queries.cases import Case
from engine import Captioner


def test_a_model_of_videos_is_asked_about_photographs(reading_model, tmp_path):
    cases = [
        Case("dev", f"{colour}.jpg", subject, f"a {colour} ball", "a dog", False)
        for colour, subject in (("red", "sport"), ("blue", "water"))
    ]
    files = [tmp_path / each.file for each in cases]
    for file in files:
        Image.new("RGB", (64, 48), file.stem).save(file)
    captioner = Captioner(reading_model.folder, backbone=reading_model.backbone, threads=1)
    everything, pictures = _judged(captioner, cases, files)
    assert everything.removeprefix("all") == pictures.removeprefix("pictures")
    assert "% of 2; other subjects rejected" in pictures
