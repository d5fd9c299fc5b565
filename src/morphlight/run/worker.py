"""A worker process: how it starts, what it does, and the messages that pass to and from it."""

import gc
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Generic, NoReturn, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

State = TypeVar("State")

_PIPE_BYTES = 1 << 20
_NICENESS = 3


def can_fork() -> bool:
    """Tell whether a copy of this process works. Beside a GPU, torch's autograd refuses to run in one."""
    return sys.platform == "linux" and not torch.cuda.is_available()


class Worker(Generic[State]):
    """Runs jobs on its state: a forked one on this process's `state`, and a new interpreter on what `rebuild` gives."""

    def __init__(self, state: State, rebuild: Callable[[], State]) -> None:
        jobs, answers = _pipe(), _pipe()
        self._rebuild = None if can_fork() else rebuild
        self._process = _interpreter(jobs[0], answers[1]) if self._rebuild else _Fork(state, jobs[0], answers[1])
        os.close(jobs[0])
        os.close(answers[1])
        self._jobs, self._answers = os.fdopen(jobs[1], "wb"), os.fdopen(answers[0], "rb")

    def wait_until_ready(self) -> None:
        """Let a new interpreter load its state. Raise `EOFError` if it dies."""
        if self._rebuild:
            self.exchange(packed(self._rebuild))
            self._rebuild = None

    def exchange(self, message: bytes) -> Any:
        """Send a message and return the answer. Raise `EOFError` if the worker dies."""
        try:
            self._jobs.write(message)
            self._jobs.flush()
            return pickle.load(self._answers)
        except (OSError, pickle.UnpicklingError) as error:
            raise EOFError from error

    def kill(self) -> None:
        """End the process, from any thread."""
        self._process.kill()

    def close(self) -> int:
        """End the process, and return its exit status as `subprocess` gives it."""
        self.kill()
        for stream in (self._jobs, self._answers):
            with suppress(OSError):
                stream.close()
        return self._process.wait()


def packed(message: object) -> bytes:
    """Pickle a message, with its tensors as arrays, which is ten times as quick."""
    content = io.BytesIO()
    _Pickler(content, pickle.HIGHEST_PROTOCOL).dump(message)
    return content.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if type(value) is not torch.Tensor:
            return NotImplemented
        array = value.numpy(force=True)
        return _tensor, (pickle.PickleBuffer(array.ravel().data), array.dtype.str, array.shape)


def _tensor(content: bytearray, kind: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, kind, content))


def _pipe() -> tuple[int, int]:
    ends = os.pipe()
    if sys.platform == "linux":
        import fcntl

        # A message that fits is read in one go, and each further read would wait for the interpreter's lock.
        with suppress(OSError):
            fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return ends


class _Fork:
    """A forked process, with the methods of a `Popen`. Unlike `multiprocessing`'s, it can start in a daemon."""

    def __init__(self, state: object, jobs: int, answers: int) -> None:
        self._status: int | None = None
        parent, self._pid = os.getpid(), os.fork()
        if not self._pid:
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                gc.freeze()  # or each collection would touch, and so copy, the parent's memory
                _settle(parent)
                _serve(state, os.fdopen(jobs, "rb"), os.fdopen(answers, "wb"))
            finally:
                os._exit(1)

    def kill(self) -> None:
        if self._status is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


def _interpreter(jobs: int, answers: int) -> "subprocess.Popen[bytes]":
    # Not `multiprocessing`, which would run the caller's script again.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    environment = os.environ | threads | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({os.getpid()})"]
    return subprocess.Popen(command, stdin=jobs, stdout=answers, env=environment, start_new_session=True)


def main(parent: int) -> NoReturn:
    """Be a worker on standard input and output."""
    jobs, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _settle(parent)
    state = pickle.load(jobs)()
    answers.write(packed(None))
    answers.flush()
    _serve(state, jobs, answers)


def _settle(parent: int) -> None:
    """Keep to one core, give way to the process that feeds the GPU, and end when that does."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    if sys.platform != "win32":
        os.nice(_NICENESS)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(state: object, jobs: IO[bytes], answers: IO[bytes]) -> NoReturn:
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            job, arguments = pickle.load(jobs)
            try:
                answer = packed((job(state, *arguments), None))
            except Exception as error:
                answer = packed((None, error))
            answers.write(answer)
            answers.flush()
    os._exit(0)
