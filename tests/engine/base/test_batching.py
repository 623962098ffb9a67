import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine import Cancelled, Watch
from engine.base.batching import BatchScheduler
from engine.base.watch import use_watch


def queued(scheduler, pool, *calls):
    """Starts each call once the one before it is waiting for its turn."""
    futures = []
    for call in calls:
        count = len(scheduler._waiting)
        futures.append(pool.submit(*call))
        while len(scheduler._waiting) == count:
            time.sleep(0.001)
    return futures


def test_those_who_wait_share_a_batch_if_their_settings_agree_and_there_is_room():
    scheduler, batches = BatchScheduler(3), []

    def times(items, factor):
        batches.append(items)
        return [factor * each for each in items]

    asked = [([1], 10), ([2], 100), ([3, 4], 10), ([5], 10)]
    with ThreadPoolExecutor(4) as pool, scheduler.exclusive():
        futures = queued(
            scheduler, pool, *((scheduler.run_batched, times, *each) for each in asked)
        )
    assert [each.result() for each in futures] == [[10], [200], [30, 40], [50]]
    assert batches == [[1, 3, 4], [2], [5]]
    assert (scheduler.batches, scheduler.items) == (3, 5)


@pytest.mark.parametrize("bad", [0, 1])
def test_a_fault_in_a_shared_batch_is_its_owner_s_alone(bad):
    scheduler = BatchScheduler(8)

    def inverse(items):
        return [1 / each for each in items]

    with ThreadPoolExecutor(3) as pool, scheduler.exclusive():
        futures = queued(
            scheduler, pool, *((scheduler.run_batched, inverse, [at - bad]) for at in range(3))
        )
    assert isinstance(futures.pop(bad).exception(), ZeroDivisionError)
    assert [each.result() for each in futures] == [[[1], [0.5]], [[-1], [1]]][bad]


def test_a_call_is_cancelled_while_it_waits_and_the_next_goes_on():
    scheduler, watch = BatchScheduler(1), Watch()

    def ask(watch):
        with use_watch(watch):
            return scheduler.run_batched(list, [threading.get_ident()])

    with ThreadPoolExecutor(2) as pool, scheduler.exclusive(), scheduler.exclusive():
        first, second = queued(scheduler, pool, (ask, watch), (ask, None))
        watch.cancel()
        assert isinstance(first.exception(60), Cancelled) and not second.done()
    assert second.result() and scheduler.batches == 1
