"""From files to regions: image decoding, the detector and the pooled patches."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from engine import EventcapError
from engine.devices.cpu import CpuDevice
from engine.extraction.extractor import Backbone
from engine.graphs.pretrained import Pretrained, backbone_graph
from engine.kernels.ops import resize
from engine.kinds.regions.extractor import RegionExtractor
from engine.kinds.regions.rows import grid
from engine.kinds.vsa.kind import candidates
from engine.media.pictures.image import read_image
from engine.model.manifest import RegionSpec
from engine.runners.ort import OrtRunner, open_session

RANDOM = np.random.default_rng(0)
BLOCKS = RANDOM.integers(0, 255, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)


def test_the_detector_graph_equals_transformers(tiny_detr):
    pixels = RANDOM.integers(0, 255, (2, 10, 10, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    session = open_session(backbone_graph(tiny_detr.spec, tiny_detr.folder, "fp32", "detector"), 1)
    found, classes = session.run(None, {"pixels": pixels})
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        output = tiny_detr.module(torch.tensor(scaled).float().permute(0, 3, 1, 2))
    middle, size = output.pred_boxes.split(2, -1)
    scores = output.logits.softmax(-1)[..., :-1].amax(-1, keepdim=True)
    wanted = torch.cat([middle - size / 2, middle + size / 2, scores], -1).clamp(0, 1).numpy()
    assert np.abs(wanted[0] - wanted[1]).max() > 1e-3 and wanted.std(1).max() > 1e-2
    np.testing.assert_allclose(found, wanted, atol=2e-5)
    np.testing.assert_array_equal(classes, output.logits[..., :-1].argmax(-1))


def test_with_labels_a_boxs_row_ends_with_its_class(tiny_siglip, tiny_detr):
    sources = tiny_siglip.spec, tiny_detr.spec, tiny_siglip.folder, tiny_detr.folder
    graphs, width = (
        Pretrained("fp32", *sources),
        tiny_siglip.module.config.vision_config.hidden_size,
    )
    backbone = Backbone(lambda: OrtRunner(graphs, CpuDevice(), "fp32", 1), "fp32")
    plain, labelled = (
        RegionExtractor(backbone, 32, width + spec.classes, spec).still(BLOCKS).features[0]
        for spec in (RegionSpec(101, tiny_detr.spec), RegionSpec(101, tiny_detr.spec, tuple("abc")))
    )
    np.testing.assert_array_equal(labelled[:, :-3], plain)
    pixels = {"pixels": resize(BLOCKS, 80)[None]}
    (found,), (classes,) = open_session(graphs("detector"), 1).run(None, pixels)
    wanted = np.eye(3)[classes[np.argsort(-found[:, 4], kind="stable")].astype(int)]
    np.testing.assert_array_equal(labelled[:, -3:], [[0, 0, 0], *wanted])


def test_only_exact_repeats_of_a_frame_are_not_embedded_again(tiny_siglip, monkeypatch):
    graphs = Pretrained("fp32", tiny_siglip.spec, local_backbone=tiny_siglip.folder)
    backbone = Backbone(lambda: OrtRunner(graphs, CpuDevice(), "fp32", 1), "fp32", 2)
    width = tiny_siglip.module.config.vision_config.hidden_size
    extractor, embedded = RegionExtractor(backbone, 32, width, RegionSpec(4)), []
    pictures = np.stack([BLOCKS[:, :32]] * 2)
    pictures[1, 5, 5] ^= 1
    wanted, order = extractor._embed(pictures), [0, 0, 1, 0, *[1] * 70]
    monkeypatch.setattr(
        extractor, "_embed", lambda x, f=extractor._embed: embedded.append(x) or f(x)
    )
    found = np.concatenate(list(extractor.rows(pictures[order])))
    np.testing.assert_allclose(found, wanted[order], atol=1e-6)
    assert len(embedded) == 5


def test_another_architecture_of_detector_is_refused(tiny_detr, tmp_path):
    folder = shutil.copytree(tiny_detr.folder, tmp_path / "detr")
    (folder / "config.json").write_text(json.dumps({"model_type": "detr", "dilation": True}))
    with pytest.raises(EventcapError, match="a detector needs dilation false"):
        backbone_graph(tiny_detr.spec, folder, "fp32", "detector")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("int8", 0.05)])
def test_a_region_is_its_patches_mean_through_the_pooling_head(tiny_siglip, precision, tolerance):
    pixels = RANDOM.integers(0, 255, (1, 32, 32, 3), np.uint8)
    boxes = np.array(
        [[[0.25, 0.5, 0.5, 0.75], [0, 0, 0.375, 0.25], [0.9, 0.1, 0.9, 0.1]]], np.float32
    )
    graph = backbone_graph(tiny_siglip.spec, tiny_siglip.folder, precision, "region_backbone")
    whole, regions = open_session(graph, 1).run(None, {"pixels": pixels, "boxes": boxes})
    tower = tiny_siglip.module.vision_model
    with torch.inference_mode():
        output = tower(torch.tensor(pixels / 127.5 - 1).float().permute(0, 3, 1, 2))
        patches = output.last_hidden_state[0]
        means = torch.stack([patches[9], (2 * patches[0] + patches[1]) / 3, patches[3]])
        wanted = torch.cat([output.pooler_output, tower.head(means[:, None])])
    found = np.vstack([whole, regions[0]])
    np.testing.assert_allclose(found, torch.nn.functional.normalize(wanted), atol=tolerance)


def test_unsure_and_repeated_detections_take_no_phrase():
    rows = np.vstack([[0, 0, 1, 1, 1], grid(4), grid(4)[1] - [0.02, 0, 0, 0, 0]])
    rows[1:, 4] = 0.6, 0.7, 0.4, 0.8, 0.9
    assert candidates(rows) == [0, 5, 4, 1]


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tiff", "ppm", "gif"])
def test_common_formats_decode_whatever_their_name(tmp_path, suffix):
    Image.fromarray(BLOCKS).save(tmp_path / f"a.{suffix}")
    found = read_image((tmp_path / f"a.{suffix}").rename(tmp_path / "a.jpeg"))
    np.testing.assert_allclose(found[8::16, 8::16], BLOCKS[8::16, 8::16], atol=8)


def test_a_phones_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(BLOCKS)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), BLOCKS)


@pytest.mark.parametrize(
    ("image", "suffix", "wanted"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (90, 255)), "png", (90, 90, 90)),
        (Image.new("I;16", (4, 4), 0x4000), "png", (64, 64, 64)),
        (Image.new("I", (4, 4), 200), "tiff", (200, 200, 200)),
        (Image.new("F", (4, 4), 0.2), "tiff", (51, 51, 51)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "jpg", (0, 255, 255)),
        (Image.new("1", (1, 1), 1), "bmp", (255, 255, 255)),
    ],
    ids=lambda each: getattr(each, "mode", ""),
)
def test_other_kinds_of_pixel_look_as_they_do_in_a_viewer(tmp_path, image, suffix, wanted):
    image.save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}")[0, 0], wanted, atol=2)


def test_an_animation_gives_its_first_picture_and_says_so(tmp_path, caplog):
    first, second = (Image.new("RGB", (4, 4), each) for each in ("red", "blue"))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    assert read_image(tmp_path / "a.gif")[0, 0].tolist() == [255, 0, 0]
    assert "several pictures" in caplog.text


def test_what_is_not_a_whole_image_is_refused(tmp_path):
    Image.fromarray(BLOCKS).save(tmp_path / "a.jpg")
    Image.new("1", (20_000, 2)).save(tmp_path / "wide.png")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-60])
    (tmp_path / "a.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    for name, cause in (
        ("cut.jpg", "cannot read the image"),
        ("a.eps", "not an image"),
        ("wide.png", "the limit is"),
    ):
        with pytest.raises(EventcapError, match=cause):
            read_image(tmp_path / name)
