"""Feature files are refused from their headers."""

import tracemalloc

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

from engine import EventcapError
from engine.extraction.datasets import open_set
from engine.extraction.streams import read_streams


def hdf5(path, array):
    with h5py.File(path, "w") as file:
        file["a"] = array


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", np.save),
        ("a.npz", np.savez),
        ("a.safetensors", lambda path, array: save_file({"a": array}, path)),
        ("a.h5", hdf5),
    ],
)
def test_the_wrong_width_is_refused_before_the_values_are_loaded(name, write, tmp_path):
    write(tmp_path / name, np.ones((2000, 1024), np.float32))
    with open_set(tmp_path / name if name == "a.h5" else tmp_path) as store:
        tracemalloc.start()
        try:
            with pytest.raises(EventcapError, match="1024 wide, and the model takes 768"):
                store.read("a", 768) if name == "a.h5" else read_streams(tmp_path / name, None, 768)
            assert tracemalloc.get_traced_memory()[1] < 1 << 20
        finally:
            tracemalloc.stop()
