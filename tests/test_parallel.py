import threading
import time
import weakref
from functools import partial

import pytest

from ml4t_assets import parallel
from ml4t_assets.parallel import map_behind, map_in_turns, map_spans, map_threads


@pytest.fixture(params=[1, 2, 5], autouse=True)
def cores(request, monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: request.param)
    return request.param


def test_results_keep_the_order_of_the_items():
    assert map_threads(lambda n: time.sleep(0.001 * (n % 3)) or n * n, range(20)) == [
        n * n for n in range(20)
    ]
    assert map_threads(abs, []) == []
    assert [n for span in map_spans(range, 11) for n in span] == list(range(11))


def test_every_core_works_at_once(cores):
    together = threading.Barrier(cores, timeout=20)
    assert sorted(map_threads(lambda _: together.wait(), range(cores))) == list(range(cores))


def test_calls_within_calls_end_and_use_no_more_threads_than_cores(cores):
    def inner(_):
        return map_threads(lambda _: time.sleep(0.001) or threading.get_ident(), range(8))

    assert len({thread for threads in map_threads(inner, range(8)) for thread in threads}) <= cores


def test_a_call_made_while_every_thread_is_busy_frees_its_data_when_it_ends(cores):
    together = threading.Barrier(cores, timeout=20)

    def is_freed(_):
        together.wait()
        data = {1, 2}
        held = weakref.ref(data)
        map_threads(data.__contains__, range(4))
        del data
        freed = held() is None
        together.wait()
        return freed

    assert map_threads(is_freed, range(cores)) == [True] * cores


def test_the_earliest_items_error_is_raised_and_later_items_are_not_begun():
    begun = []

    def work(n):
        begun.append(n)
        time.sleep(0.05 * (n == 0))
        raise ValueError(f"item {n}")

    with pytest.raises(ValueError, match="item 0"):
        map_threads(work, range(100))
    assert len(begun) <= 5


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_work_in_flight_is_told_to_end_and_waited_for(cores, error):
    together, stopped, ended = threading.Barrier(cores, timeout=20), threading.Event(), []

    def work(n):
        together.wait()
        if n == cores - 1:
            raise error("the cause")
        stopped.wait(20)
        time.sleep(0.01)
        ended.append(stopped.is_set())
        raise KeyboardInterrupt

    with pytest.raises(error, match="the cause"):
        map_threads(work, range(cores), stopped.set)
    assert ended == [True] * (cores - 1)


@pytest.mark.parametrize(("mapped", "most"), [(map_behind, 2), (partial(map_in_turns, at_once=3), 3)])
def test_large_items_are_made_only_a_few_ahead_of_the_work(mapped, most):
    made, done = [], []

    def work(n):
        time.sleep(0.002)
        ahead = len(made) - len(done)
        done.append(n)
        return n, ahead

    results = list(mapped(work, (made.append(n) or n for n in range(12))))
    assert [n for n, _ in results] == list(range(12))
    assert max(ahead for _, ahead in results) <= most
    with pytest.raises(ZeroDivisionError):
        list(mapped(lambda n: 1 / n, [2, 1, 0]))
