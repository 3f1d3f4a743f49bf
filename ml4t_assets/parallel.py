"""Threads for compiled kernels that release the interpreter lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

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

    After an error or Ctrl-C, `on_abort` can tell the work in flight to end, since it is waited for.
    """
    pool = ThreadPoolExecutor(threads or cores())
    try:
        return list(pool.map(work, items))
    except BaseException:
        on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def map_spans(work: Callable[[int, int], Result], length: int) -> list[Result]:
    """`work(start, stop)` on one span of `range(length)` per core.

    The spans depend on the machine, so `work` must treat each position on its own: no sums across them.
    """
    parts = max(1, min(cores(), length))
    edges = [length * part // parts for part in range(parts + 1)]
    return map_threads(lambda span: work(*span), pairwise(edges))
