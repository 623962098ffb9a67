"""Cuts, brief shots and thumbnails: from a reader's samples to the files that keep them."""

from types import SimpleNamespace

import numpy as np
import pytest

from engine.extraction.cache import FeatureCache
from engine.extraction.clip import StreamInfo
from engine.extraction.extractor import Backbone, Extractor
from engine.extraction.index import FeatureIndex, read_index
from engine.extraction.store import FeatureFolder
from engine.graphs.pretrained import SIGLIP
from engine.media.samples import Sample

MADE_BY = FeatureIndex(SIGLIP, 1.0, "fp32")
# Each shot's grey, rows and cut. The first, the third and the last are brief.
SHOTS = [(10, 0, None), (60, 70, 0.2), (110, 0, 69.6), (160, 2, 70.0), (210, 0, 71.8)]


def chunks(effort="quick", workers=1):
    runner = SimpleNamespace(device=SimpleNamespace(max_pictures=1))
    extractor = Extractor(Backbone(lambda: runner, "fp32", workers, effort), 32, 3)
    extractor._embed = lambda pixels: np.float32(pixels[:, 0, 0])
    samples = (Sample(np.full((40, 50, 3), grey, np.uint8), *rest) for grey, *rest in SHOTS)
    return list(extractor.chunks(samples))


def extract(_):
    extract.calls = getattr(extract, "calls", 0) + 1
    return StreamInfo().clip(chunks(), 72.2)


@pytest.fixture
def video(tmp_path):
    extract.calls = 0
    (path := tmp_path / "a.mp4").write_bytes(b"only its content's hash is read")
    return path


@pytest.mark.parametrize("effort", ["quick", "careful", "full"])
@pytest.mark.parametrize("workers", [1, 2])
def test_every_shot_is_embedded_and_no_cut_comes_after_its_first_row(effort, workers):
    made, rows, cuts = chunks(effort, workers), 0, []
    for features, cues in made:
        rows, cuts = rows + len(features), [*cuts, *cues.cuts]
        assert cues.belong_to(features)
        assert {cut for _, _, cut in SHOTS[1:] if cut <= rows - 0.5} <= set(cuts)
    clip = StreamInfo().clip(made, 72.2)
    assert cuts == [0.2, 69.6, 70.0, 71.8]
    assert clip.features[:, 0].tolist() == [60] * 70 + [160] * 2
    assert clip.cues.thumbnails[:, 0, 0, 0].tolist() == [60] * 70 + [160] * 2
    assert clip.cues.brief_starts.tolist() == [0, 69.6, 71.8]
    assert clip.cues.brief_features[:, 0].tolist() == [10, 110, 210]


def test_a_cache_keeps_them_and_makes_damaged_ones_again(video, tmp_path, caplog):
    cache = FeatureCache(tmp_path / "cache", MADE_BY, extract)
    made = cache.add(video)
    for kept, own in zip(cache.get(video).cues, made.cues, strict=True):
        np.testing.assert_array_equal(kept, own)
    (file,) = (tmp_path / "cache").glob("*/*.features")
    file.write_bytes(file.read_bytes()[:-1] + b"\0")  # the thumbnails come last
    assert cache.get(video) is None and "its cuts are damaged" in caplog.text
    (entry,) = cache.own.entries()
    offline = cache.own.read(entry)
    assert offline.cues is None and (offline.features == made.features).all()


def test_features_without_cuts_serve_all_but_those_who_need_cuts(video, tmp_path):
    def without_cues(_):
        return StreamInfo().clip([each._replace(cues=None) for each in chunks()], 72.2)

    FeatureCache(tmp_path / "cache", MADE_BY, without_cues).add(video)
    cache = FeatureCache(tmp_path / "cache", MADE_BY, extract)
    assert len(cache.get(video).features) == 72 and cache.get(video, with_cuts=True) is None
    cache.add(video)
    assert len(cache.get(video, with_cuts=True).cues.cuts) == 4


def test_a_folder_of_features_keeps_them_beside_each_file(video, tmp_path):
    folder = FeatureFolder(tmp_path / "saved", MADE_BY, extract)
    assert np.load(folder.add(video)).shape == (72, 3)
    folder.add(video)
    assert extract.calls == 1
    (tmp_path / "saved" / "a.cues").unlink()
    folder.add(video)
    assert extract.calls == 2
    assert len(folder.read(read_index(tmp_path / "saved").videos["a"]).cues.cuts) == 4
