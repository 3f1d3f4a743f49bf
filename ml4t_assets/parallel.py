"""Threads for compiled kernels that release the interpreter lock."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import islice, pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def cores() -> int:
    """The number of cores that this process may use, given its affinity and a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def map_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    on_abort: Callable[[], None] = lambda: None,
    threads: int = 0,
) -> list[Result]:
    """`work` on each item, on every core or so many `threads`, with the results in the items' order.

    The calling thread works too, and the pool's threads join it when they are free. So a call from within
    `work` starts no more threads than there are cores, and a short call never waits for one to wake.
    After an error or Ctrl-C, `on_abort` can tell the work in flight to end, since it is waited for.
    """
    waiting, threads = deque(enumerate(items)), threads or cores()
    results: list[Any] = [None] * len(waiting)
    errors: dict[int, BaseException] = {}

    def fail(place: int, error: BaseException) -> None:
        errors[place] = error
        waiting.clear()
        on_abort()

    def work_through() -> None:
        while True:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[place] = work(item)
            except BaseException as error:
                fail(place, error)

    pool = _pool(max(threads, cores()))
    # A cancelled call stays queued until a thread is free. Held weakly, it keeps none of the work's arrays alive.
    helping = [pool.submit(weakref.proxy(work_through)) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        work_through()
        wait([each for each in helping if not each.cancel()])
    except BaseException as error:  # Ctrl-C, between items or during the wait.
        fail(-1, error)
        wait([each for each in helping if not each.cancel()])
        raise
    if errors:
        first = next(iter(errors.values()))
        # Of several errors it is the earliest item's, so that the message does not depend on the threads.
        faults = [errors[place] for place in sorted(errors) if isinstance(errors[place], Exception)]
        raise faults[0] if isinstance(first, Exception) else first
    return results


def map_in_turns(work: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> Iterator[Result]:
    """`map_threads` for items or results that are so large that only a few may be held at once."""
    remaining = iter(items)
    while turn := list(islice(remaining, at_once)):
        yield from map_threads(work, turn)


def map_behind(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item in turn, on another thread, while this one is making the next item."""
    done: list[Future[Result]] = []
    with ThreadPoolExecutor(1) as other:
        for item in items:
            if done:
                done[-1].result()
            done.append(other.submit(work, item))
    return [each.result() for each in done]


def map_spans(work: Callable[[int, int], Result], length: int) -> list[Result]:
    """`work(start, stop)` on one span of `range(length)` per core.

    The spans depend on the machine, so `work` must treat each position on its own: no sums across them.
    """
    parts = max(1, min(cores(), length))
    edges = [length * part // parts for part in range(parts + 1)]
    return map_threads(lambda span: work(*span), pairwise(edges))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread takes longer than many kernels do. The caller is one of the `threads`."""
    return ThreadPoolExecutor(max(threads - 1, 1))


if hasattr(os, "register_at_fork"):  # A forked child has none of the pool's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
