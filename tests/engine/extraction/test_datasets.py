"""Every layout that features come in."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from engine.base.errors import BadInput, EventcapError
from engine.extraction.datasets import open_set
from engine.extraction.files import read_features
from engine.extraction.streams import read_streams, stream_files

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def halves(features):
    return np.split(features, [features.shape[1] // 2], axis=1)


def hdf5(key, **options):
    def write(folder, videos):
        with h5py.File(folder / "all.hdf5", "w") as file:
            for video, features in videos.items():
                keys = (
                    [key.format(video)] if isinstance(key, str) else [k.format(video) for k in key]
                )
                for each, part in zip(
                    keys, halves(features) if keys[1:] else [features], strict=True
                ):
                    file.create_dataset(each, data=part, **options)
        return folder / "all.hdf5"

    return write


def files(*names, save=np.save):
    def write(folder, videos):
        for video, features in videos.items():
            for name, part in zip(
                names, halves(features) if names[1:] else [features], strict=True
            ):
                (folder / name.format(video)).parent.mkdir(exist_ok=True)
                save(folder / name.format(video), part)
        return folder

    return write


def pth(folder, videos):
    torch.save(
        {video: torch.from_numpy(each) for video, each in videos.items()}, folder / "all.pth"
    )
    return folder / "all.pth"


LAYOUTS = {
    "c3d": hdf5("v_{}/c3d_features"),
    "c3d-fc7": hdf5("v_{}/c3d_fc7_features"),
    "tsp": hdf5("v_{}"),
    "i3d-hdf5": hdf5(("{}/i3d_features/rgb", "{}/i3d_features/flow")),
    "i3d-files": files("v_{}_rgb.npy", "v_{}_flow.npy"),
    "tsn": files("training/{}_resnet.npy", "training/{}_bn.npy"),
    "clip-pth": pth,
    "clip-files": files("{}.mp4.npy"),
    "npy": files("{}.npy"),
    "npz": files("{}.npz", save=np.savez_compressed),
    "safetensors": files("{}.safetensors", save=lambda p, a: save_file({"x": a.copy()}, p)),
}
every_layout = pytest.mark.parametrize("write", LAYOUTS.values(), ids=LAYOUTS)
FEATURES = np.arange(1, 25, dtype=np.float32).reshape(4, 6)


@every_layout
@settings(seeded, max_examples=6)
@given(
    st.dictionaries(
        st.text("ab_-Z9", min_size=1, max_size=11),
        arrays(
            st.sampled_from([np.float16, np.float32, np.float64]),
            st.tuples(st.integers(1, 5), st.integers(2, 6)),
            elements=st.floats(-100, 100, width=16),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_what_was_stored_is_read_back_with_or_without_the_prefix(tmp_path_factory, write, videos):
    with open_set(write(tmp_path_factory.mktemp("store"), videos), "concatenate") as store:
        assert sorted(each.removeprefix("v_") for each in store.ids) == sorted(videos)
        for video, features in videos.items():
            for spelling in (video, f"v_{video}"):
                found = store.read(spelling)
                assert found.dtype == np.float32 and np.array_equal(found, features)


@pytest.mark.parametrize("layout", ["clip-pth", "npy"])
def test_the_exact_id_goes_first(tmp_path, layout):
    videos = {"v_a": FEATURES, "a": FEATURES + 1, "v_v_a": FEATURES + 2, "-b": FEATURES + 3}
    store = open_set(LAYOUTS[layout](tmp_path, videos))
    assert [store.read(each)[0, 0] for each in (*videos, "v_-b", "clips\\a.MP4")] == [
        1,
        2,
        3,
        4,
        4,
        2,
    ]


@every_layout
@pytest.mark.parametrize(
    ("spoiled", "cause"),
    [
        (None, "no features"),
        (FEATURES[:, :4].copy(), "4 wide"),
        (FEATURES[:0], "empty"),
        (FEATURES * np.nan, "NaN"),
        (FEATURES * np.inf, "infinity"),
    ],
)
def test_a_fault_names_the_video_and_spares_the_others(tmp_path, write, spoiled, cause):
    videos = {"good": FEATURES} | ({} if spoiled is None else {"kitchen": spoiled})
    with open_set(write(tmp_path, videos), "concatenate") as store:
        with pytest.raises(BadInput, match=cause) as caught:
            store.read("kitchen", 6)
        assert "kitchen" in str(caught.value)
        assert np.array_equal(store.read("good", 6), FEATURES)


@pytest.mark.parametrize("layout", ["i3d-hdf5", "i3d-files", "tsn"])
def test_two_streams_are_joined_as_told_and_never_by_a_guess(tmp_path, layout):
    path = LAYOUTS[layout](tmp_path, {"a": FEATURES, "odd": FEATURES[:, :5]})
    assert np.array_equal(open_set(path, "add").read("a"), sum(halves(FEATURES)))
    with pytest.raises(BadInput, match="different widths"):
        open_set(path, "add").read("odd")
    with pytest.raises(BadInput, match="--streams"):
        open_set(path).read("a")


def test_flow_may_be_one_row_shorter_but_no_more_and_never_missing(tmp_path):
    np.save(tmp_path / "a_rgb.npy", FEATURES)
    with pytest.raises(BadInput, match="'a' lacks its _flow"):
        open_set(tmp_path, "add").read("a")
    np.save(tmp_path / "a_flow.npy", FEATURES[:3])
    assert np.array_equal(read_streams(tmp_path / "a_flow.npy", "add"), 2 * FEATURES[:3])
    assert stream_files(tmp_path / "a_flow.npy", "add")[0] == "a"
    np.save(tmp_path / "a_flow.npy", FEATURES[:2])
    with pytest.raises(BadInput, match="differ in length"):
        open_set(tmp_path, "add").read("a")


def test_a_name_that_only_looks_like_a_stream_is_a_video(tmp_path):
    files("{}.npy")(tmp_path, {"cash_flow": FEATURES, "talk": FEATURES})
    assert open_set(tmp_path).ids == ["cash_flow", "talk"]


def test_an_id_in_two_splits_is_refused(tmp_path):
    for split in ("training", "validation"):
        files(split + "/{}.npy")(tmp_path, {"a": FEATURES})
    with pytest.raises(BadInput, match=r"training.* or .*validation"):
        open_set(tmp_path).read("a")


def test_hdf5_rows_that_were_never_written_are_not_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_dataset("none", (4, 6), "f4")
        file.create_dataset("half", (4, 6), "f4", chunks=(2, 6))[:2] = 1
        file.create_dataset("whole", data=FEATURES, chunks=(3, 6), compression="gzip")
    with open_set(tmp_path / "all.h5") as store:
        assert np.array_equal(store.read("whole"), FEATURES)
        for video in ("none", "half"):
            with pytest.raises(BadInput, match="never written"):
                store.read(video)


def test_a_huge_shape_is_refused_from_the_header(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 768)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_dataset("a", (10**9, 768), "f4", chunks=(1, 768))
    with pytest.raises(BadInput, match="limit"):
        read_features(tmp_path / "a.npy")
    with pytest.raises(BadInput, match="limit"):
        open_set(tmp_path / "all.h5").read("a")


def test_a_pth_file_is_never_unpickled_freely(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"a": MakesAFolder()}, tmp_path / "all.pth")
    with pytest.raises(BadInput, match="other objects than tensors"):
        open_set(tmp_path / "all.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("layout", ["c3d", "clip-pth", "npy", "npz", "safetensors"])
@settings(seeded, max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.none() | st.integers(1, 255))
def test_a_cut_or_altered_file_gives_features_or_one_line(tmp_path_factory, layout, where, change):
    folder = tmp_path_factory.mktemp("damaged")
    path = LAYOUTS[layout](folder, {"a": FEATURES})
    (file,) = folder.iterdir()
    data = bytearray(file.read_bytes())
    at = int(where * len(data))
    data[at:] = b"" if change is None else bytes([data[at] ^ change]) + data[at + 1 :]
    file.write_bytes(data)
    try:
        with open_set(path) as store:
            features = store.read("a", 6)
    except EventcapError as error:
        assert str(folder) in str(error) and "\n" not in str(error)
    else:
        assert np.isfinite(features).all() and features.shape[1] == 6
        assert change is not None or np.array_equal(features, FEATURES)


def test_importing_the_readers_loads_neither_torch_nor_h5py():
    code = "import sys, engine.extraction.datasets\n"
    code += "sys.exit(bool({'torch', 'h5py'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
