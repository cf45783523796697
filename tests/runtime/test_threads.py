import itertools
import threading
import time

import pytest

from fastlogreg.runtime.threads import (
    MAX_THREADS,
    BackgroundTask,
    ordered_map,
    run_together,
    usable_threads,
)

pytestmark = pytest.mark.parametrize("threads", [1, 2, 5])


def test_results_keep_their_order(threads):
    def work(item):
        time.sleep(item * 7 % 3 / 2000)
        return -item

    for count in 0, 1, 2, 60:
        assert list(ordered_map(work, range(count), threads)) == [-item for item in range(count)]


@pytest.mark.parametrize("at", [0, 1, 17])
@pytest.mark.parametrize("kind", [ValueError, MemoryError, SystemExit, StopIteration])
def test_an_error_in_the_work_ends_the_run_in_its_turn(threads, at, kind):
    def work(item):
        if item == at:
            raise kind
        return item

    done = []
    with pytest.raises(RuntimeError if kind is StopIteration else kind):
        done.extend(ordered_map(work, itertools.count(), threads))
    assert done == list(range(at)) or kind is SystemExit


def test_an_error_in_the_items_comes_after_their_results(threads):
    done = []
    with pytest.raises(ZeroDivisionError):
        done.extend(ordered_map(abs, (1 // (9 - item) for item in range(20)), threads))
    assert len(done) == 9


def test_few_items_are_drawn_ahead_and_closing_stops_the_threads(threads):
    before, items = set(threading.enumerate()), itertools.count()
    results = ordered_map(abs, items, threads)
    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    helpers = set(threading.enumerate()) - before
    time.sleep(0.02)
    results.close()
    for helper in helpers:
        helper.join(30)
    assert not any(helper.is_alive() for helper in helpers)
    assert next(items) <= 5 + threads + 2


def test_the_thread_count_is_capped(threads):
    assert (usable_threads(threads), usable_threads(999)) == (threads, MAX_THREADS)


def test_calls_aside_keep_their_order_and_leaving_waits(threads):
    done = []

    def work(item):
        time.sleep(0.01 * (3 - item))
        done.append(item)
        return threading.get_ident()

    with BackgroundTask(has_core=threads > 1) as aside:
        assert aside.result() is None
        for item in range(3):
            aside.call(work, item)
            assert len(done) >= item
    assert done == [0, 1, 2]
    assert (aside.result() == threading.get_ident()) == (threads == 1)


def test_an_error_aside_comes_before_the_next_call(threads):
    done = []
    with pytest.raises(ZeroDivisionError), BackgroundTask(has_core=threads > 1) as aside:
        aside.call(divmod, 1, 0)
        aside.call(done.append, 1)
    assert done == []


@pytest.mark.parametrize("allowed", [0, 1])
def test_work_goes_on_with_the_threads_that_the_system_allows(threads, allowed, monkeypatch):
    start, count, done = threading.Thread.start, itertools.count(), []

    def limited(thread):
        if next(count) >= allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert list(ordered_map(abs, range(30), threads)) == list(range(30))
    with BackgroundTask(has_core=True) as background:
        for item in range(3):
            background.call(done.append, item)
    assert done == [0, 1, 2]


def test_run_together_waits_for_every_call_and_passes_on_an_error(threads):
    called = []

    def work(number):
        called.append(number)
        if number == threads - 1:
            raise KeyError(number)

    with pytest.raises(KeyError):
        run_together(work, threads)
    assert sorted(called) == list(range(threads))
