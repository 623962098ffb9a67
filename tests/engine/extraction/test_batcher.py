import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine.base.errors import EventcapError, OutOfMemory
from engine.extraction.batcher import FrameBatcher


def test_what_comes_while_two_batches_run_shares_the_next():
    batcher, sizes, go = FrameBatcher(8), [], threading.Event()

    def embed(pixels):
        sizes.append(len(pixels))
        assert go.wait(60)
        return -pixels

    asked = [np.full((3, 1), at) for at in range(7)]
    with ThreadPoolExecutor(7) as threads:
        answers = []
        for each in asked:
            answers.append(threads.submit(batcher, embed, each))
            while len(sizes) + len(batcher._waiting) < len(answers):
                time.sleep(0.001)
        go.set()
    np.testing.assert_array_equal([each.result() for each in answers], -np.array(asked))
    assert sorted(sizes) == [3, 3, 3, 6, 6]


def test_it_halves_until_a_batch_fits_and_passes_on_other_failures():
    batcher, sizes = FrameBatcher(32), []

    def embed(pixels):
        sizes.append(len(pixels))
        if len(pixels) > 10:
            raise OutOfMemory("full")
        if pixels.min() < 0:
            raise EventcapError("broken")
        return pixels

    np.testing.assert_array_equal(batcher(embed, np.arange(32)), np.arange(32))
    assert sizes == [32, 16, 8, 8, 8, 8]
    with pytest.raises(EventcapError, match="broken"):
        batcher(embed, np.array([-1]))
