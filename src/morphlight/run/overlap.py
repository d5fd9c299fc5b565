"""Runs the work before and after the solver beside it, never more than a fixed number of items away."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice, repeat, takewhile
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def worker() -> Iterator[ThreadPoolExecutor]:
    """Give one thread, which keeps its jobs in order. On leaving, it finishes the job in hand and drops the rest."""
    pool = ThreadPoolExecutor(1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_ahead(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], depth: int
) -> Iterator[Result]:
    """Map in order, with at most `depth` items under way: `Executor.map` would take them all at once."""
    return (job.result() for job in lagging((pool.submit(function, item) for item in items), depth))


def lagging(items: Iterable[Item], depth: int) -> Iterator[Item]:
    """Yield each item once `depth` more have been taken. If taking one starts a job, so many are under way."""
    pending: deque[Item] = deque()
    for item in items:
        pending.append(item)
        if len(pending) > depth:
            yield pending.popleft()
    yield from pending


def pull_ahead(pool: ThreadPoolExecutor, items: Iterator[Item], depth: int) -> Iterator[Item]:
    """Run an iterator in the pool's thread, at most `depth` items ahead."""
    pulled = map_ahead(pool, lambda _: list(islice(items, 1)), repeat(None), depth)
    return chain.from_iterable(takewhile(bool, pulled))
