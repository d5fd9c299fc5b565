"""A pool of worker processes, in which a job that crashes or hangs takes no other with it."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

from morphlight.run.errors import RunError, WorkerError
from morphlight.run.worker import State, Worker, packed

Result = TypeVar("Result")

_TENDING_SECONDS = 0.1
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """Count the cores that this process may use, which in a container can be far fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # the quota reads "max" if there is none
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


class Pool(Generic[State]):
    """Runs ``job(state, *arguments)`` in `size` processes, or with a size of 0 in a thread.

    One thread submits jobs and asks for their results. While it waits, it also replaces dead workers and ends those
    that are overdue: a fork from any other thread could copy a lock that this one holds.
    """

    def __init__(self, state: State, rebuild: Callable[[], State], size: int) -> None:
        self.state, self.size, self._rebuild = state, size, rebuild
        self._threads = ThreadPoolExecutor(max(size, 1))
        self._idle: SimpleQueue[Worker[State] | None] = SimpleQueue()
        self._deadlines: dict[Worker[State], float] = {}
        self._workers: set[Worker[State]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers.copy():
            worker.kill()
        for _slot in range(self.size):
            self._idle.put(None)
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def submit(self, job: Callable[..., Result], *arguments: Any, seconds: float | None = None) -> Future[Result]:
        """Queue a job, which may take so many `seconds`."""
        if not self.size:
            return self._threads.submit(job, self.state, *arguments)
        self.tend()
        return self._threads.submit(self._run, packed((job, arguments)), seconds or math.inf)

    def result(self, future: Future[Result]) -> Result:
        """Wait for a job. Raise `WorkerError` if it crashed its worker twice, or ran out of time."""
        while not (future.done() or wait([future], _TENDING_SECONDS).done):
            self.tend()
            for worker, deadline in self._deadlines.copy().items():
                if deadline < time.monotonic():
                    worker.kill()
        return future.result()

    def tend(self) -> None:
        """Start the workers that are missing."""
        while len(self._workers) < self.size:
            self._workers.add(worker := Worker(self.state, self._rebuild))
            self._idle.put(worker)

    def _run(self, message: bytes, seconds: float, again: bool = True) -> Any:
        if (worker := self._idle.get()) is None:
            raise CancelledError
        try:
            worker.wait_until_ready()
        except EOFError:
            raise RunError(f"A worker process ended as it started ({self._bury(worker)}). Try workers=0.") from None
        self._deadlines[worker] = deadline = time.monotonic() + seconds
        try:
            result, error = worker.exchange(message)
        except EOFError:
            cause = self._bury(worker)
            if deadline < time.monotonic():
                raise WorkerError(
                    f"Reading it took over {seconds:g} s, and was stopped. "
                    "Replace the file if it is damaged, or raise timeout_seconds."
                ) from None
            # The worker may have died of something else, such as another's hunger for memory.
            if again:
                return self._run(message, seconds, again=False)
            raise WorkerError(
                f"It crashed the process that worked on it ({cause}). Replace the file with a copy saved anew."
            ) from None
        del self._deadlines[worker]
        self._idle.put(worker)
        if error:
            raise error
        return result

    def _bury(self, worker: Worker[State]) -> str:
        self._deadlines.pop(worker, None)
        status = worker.close()
        self._workers.discard(worker)
        return signal.strsignal(-status) or "" if status < 0 else f"exit status {status}"
