"""Runs the packaged networks."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from jaxtyping import Float, UInt8

_WEIGHTS = Path(__file__).parent / "weights"
_this_thread = threading.local()  # an interpreter holds its input and output, so threads can't share one
_loading = threading.Lock()
_greeted = threading.Event()
_GREETING = b"INFO: Created TensorFlow Lite XNNPACK delegate"


@dataclass(frozen=True)
class Network:
    """A network from a square RGB picture to coordinates and confidence logits."""

    file_name: str
    resolution: int
    black: float
    """The input value of black; white is 1."""

    def __call__(
        self, pixels: UInt8[np.ndarray, "side side 3"]
    ) -> tuple[Float[np.ndarray, " coordinates"], Float[np.ndarray, " logits"]]:
        if self.file_name not in _this_thread.__dict__:
            _this_thread.__dict__[self.file_name] = _load(_WEIGHTS / self.file_name)
        interpreter, source, (coordinates, logits) = _this_thread.__dict__[self.file_name]
        values = pixels.astype(np.float32, order="C")
        values *= (1 - self.black) / 255
        values += self.black
        interpreter.set_tensor(source, values[None])
        interpreter.invoke()
        return interpreter.get_tensor(coordinates).ravel(), interpreter.get_tensor(logits).ravel()


def sigmoid(logits: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)  # this form can't overflow


def _load(path: Path) -> tuple[Interpreter, int, list[int]]:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: reinstall morphlight, whose build fetches the face networks")
    with _without_greeting():
        interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        interpreter.allocate_tensors()
    outputs = [output["index"] for output in interpreter.get_output_details()]
    return interpreter, interpreter.get_input_details()[0]["index"], outputs


@contextmanager
def _without_greeting() -> Iterator[None]:
    """Drop the line that LiteRT's native code prints once a process, which no setting turns off.

    Anything else written to standard error in those few milliseconds is passed on.
    """
    with _loading, ExitStack() as stack:
        if not _greeted.is_set():
            _greeted.set()
            with suppress(OSError):  # with no standard error or no temporary folder, the line does no harm
                standard_error = stack.enter_context(os.fdopen(os.dup(2), "wb"))
                held = stack.enter_context(tempfile.TemporaryFile())

                @stack.callback
                def restore() -> None:
                    os.dup2(standard_error.fileno(), 2)
                    held.seek(0)
                    standard_error.writelines(line for line in held if not line.startswith(_GREETING))

                os.dup2(held.fileno(), 2)
        yield
