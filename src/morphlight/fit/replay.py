"""Replays work on a GPU as a CUDA graph. A stage is thousands of tiny kernels, and Python takes longer to launch
each than the GPU to run it."""

import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

Work = Callable[[Sequence[Tensor]], Sequence[Tensor]]

# One graph serves every batch up to its size, so that a run needs only a few.
_SMALLEST_STEP, _STEPS_PER_DOUBLING = 8, 2
# Only one capture may be under way in a process, and graphs that share memory must take turns.
_LOCK = threading.RLock()


@dataclass(frozen=True)
class _Captured:
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


def padded_size(rows: int) -> int:
    """Return the size of the graph that serves a batch: 1, 8, 16, 24, 32, 48, 64, 96 and so on."""
    step = max(_SMALLEST_STEP, 2 ** (rows - 1).bit_length() // (2 * _STEPS_PER_DOUBLING))
    return 1 if rows == 1 else -(-rows // step) * step


class Replayer:
    """Runs work as usual the first time, which loads and caches all it needs; then captures it, and replays that.

    The work must treat its rows independently, and may neither read a value nor send one to the device.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._known: dict[Hashable, _Captured | None] = {}

    def __call__(self, name: Hashable, work: Work, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return ``work(inputs)``. All tensors are batch-first, and `name` stands for all else that the work reads."""
        if not self.enabled:
            return work(inputs)
        rows = len(inputs[0])
        size = padded_size(rows)
        # Each thread has its own handles to CUDA's libraries, which can't be opened during a capture.
        key = name, size, threading.get_ident(), *((part.shape[1:], part.dtype) for part in inputs)
        with _LOCK, torch.cuda.device(inputs[0].device):
            if key not in self._known:
                outputs = work(_padded(inputs, size))
                self._known[key] = None
                return [part[:rows] for part in outputs]
            try:
                self._known[key] = captured = self._known[key] or self._capture(work, _padded(inputs, size))
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                # Which of torch's operators can be captured differs between its builds.
                warnings.warn(f"The fit can't be replayed as a CUDA graph, so it will be slower: {error}", stacklevel=1)
                self.enabled = False
                return work(inputs)
            # Spare rows keep an earlier batch's faces, whose results are dropped.
            for place, part in zip(captured.inputs, inputs, strict=True):
                place[:rows].copy_(part)
            captured.graph.replay()
            return [part[:rows].clone() for part in captured.outputs]

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        # A graph holds addresses, which mean nothing to a copy.
        return Replayer, (self.enabled,)

    def forget(self) -> None:
        """Drop the graphs, which frees their memory."""
        self._known.clear()

    def _capture(self, work: Work, inputs: Sequence[Tensor]) -> _Captured:
        # Results are copied out at once, so all graphs can work in the same memory.
        pool = next((other.graph.pool() for other in self._known.values() if other), None)
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(inputs[0].device)
        # A capture that fails would otherwise leave its own stream current.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, pool, stream, "thread_local"):
            outputs = work(inputs)
        return _Captured(graph, inputs, outputs)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # torch's default is one stream for all GPUs.
    return torch.cuda.Stream(device)


def _padded(inputs: Sequence[Tensor], size: int) -> list[Tensor]:
    return [torch.cat([part, part[-1:].expand(size - len(part), *part.shape[1:])]) for part in inputs]
