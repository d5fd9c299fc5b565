"""Does a command's work on each line of a results file, in worker processes if there are many."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import torch

from morphlight.run.errors import RunError, WorkerError
from morphlight.run.overlap import lagging
from morphlight.run.pool import Pool, usable_cores
from morphlight.run.records import Record
from morphlight.run.worker import can_fork

Made = TypeVar("Made")

# Each can take gigabytes for a very large photo.
_MOST_WORKERS = 8
# Lines for which it pays to fork, and to start new interpreters.
_WORTH_FORKING, _WORTH_STARTING = 8, 64


class Failure(NamedTuple):
    """What to say about a face that raised, or crashed its worker."""

    message: str

    @classmethod
    def of(cls, record: Record, error: Exception) -> "Failure":
        """Name the photo, unless the error does."""
        cause = error if isinstance(error, WorkerError) else f"{type(error).__name__}: {error}"
        return cls(str(error) if isinstance(error, RunError) else f"{record['source']}: {cause}")


def attempt(record: Record, make: Callable[[], Made]) -> Made | Failure:
    """Keep one face from stopping the others."""
    try:
        return make()
    except OSError:  # reading a photo raises none, so the folder can't be written to
        raise
    except Exception as error:
        return Failure.of(record, error)


def spread(
    make: Callable[[int, Record], Made], records: Iterable[Record], in_workers: bool = True
) -> Iterator[tuple[Record, Made | Failure]]:
    """Yield each line in order, with what ``make(number, line)`` gives. Each worker has its own copy of `make`.

    The workers take the place of torch's threads, which gain little on pictures of this size.
    """
    lines, least = enumerate(records), _WORTH_FORKING if can_fork() else _WORTH_STARTING
    first, size = list(islice(lines, least)), min(torch.get_num_threads(), usable_cores(), _MOST_WORKERS)
    if len(first) < least or size == 1 or not in_workers:
        yield from ((record, _attempt(make, number, record)) for number, record in chain(first, lines))
        return
    with Pool(make, partial(copy, make), size) as pool:
        jobs = ((record, pool.submit(_attempt, number, record)) for number, record in chain(first, lines))
        for record, job in lagging(jobs, 2 * size):
            yield record, attempt(record, partial(pool.result, job))


def _attempt(make: Callable[[int, Record], Made], number: int, record: Record) -> Made | Failure:
    return attempt(record, partial(make, number, record))
