import threading
import time

import pytest

from engine.base.errors import Cancelled
from engine.base.prefetch import prefetch_map
from engine.base.watch import Watch, check_cancelled, use_watch


def test_results_come_in_order_from_work_done_at_once():
    together = threading.Barrier(3, timeout=60)
    assert list(prefetch_map(lambda at: (together.wait(), -at)[1], range(9), 3)) == list(
        range(0, -9, -1)
    )


def test_a_failure_stops_the_work_under_way_and_takes_no_more():
    def work(at):
        while at:  # for ever
            check_cancelled()
            time.sleep(0.001)
        raise ValueError

    items = iter(range(100))
    with pytest.raises(ValueError):
        list(prefetch_map(work, items, 2))
    assert next(items) <= 4


def test_the_callers_watch_reaches_the_threads():
    (watch := Watch()).cancel()
    with use_watch(watch), pytest.raises(Cancelled):
        list(prefetch_map(str, range(3), 2))
