"""Threads that each drive a server."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from turncheck.system import reaper

Item = TypeVar("Item")
Value = TypeVar("Value")


def in_order(
    work: Callable[[Item], Value], items: Iterable[Item], workers: int, ahead: int
) -> Generator[Value, None, None]:
    """Like `map`. `items` is read only `ahead` of the results, so that it can stop on what they show."""
    if workers == 1:  # in this thread, because nothing can make another stop waiting for an attached server
        yield from map(work, items)
        return
    pool = futures.ThreadPoolExecutor(workers)
    pending: deque[futures.Future[Value]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield _first(pending)
        while pending:
            yield _first(pending)
    finally:
        _stop(pool, pending)


@contextlib.contextmanager
def in_background(work: Callable[[int], None], count: int, workers: int) -> Iterator[list[futures.Future[None]]]:
    """What has not begun by the end of the block is dropped. What has is finished, except after Ctrl-C."""
    pool = futures.ThreadPoolExecutor(workers)
    submitted = [pool.submit(work, index) for index in range(count)]
    try:
        yield submitted
    except Exception:
        pool.shutdown(cancel_futures=True)
        raise
    else:
        pool.shutdown(cancel_futures=True)
    finally:
        _stop(pool, submitted)


def _stop(pool: futures.Executor, submitted: Collection[futures.Future[Any]]) -> None:
    pool.shutdown(wait=False, cancel_futures=True)
    # After Ctrl-C, a thread stops only when its server does.
    while running := [each for each in submitted if each.running()]:
        reaper.reap_now()
        futures.wait(running, timeout=0.2)


def _first(pending: deque[futures.Future[Value]]) -> Value:
    value = pending[0].result()
    pending.popleft()
    return value


def for_each(
    work: Callable[[int], None], count: int, workers: int, show: Callable[[int, int], None] = lambda *_: None
) -> None:
    lock, done = threading.Lock(), itertools.count(1)

    def work_and_count(index: int) -> None:
        """Counted as each ends, so that one slow item does not hold the bar still."""
        work(index)
        with lock:
            show(next(done), count)

    show(0, count)
    for _ in in_order(work_and_count, range(count), workers, count):
        pass
